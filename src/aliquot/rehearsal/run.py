"""This module runs a rehearsal, from the old pins to the new ones and back.

The order is here and not in a role, because the canaries are watched without a break while site.yml runs, and
must be removed after Ctrl-C too.
"""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory

from aliquot.cluster.facts import Facts
from aliquot.deploy import processes
from aliquot.deploy.lock import REHEARSAL, Lock
from aliquot.deploy.plan import consent, plan_text, prerequisites
from aliquot.deploy.plan.model import Action, Plan
from aliquot.deploy.planning import make_plan
from aliquot.deploy.preflight.identity import confirm_identity
from aliquot.errors import AliquotError, InputError, RefusedError
from aliquot.kube import Cluster, kinds
from aliquot.launch.playbook import Task, run_playbook
from aliquot.launch.processes import interruptible
from aliquot.launch.suite import SuiteTarget, remove_results, run_suite
from aliquot.model.rehearsal_record import FILE_NAME
from aliquot.model.spec import SYSTEM_NAMESPACE, Spec
from aliquot.rehearsal import judging, page, round_trip
from aliquot.rehearsal.canaries import Canaries
from aliquot.rehearsal.journal import BASELINE, RETURN, STAGES, UPGRADE, Journal
from aliquot.rehearsal.judging import FailureCode, FailureReason
from aliquot.rehearsal.observed import Interval, Transition
from aliquot.rehearsal.stacks import DeclaredStack, confirm_change
from aliquot.rehearsal.tenants import TenantCensus
from aliquot.suite.declaration import Profile
from aliquot.suite.outcomes import CheckEnded, Outcome
from aliquot.suite.runner import report, summary
from aliquot.suite.runner.piped_variables import PipedVariables
from aliquot.suite.runner.selection import Selection
from aliquot.upstream.catalog import TITLES
from aliquot.util.files import write_atomically
from aliquot.util.trees import Tree
from aliquot.util.wording import count, some

SITE_LOG = "site.log"
TENANT_SECONDS = 600
"""How long evicted tenants have to come back, unless aliquot_timeout is set."""
_QUIET_ANSIBLE = {"ANSIBLE_DISPLAY_SKIPPED_HOSTS": "false", "ANSIBLE_VERBOSITY": "0"}


def confirm_marked(spec: Spec) -> None:
    """Raise RefusedError unless the inventory marks the cluster for rehearsals."""
    if not spec.rehearsal:
        raise RefusedError(
            f"{spec.name} is not a rehearsal cluster, and nothing was changed. A rehearsal restarts drivers, evicts "
            "GPU pods and reinstalls KAI. Rehearse in a lab made from this cluster, with `aliquot rehearse --lab`, "
            "or set aliquot_rehearsal: true on a cluster where that does no harm."
        )


def rehearse(
    origin: DeclaredStack, target: DeclaredStack, journal: Journal, folder: Path, show: Callable[[str], None]
) -> Tree:
    """Rehearse, write the record into `folder` and return it. An error is raised only before any change."""
    confirm_marked(origin.spec)
    confirm_change(origin, target)
    with Cluster(origin.spec.context, origin.spec.kubeconfig) as cluster, ExitStack() as stack:
        confirm_identity(origin.spec, facts := Facts(cluster))
        # site.yml and the suite read the kubeconfig for themselves, and it may change meanwhile.
        origin, target = (each.having({"aliquot_cluster_uid": facts.uid}) for each in (origin, target))
        stack.enter_context(interruptible())
        lock = Lock(cluster, processes.identify(os.getpid()), name=REHEARSAL)
        if holder := lock.rival():
            raise RefusedError(f"{origin.cluster}: {holder}")
        _clear(folder)
        if cluster.get(kinds.NAMESPACE, SYSTEM_NAMESPACE) is None:
            cluster.create(prerequisites.namespace(SYSTEM_NAMESPACE))
        lock.acquire()
        stack.callback(lock.release)
        stack.enter_context(lock.held())
        Rehearsal(cluster, origin, target, journal, folder, show).perform()
        record: Tree = report.without_secrets(json.loads(json.dumps(journal.record())))
        write_atomically(folder / page.FILE_NAME, page.render(record), is_private=True)
        write_atomically(folder / FILE_NAME, json.dumps(record, indent=2) + "\n", is_private=True)
    return record


