"""A rehearsal, from the old pins to the new ones and back.

The order is here and not in a role, because the canaries are watched without a break while site.yml runs, and
must be removed after Ctrl-C too.
"""

import json
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from aliquot.cluster.facts import Facts
from aliquot.deploy import processes
from aliquot.deploy.lock import Lock
from aliquot.deploy.plan import consent, plan_text, prerequisites
from aliquot.deploy.plan.model import Action, Plan
from aliquot.deploy.planning import make_plan
from aliquot.deploy.preflight.identity import confirm_identity
from aliquot.errors import AliquotError, InputError, RefusedError
from aliquot.kube import Cluster, kinds
from aliquot.model.rehearsal_record import FILE_NAME
from aliquot.model.spec import SYSTEM_NAMESPACE, Spec
from aliquot.rehearsal import judging, page, round_trip
from aliquot.rehearsal.canaries import Canaries
from aliquot.rehearsal.journal import BASELINE, STAGES, Journal
from aliquot.rehearsal.judging import FailureCode, FailureReason
from aliquot.rehearsal.observed import RETURN, UPGRADE, Interval, Transition
from aliquot.rehearsal.programs import Programs
from aliquot.rehearsal.stacks import DeclaredStack, confirm_change
from aliquot.suite.outcomes import CheckEnded, Outcome
from aliquot.suite.runner import report, summary
from aliquot.upstream.catalog import TITLES
from aliquot.util.trees import Tree
from aliquot.util.wording import some

LEASE = "aliquot-rehearsal"

Tell = Callable[[str], None]


def confirm_marked(spec: Spec) -> None:
    if not spec.rehearsal:
        raise RefusedError(
            f"{spec.name} is not a rehearsal cluster, and nothing was changed. A rehearsal restarts drivers, evicts "
            "GPU pods and reinstalls KAI. Rehearse in a lab made from this cluster, with `aliquot rehearse --lab`, "
            "or set aliquot_rehearsal: true on a cluster that can bear it."
        )


def rehearse(
    origin: DeclaredStack, target: DeclaredStack, journal: Journal, folder: Path, tell: Tell
) -> Tree:
    """Write the record into `folder`, and return it. An error is raised only before anything has changed."""
    confirm_marked(origin.spec)
    confirm_change(origin, target)
    with Cluster(origin.spec.context, origin.spec.kubeconfig) as cluster, ExitStack() as stack:
        confirm_identity(origin.spec, Facts(cluster))
        stack.enter_context(_interruptible())
        programs = Programs(Path(stack.enter_context(TemporaryDirectory(prefix="aliquot-"))), folder)
        lock = Lock(cluster, processes.identify(os.getpid()), name=LEASE)
        if rival := lock.rival():
            raise RefusedError(f"{origin.cluster}: {rival}")
        _clear(programs)
        if cluster.get(kinds.NAMESPACE, SYSTEM_NAMESPACE) is None:
            cluster.create(prerequisites.namespace(SYSTEM_NAMESPACE))
        lock.acquire()
        stack.callback(lock.release)
        stack.enter_context(lock.held())
        Rehearsal(cluster, origin, target, programs, journal, tell).perform()
        record: Tree = json.loads(json.dumps(journal.record()))
        (folder / page.FILE_NAME).write_text(page.render(record), encoding="utf-8")
        report.write(record, folder / FILE_NAME)
    return record


def _clear(programs: Programs) -> None:
    """An earlier record goes first, so that a killed rehearsal cannot leave a stale verdict."""
    try:
        programs.reports.mkdir(parents=True, exist_ok=True)
        for name in (FILE_NAME, page.FILE_NAME):
            (programs.reports / name).touch()
            (programs.reports / name).unlink()
        for stage in STAGES:
            programs.forget(stage)
    except OSError as error:
        raise InputError(f"cannot write the record into {programs.reports}: {error.strerror}.") from None