def _clear(folder: Path) -> None:
    """Remove an earlier record, so that a killed rehearsal cannot leave a stale verdict."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in (FILE_NAME, page.FILE_NAME):
            (folder / name).touch()  # An unwritable folder must fail now, and not after the rehearsal.
            (folder / name).unlink()
        for stage in STAGES:
            for name in (SITE_LOG, "conformance.log"):  # Version 0.1.0 gave the suite's log that name.
                (folder / stage / name).unlink(missing_ok=True)
            remove_results(folder / stage)
    except OSError as error:
        raise InputError(f"cannot write the record into {folder}: {error.strerror}.") from None


@dataclass
class Rehearsal:
    """Runs the three stages on a cluster, and notes in the journal what it sees."""

    cluster: Cluster
    origin: DeclaredStack
    target: DeclaredStack
    journal: Journal
    folder: Path
    show: Callable[[str], None]
    _stage: str = BASELINE
    _tenants: TenantCensus = field(init=False)

    def perform(self) -> None:
        """Establish the baseline, upgrade and return. Ctrl-C ends it with an inconclusive record."""
        try:
            with self._in_stage(BASELINE):
                self._tenants = TenantCensus(self.cluster, self.origin.spec)
                self._establish_baseline()
                before = round_trip.read_baseline(self.cluster, self.origin.spec)
            if self.journal.reasons:
                return
            with self._in_stage(UPGRADE):
                leg = self._change(self.origin, self.target)
                if leg.site and not leg.site.detail and leg.has_recovered:
                    self._await_tenants(has_converged=True)
                    self._conform(self.target)
            with self._in_stage(RETURN):
                self._go_back(before)
        except KeyboardInterrupt:
            advice = "The cluster may be partly changed. Run site.yml, or rehearse again."
            self._fail(FailureCode.INCONCLUSIVE, f"the rehearsal was interrupted. {advice}")

    def _establish_baseline(self) -> None:
        plan = make_plan(self.origin.spec, Facts(self.cluster))
        self.journal.notes += [
            f"Someone else installs the {TITLES[name]}, so the rehearsal left it as it was."
            for name, step in plan.steps.items()
            if step.action is Action.VERIFY
        ]
        if plan.has_work:
            if error := self._converge(self.origin, plan, []).detail:
                self._fail(FailureCode.INCONCLUSIVE, f"site.yml did not reach the old pins: {error}")
            self._await_tenants(has_converged=not error)
        if not self.journal.reasons:
            self._conform(self.origin)

    def _go_back(self, before: round_trip.ClusterBaseline) -> None:
        journal = self.journal
        if not any(leg.site for leg in journal.legs):
            journal.is_restored = True  # the canaries did not start, so nothing was changed
            return
        leg = self._change(self.target, self.origin)
        after = round_trip.read_baseline(self.cluster, self.origin.spec)
        journal.not_undone += round_trip.not_undone(before, after)
        has_converged = bool(leg.site and not leg.site.detail)
        if has_converged and (names := round_trip.restore_queues(self.cluster, before, after)):
            journal.notes.append(
                f"The rehearsal created the lost queues {some(names)} again, from its own copy."
            )
        are_tenants_back = self._await_tenants(has_converged=has_converged)
        journal.is_restored = has_converged and self._conform(self.origin) and are_tenants_back

    def _await_tenants(self, *, has_converged: bool) -> bool:
        """Return whether every tenant runs again. The canaries have gone by now, and no probe takes the room yet."""
        seconds = (self.origin.spec.timeout or TENANT_SECONDS) if has_converged else 0
        with self._activity("tenants", "Waiting for the tenants"):
            lost = self._tenants.await_return(self._stage, seconds)
        self.journal.lost_tenants += lost
        if lost:
            lines = [
                f"{count(len(lost), 'tenant')} did not come back:",
                *(f"{each.tenant}: {each.seen}." for each in lost),
            ]
            self._fail(FailureCode.TENANTS_LOST, "\n".join(lines))
        return not lost

    def _change(self, before: DeclaredStack, after: DeclaredStack) -> Transition:
        """Carry out one leg and judge it. After a failure only the restoration matters, so there are no canaries."""
        journal = self.journal
        leg = Transition(self._stage, (before.spec.mode, after.spec.mode), journal.clock())
        journal.legs.append(leg)
        position = len(journal.reasons)
        try:
            with ExitStack() as stack:
                canaries = None if journal.reasons else self._start_canaries(before, after, leg, stack)
                if canaries or leg.name == RETURN:
                    self._apply(after, leg, canaries)
        finally:
            leg.end = leg.end or journal.clock()
            journal.reasons[position:position] = judging.reasons_against(leg)
        return leg

    def _start_canaries(
        self, before: DeclaredStack, after: DeclaredStack, leg: Transition, stack: ExitStack
    ) -> Canaries | None:
        with self._activity("canaries", "Starting the canaries"), self._in_stage(self._stage):
            canaries = Canaries(self.cluster, before.spec, after.spec, leg, self.journal.clock)
            stack.callback(self._remove, canaries)
            canaries.start()
            return canaries
        return None

    def _apply(self, stack: DeclaredStack, leg: Transition, canaries: Canaries | None) -> None:
        queues, plan = round_trip.read_queues(self.cluster), make_plan(stack.spec, Facts(self.cluster))
        leg.announced = _announcements(plan)
        leg.site = self._converge(stack, plan, leg.roles)
        left = round_trip.read_queues(self.cluster)
        leg.lost_queues += [*round_trip.lost_queues(queues, left), *round_trip.recreated_queues(queues, left)]
        if canaries:
            with self._activity("canaries", "Examining the canaries"):
                canaries.conclude(has_converged=not leg.site.detail)
            self.journal.hardware.add(canaries.hardware)

    def _remove(self, canaries: Canaries) -> None:
        try:
            canaries.remove()
        except (CheckEnded, AliquotError) as error:
            self.journal.notes.append(f"Removing the canaries of the {self._stage} failed: {error}")

    def _converge(self, stack: DeclaredStack, plan: Plan, roles: list[Interval]) -> Interval:
        """Run site.yml, add its roles to `roles`, and return its interval, whose detail is any error."""
        # Marking the cluster is the consent to each disruption of the plan, but not to adopting a release.
        stack = stack.having({"aliquot_allow": stack.spec.allow | consent.spent_by(plan.disruptions)})
        log = self.folder / self._stage / SITE_LOG
        log.parent.mkdir(exist_ok=True)

        def on_task(task: Task) -> None:
            if task.role and not (roles and roles[-1].subject == task.role):
                roles.append(Interval(task.role, self.journal.clock()))

        activity = self._activity("site.yml", f"Converging to {stack.spec.mode} at pins {stack.spec.pins}")
        with activity as span, TemporaryDirectory(prefix="aliquot-") as scratch:
            inventory = stack.write(Path(scratch))
            result = run_playbook(
                inventory,
                [stack.cluster],
                "--diff",
                on_task=on_task,
                log=log,
                environment=_QUIET_ANSIBLE,
                new_session=True,
                variables=stack.private_variables,
            ).hosts[stack.cluster]
        for role, following in zip_longest(roles, roles[1:]):
            role.end = following.start if following else span.end
        return replace(span, detail=result.message)

    def _conform(self, stack: DeclaredStack) -> bool:
        """Run the suite, and return whether the cluster is conformant."""
        # The suite gets no inventory, to which Ansible would add the current folder's host_vars.
        variables = PipedVariables(stack.variables, stack.base)
        target = SuiteTarget(stack.cluster, None, variables, lease_holder=processes.identify(os.getpid()))
        with self._activity("conformance", "Running conformance"):
            found = run_suite(target, self.folder / self._stage, Selection(Profile(self.journal.profile)))
        self.journal.reports[self._stage] = found
        self.journal.hardware.add(found["hardware"])
        if found["verdict"] == report.ConformanceVerdict.CONFORMANT:
            return True
        is_violated = found["verdict"] == report.ConformanceVerdict.VIOLATED
        outcome = Outcome.FAILED if is_violated else Outcome.UNTESTED
        checks = [check for check in found["checks"] if check["outcome"] == outcome]
        problems = (
            summary.with_next_step(each.message, each.next_step, " ") for each in report.problems_in(found)
        )
        causes = [*(check["message"] for check in checks), *problems, summary.headline(found)]
        code = FailureCode.BASELINE if self._stage == BASELINE else FailureCode.NOT_CONFORMANT
        names = some(check["id"] for check in checks) or "conformance"
        self._fail(code if is_violated else FailureCode.INCONCLUSIVE, f"{names} {outcome}: {causes[0]}")
        return False

    def _fail(self, code: FailureCode, message: str) -> None:
        self.journal.reasons.append(FailureReason(code, self._stage, message))

    @contextmanager
    def _in_stage(self, stage: str) -> Iterator[None]:
        """Run a block as part of a stage. An error ends the block and is recorded, and the rehearsal goes on."""
        self._stage = stage
        try:
            yield
        except (CheckEnded, AliquotError) as error:
            activity = self.journal.activities[-1].detail if self.journal.activities else "Planning"
            self._fail(FailureCode.INCONCLUSIVE, f"{activity}: {error}")

    @contextmanager
    def _activity(self, subject: str, description: str) -> Iterator[Interval]:
        span = Interval(subject, self.journal.clock(), detail=description)
        self.journal.activities.append(span)
        self.show(f"[{span.start:3.0f} s] {self._stage}: {description}")
        try:
            yield span
        finally:
            span.end = self.journal.clock()


def _announcements(plan: Plan) -> dict[str, str]:
    """Return a line for each release that the plan changes and each disruption that it names."""
    releases = {
        name: f"{TITLES.get(name, name)}: {plan_text.headline(step)}"
        for name, step in plan.steps.items()
        if step.action not in (Action.KEEP, Action.VERIFY)
    }
    return releases | {each.key: each.summary for each in plan.disruptions}