@contextmanager
def _interruptible() -> Iterator[None]:
    """A cancelled CI job, or a stopped ansible-playbook, cleans up as after Ctrl-C. Later signals wait for that."""

    def interrupt(*_: object) -> None:
        for number in former:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    stopping = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    former = {
        number: handler for number in stopping if (handler := signal.getsignal(number)) != signal.SIG_IGN
    }
    for number in former:
        signal.signal(number, interrupt)
    try:
        yield
    finally:
        for number, handler in former.items():
            signal.signal(number, handler)


class Rehearsal:
    def __init__(
        self,
        cluster: Cluster,
        origin: DeclaredStack,
        target: DeclaredStack,
        programs: Programs,
        journal: Journal,
        tell: Tell,
    ) -> None:
        self._cluster, self._origin, self._target = cluster, origin, target
        self._programs, self._journal, self._tell = programs, journal, tell
        self._stage = BASELINE

    def perform(self) -> None:
        try:
            with self._stage_of(BASELINE):
                self._establish_baseline()
                before = round_trip.survey(self._cluster, self._origin.spec)
            if self._journal.reasons:
                return
            with self._stage_of(UPGRADE):
                leg = self._change(self._origin, self._target)
                if leg.site and not leg.site.detail and leg.has_recovered:
                    self._conform(self._target)
            with self._stage_of(RETURN):
                self._go_back(before)
        except KeyboardInterrupt:
            advice = "The cluster may be between the two ends. Run site.yml, or rehearse again."
            self._fail(FailureCode.INCONCLUSIVE, f"the rehearsal was interrupted. {advice}")

    def _establish_baseline(self) -> None:
        plan = self._plan(self._origin)
        self._journal.notes += [
            f"Someone else installs the {TITLES[name]}, so the rehearsal left it as it was."
            for name, step in plan.steps.items()
            if step.action is Action.VERIFY
        ]
        if plan.has_work and (error := self._converge(self._origin, plan, []).detail):
            self._fail(FailureCode.INCONCLUSIVE, f"site.yml did not reach the old pins: {error}")
        else:
            self._conform(self._origin)

    def _go_back(self, before: round_trip.ClusterBaseline) -> None:
        journal = self._journal
        if not any(leg.site for leg in journal.legs):
            journal.is_restored = True  # the canaries did not start, so nothing was changed
            return
        leg = self._change(self._target, self._origin)
        after = round_trip.survey(self._cluster, self._origin.spec)
        journal.not_undone += round_trip.not_undone(before, after)
        if leg.site and not leg.site.detail:
            if names := round_trip.put_queues_back(self._cluster, before, after):
                journal.notes.append(
                    f"The rehearsal created the lost queues {some(names)} again, from its own copy."
                )
            journal.is_restored = self._conform(self._origin)

    def _change(self, before: DeclaredStack, after: DeclaredStack) -> Transition:
        """After a failure only the restoration matters, so the way back then goes without canaries."""
        journal = self._journal
        leg = Transition(self._stage, (before.spec.mode, after.spec.mode), journal.clock())
        journal.legs.append(leg)
        place = len(journal.reasons)
        try:
            with ExitStack() as stack:
                canaries = None if journal.reasons else self._start_canaries(before, after, leg, stack)
                if canaries or leg.name == RETURN:
                    self._carry_out(after, leg, canaries)
        finally:
            leg.end = leg.end or journal.clock()
            journal.reasons[place:place] = judging.reasons_against(leg)
        return leg

    def _start_canaries(
        self, before: DeclaredStack, after: DeclaredStack, leg: Transition, stack: ExitStack
    ) -> Canaries | None:
        with self._doing("canaries", "Starting the canaries"), self._stage_of(self._stage):
            canaries = Canaries(self._cluster, before.spec, after.spec, leg, self._journal.clock)
            stack.callback(self._remove, canaries)
            canaries.start()
            return canaries
        return None

    def _carry_out(self, stack: DeclaredStack, leg: Transition, canaries: Canaries | None) -> None:
        queues, plan = round_trip.read_queues(self._cluster), self._plan(stack)
        leg.announced = _announcements(plan)
        leg.site = self._converge(stack, plan, leg.roles)
        leg.lost_queues += round_trip.lost_queues(queues, round_trip.read_queues(self._cluster))
        if canaries:
            with self._doing("canaries", "Examining the canaries"):
                canaries.conclude(has_converged=not leg.site.detail)
            self._journal.hardware.add(canaries.hardware)

    def _remove(self, canaries: Canaries) -> None:
        try:
            canaries.remove()
        except (CheckEnded, AliquotError) as error:
            self._journal.notes.append(f"Removing the canaries of the {self._stage} met an obstacle: {error}")

    def _plan(self, stack: DeclaredStack) -> Plan:
        return make_plan(stack.spec, Facts(self._cluster))

    def _converge(self, stack: DeclaredStack, plan: Plan, roles: list[Interval]) -> Interval:
        """Marking the cluster is the consent to each disruption of the plan, but not to adopting a release."""
        allow = stack.spec.allow | consent.spent_by(plan.disruptions)
        clock = self._journal.clock

        def on_role(role: str | None) -> None:
            if roles and roles[-1].subject != role:
                roles[-1].end = clock()
            if role and (not roles or roles[-1].end is not None):
                roles.append(Interval(role, clock()))

        with self._doing("site.yml", f"Converging to {stack.spec.mode} at pins {stack.spec.pins}") as span:
            error = self._programs.converge(stack.having({"aliquot_allow": allow}), self._stage, on_role)
        on_role(None)
        return Interval(span.subject, span.start, span.end, error or "")

    def _conform(self, stack: DeclaredStack) -> bool:
        with self._doing("conformance", "Running conformance"):
            found = self._programs.conform(stack, self._stage, self._journal.profile)
        self._journal.reports[self._stage] = found
        self._journal.hardware.add(found["hardware"])
        if found["verdict"] == report.ConformanceVerdict.CONFORMANT:
            return True
        is_violated = found["verdict"] == report.ConformanceVerdict.VIOLATED
        outcome = Outcome.FAILED if is_violated else Outcome.UNTESTED
        checks = [check for check in found["checks"] if check["outcome"] == outcome]
        cause = next(
            iter([check["message"] for check in checks] + found["problems"]), summary.headline(found)
        )
        code = FailureCode.BASELINE if self._stage == BASELINE else FailureCode.NOT_CONFORMANT
        names = some(check["id"] for check in checks) or "conformance"
        self._fail(code if is_violated else FailureCode.INCONCLUSIVE, f"{names} {outcome}: {cause}")
        return False

    def _fail(self, code: FailureCode, message: str) -> None:
        self._journal.reasons.append(FailureReason(code, self._stage, message))

    @contextmanager
    def _stage_of(self, stage: str) -> Iterator[None]:
        """An error ends the block and goes on record, and the rehearsal goes on."""
        self._stage = stage
        try:
            yield
        except (CheckEnded, AliquotError) as error:
            activity = self._journal.activities[-1].detail if self._journal.activities else "Planning"
            self._fail(FailureCode.INCONCLUSIVE, f"{activity}: {error}")

    @contextmanager
    def _doing(self, subject: str, words: str) -> Iterator[Interval]:
        span = Interval(subject, self._journal.clock(), detail=words)
        self._journal.activities.append(span)
        self._tell(f"[{span.start:3.0f} s] {self._stage}: {words}")
        try:
            yield span
        finally:
            span.end = self._journal.clock()


def _announcements(plan: Plan) -> dict[str, str]:
    releases = {
        name: f"{TITLES.get(name, name)}: {plan_text.headline(step)}"
        for name, step in plan.steps.items()
        if step.action not in (Action.KEEP, Action.VERIFY)
    }
    return releases | {each.key: each.summary for each in plan.disruptions}
