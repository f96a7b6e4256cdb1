"""One run on one cluster, as the steps that the roles take in turn."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace

from aliquot.cluster.facts import Facts
from aliquot.cluster.record import AdmissionRecord, read_record, write_record
from aliquot.deploy import kai_operator
from aliquot.deploy.apply import writes
from aliquot.deploy.apply.outline import PlanOutline
from aliquot.deploy.apply.release_manager import ReleaseManager
from aliquot.deploy.gates.diagnosis import await_or_explain
from aliquot.deploy.gates.registry import GATES
from aliquot.deploy.gates.waiting import GateContext, UnmetCondition
from aliquot.deploy.lock import Lock
from aliquot.deploy.ownership import verified_record
from aliquot.deploy.plan import plan_text, pod_security, prerequisites
from aliquot.deploy.plan.model import ROLES, Action, MetadataPatch, Plan
from aliquot.deploy.plan.planner import placed_at
from aliquot.deploy.planning import draft_plan, make_plan
from aliquot.deploy.preflight import engine
from aliquot.deploy.preflight.identity import confirm_identity
from aliquot.deploy.preflight.rule import PreflightContext
from aliquot.errors import RefusedError
from aliquot.helm.chart_cache import ChartCache
from aliquot.helm.program import Helm
from aliquot.kube import ApiError, Cluster, kinds
from aliquot.model.finding import Finding
from aliquot.model.spec import ENFORCERS, GPU_POOLS, SYSTEM_NAMESPACE, TENANCY, Component, Spec
from aliquot.upstream.catalog import TITLES
from aliquot.util.wording import some
from aliquot.values.compose import values_for
from aliquot.values.wiring import on_platform

HELM_SECONDS = 600
CHECK_MODE_SECONDS = 5
PROGRESS_SECONDS = 15

_HOLDS = "the plan holds"


@dataclass(frozen=True)
class StepResult:
    """What one task did, for Ansible to show and to register."""

    changed: bool = False
    message: str = ""
    remarks: list[str] = field(default_factory=list)
    plan: str = ""
    outline: PlanOutline | None = None
    findings: list[Finding] = field(default_factory=list)
    cluster_uid: str | None = None
    """The UID of the cluster for which a new plan was made."""


@dataclass(frozen=True)
class DeployRun:
    """The steps of site.yml. Those that are given an outline write only what it holds."""

    spec: Spec
    cluster: Cluster
    lock: Lock
    check_mode: bool
    show_progress: Callable[[str], None]
    chart_cache: ChartCache | None = None
    planned_uid: str | None = None
    """The UID of the cluster on which an earlier task planned. Each task reads the kubeconfig anew."""

    def preflight(self, *, with_charts: bool = True, roles: Sequence[str] = ROLES) -> tuple[Plan, StepResult]:
        """Plan these roles' part, and raise PreflightError if anything stands against it. This writes nothing."""
        facts, plan = self._plan(roles)
        return plan, self._check(plan, facts, PlanOutline.of(plan, self.spec), with_charts=with_charts)

    def start_role(self, roles: Sequence[str], earlier: StepResult | None = None) -> StepResult:
        """Return the plan for the first of `roles` to apply, with the lock taken if there is work.

        `earlier` is the play's last plan. It holds if that role is next in it, and has the same variables.
        Otherwise the role and those that follow it in `roles` are planned now.
        """
        before = earlier.outline if earlier else None
        rest = before.rest_for(roles[0], self.spec) if before else None
        if not (earlier and before and rest):
            result = self.commit_to(self.preflight(roles=roles)[1])
        elif rest.has_work and not self.check_mode:
            result = self.confirm(rest)
        else:  # Check mode reports a plan's work once, at its first role.
            result = replace(earlier, outline=rest, changed=rest.has_work and not before.has_begun)
        assert result.outline
        if roles[0] == GPU_POOLS and GPU_POOLS not in result.outline.steps and result.outline.has_work:
            self._record_pools()
        return replace(result, outline=result.outline.begun_after(before))

    def commit_to(self, planned: StepResult) -> StepResult:
        """Claim the cluster for a new plan, if it has work. Check mode only reports that work as a change."""
        if not (planned.outline and planned.outline.has_work):
            return planned
        if self.check_mode:
            return replace(planned, changed=True)
        claimed = self.claim(planned.outline)
        return replace(claimed, remarks=list(dict.fromkeys([*planned.remarks, *claimed.remarks])))

    def claim(self, outline: PlanOutline | None = None) -> StepResult:
        """Take the lock if this run lacks it, plan again under it, and accept that plan in place of `outline`."""
        if not self.lock.is_ours():
            self.take_lock()
        with self._unlocking_on_failure():
            facts, plan = self._plan(outline.roles if outline else ROLES)
            result = self._accept(plan, facts, PlanOutline.of(plan, self.spec), shown=outline)
        if not plan.has_work:
            # Another run has just done the work, and the play may end without its handlers.
            self.lock.release()
        return result

    def confirm(self, outline: PlanOutline) -> StepResult:
        """Return what is left of a plan, or accept a new one if the cluster has changed so that it needs more."""
        if not self.lock.is_ours():
            return self.claim(outline)
        with self._unlocking_on_failure():
            facts = self.read_facts()
            draft = draft_plan(self.spec, facts, outline.roles)
            if not (plan := draft.without_tenants()).may_write_in(outline.roles[0]):
                # This role can disrupt no pod, so listing them is left to the next role that writes.
                current = PlanOutline.of(plan, self.spec)
                if outline.includes(current):
                    return StepResult(message=_HOLDS, outline=replace(current, writes=outline.writes))
            plan = draft.with_tenants(facts)
            current = PlanOutline.of(plan, self.spec)
            # A pod that has since joined a queue adds no write, but must stop the queue's retirement before it begins.
            is_retiring = outline.roles[0] == TENANCY and plan.step(TENANCY).retires
            if outline.includes(current) and not is_retiring:
                return StepResult(message=_HOLDS, outline=current)
            return self._accept(plan, facts, current, shown=outline)

    def take_lock(self) -> None:
        """Take the lock, and strike from the record any release that someone else installed."""
        # This cannot be left to the plan that follows. Part of the evidence is the time at which the lock was last
        # given back, and taking the lock erases that.
        facts = self.read_facts()
        verified = verified_record(facts)
        try:
            if self.cluster.get(kinds.NAMESPACE, SYSTEM_NAMESPACE) is None:
                self.cluster.create(prerequisites.namespace(SYSTEM_NAMESPACE))
        except ApiError as error:
            if error.status != 409:
                raise
        self.lock.acquire()
        for name in facts.record.releases.keys() - verified.releases if facts.record and verified else ():
            self._record_release(name, None)

    def prepare(self, outline: PlanOutline, name: str) -> StepResult:
        """Put in place the planned prerequisites of a component."""
        planned = outline.steps[name].prerequisites if name in outline.steps else []
        if planned:
            with self.writing() as may_write:
                for item in planned if may_write else ():
                    writes.create_or_patch(self.cluster, item)
        return StepResult(changed=bool(planned))

    def release(self, outline: PlanOutline, name: str) -> StepResult:
        """Adopt, install, upgrade or repair a component's release, as planned."""
        step = outline.steps.get(name)
        if step is None or step.action in (Action.VERIFY, Action.REMOVE) or not outline.has_work:
            return StepResult(message=step.headline if step else "not needed")
        spec = on_platform(self.spec, outline.wiring.platform)
        with self.writing() as may_write:
            if may_write:
                self._record_release(name, spec.components[name].place)
                if step.action == Action.REPAIR:
                    self._release_manager(spec.components[name]).repair(step.drift)
                elif step.action != Action.KEEP:
                    self._release_manager(spec.components[name]).deploy(
                        values_for(name, spec, outline.wiring_for(spec)),
                        afresh=step.reinstalls,
                        drift=step.drift,
                    )
        if name == GPU_POOLS:
            self._record_pools()
        return StepResult(step.action != Action.KEEP, step.headline)

    def select_profiles(self, outline: PlanOutline, name: str) -> StepResult:
        """Label the nodes as planned, once the release `name` has brought the profiles that they select."""
        component = on_platform(self.spec, outline.wiring.platform).components[name]
        edits = [edit for edit in outline.edits if edit.kind == kinds.NODE and component.managed]
        result = self.edit(edits)
        if name != GPU_POOLS and (restarting := {edit.name for edit in edits if edit.restarts_device_plugin}):
            with self.writing() as may_write:
                if may_write:
                    writes.restart_profile_readers(self.cluster, component.namespace, restarting)
        return result

    def set_pod_security(self, outline: PlanOutline, *, restore: bool) -> StepResult:
        """Raise the planned namespaces to `privileged`, and with `restore` also lower the planned ones."""
        edits = [
            edit
            for edit in outline.edits
            if edit.kind == kinds.NAMESPACE and pod_security.is_about_level(edit)
        ]
        return self.edit([edit for edit in edits if restore or pod_security.raises(edit)])

    def edit(self, edits: Sequence[MetadataPatch]) -> StepResult:
        """Patch those of the objects that exist."""
        if not edits:
            return StepResult()
        with self.writing() as may_write:
            made = [
                str(edit)
                for edit in edits
                if not may_write
                or writes.patch_if_present(self.cluster, edit.kind, edit.name, {"metadata": edit.metadata})
            ]
        return StepResult(bool(made), some(made))

    def remove_old_enforcer(self, outline: PlanOutline) -> StepResult:
        leaving = {
            name: step.headline for name, step in outline.steps.items() if step.action == Action.REMOVE
        }
        for name in leaving:
            self.remove(name)
        return StepResult(bool(leaving), "; ".join(leaving.values()))

    def remove(self, name: str) -> None:
        """Uninstall the component's release if it is aliquot's, and strike it from the record."""
        with self.writing() as may_write:
            record = verified_record(Facts(self.cluster), [name])
            if may_write and record and name in record.releases:
                self._release_manager(
                    placed_at(self.spec.components[name], record.releases[name])
                ).uninstall()
                self._record_release(name, None)

    def restart_kai_operator(self, outline: PlanOutline) -> StepResult:
        """Delete the operator's outdated pods, which leaves its Deployment as Helm wrote it."""
        if not outline.restarts_kai_operator:
            return StepResult()
        with self.writing() as may_write:
            outdated = kai_operator.outdated_pods(self.cluster, self.spec) if may_write else []
            for pod in outdated:
                writes.delete_exactly(self.cluster, pod)
        return StepResult(changed=bool(outdated) or self.check_mode)

    def wait(self, outline: PlanOutline, name: str) -> StepResult:
        """Wait for a gate. Check mode does so only on a cluster that the run would leave as it is."""
        gate = GATES[name]
        is_unused = (name in ENFORCERS and not self.spec.needs(name)) or (
            name == GPU_POOLS and name not in outline.steps
        )
        if is_unused or (self.check_mode and (outline.has_work or outline.follows_work)):
            return StepResult(message="not waited for")
        if (
            self.planned_uid and not outline.has_work
        ):  # With work to do, the lock shows which cluster this is.
            self.read_facts()
        spec = on_platform(self.spec, outline.wiring.platform)
        context = GateContext(self.cluster, spec, outline.wiring_for(spec))
        title = "The set of pools" if name == GPU_POOLS else TITLES.get(name, f"The mode {self.spec.mode}")
        last_shown = time.monotonic()

        def poll() -> list[UnmetCondition]:
            context.remarks.clear()
            return list(gate.check(context))

        def report(unmet: list[UnmetCondition]) -> None:
            nonlocal last_shown
            if time.monotonic() - last_shown >= PROGRESS_SECONDS:
                last_shown, more = time.monotonic(), len(unmet) - 1
                self.show_progress(f"waiting: {unmet[0]}" + (f" (and {more} more)" if more else ""))

        seconds = CHECK_MODE_SECONDS if self.check_mode else self.spec.timeout or gate.timeout
        with self.lock.held() if outline.has_work else nullcontext():
            await_or_explain(self.cluster, poll, seconds, f"{title} is not ready", report, context.remarks)
        return StepResult(message=f"{title} is ready", remarks=list(dict.fromkeys(context.remarks)))

    def wait_for_all(self, outline: PlanOutline) -> StepResult:
        """Wait for the gate of each of the plan's roles in turn."""
        results = [self.wait(outline, name) for name in GATES if name in outline.roles]
        remarks = dict.fromkeys(remark for result in results for remark in result.remarks)
        return StepResult(message="every component is ready", remarks=list(remarks))

    @property
    def helm_seconds(self) -> int:
        return self.spec.timeout or HELM_SECONDS

    @contextmanager
    def writing(self) -> Iterator[bool]:
        """Yield whether to write at all. If so, the lock is confirmed and is renewed while the block runs."""
        with nullcontext() if self.check_mode else self.lock.held():
            yield not self.check_mode

    @contextmanager
    def _unlocking_on_failure(self) -> Iterator[None]:
        """Renew the lock while the block runs, and give it back if that fails: a failed task notifies no handler."""
        try:
            with self.lock.held():
                yield
        except BaseException:
            self.lock.release()
            raise

    def read_facts(self) -> Facts:
        """Return the cluster's facts, or raise RefusedError if it is not the one that the run is for."""
        facts = Facts(self.cluster)
        if self.planned_uid and facts.uid != self.planned_uid:
            raise RefusedError(
                f"context {self.spec.context} now leads to another cluster: kube-system had the UID "
                f"{self.planned_uid} when the run began, and has {facts.uid}. Nothing was written there. "
                "Find what changed the kubeconfig or the tunnel, and run again."
            )
        confirm_identity(self.spec, facts)
        return facts

    def _plan(self, roles: Sequence[str]) -> tuple[Facts, Plan]:
        facts = self.read_facts()
        return facts, make_plan(self.spec, facts, roles)

    def _accept(
        self, plan: Plan, facts: Facts, outline: PlanOutline, shown: PlanOutline | None
    ) -> StepResult:
        """Run preflight on a plan that was made under the lock, and record the consent that it spends."""
        has_changed = shown is not None and not shown.includes(outline)
        if has_changed:
            self.show_progress("the cluster has changed since the plan, so this is a new plan")
        result = self._check(plan, facts, outline, with_charts=has_changed)
        # A release enters the record only when its own role installs or adopts it.
        stored = plan.stored_record.releases.items() if plan.stored_record else set()
        releases = dict(plan.record.releases.items() & stored)
        admission = AdmissionRecord.moving(self.spec, plan.stored_record)
        write_record(self.cluster, replace(plan.record, releases=releases, admission=admission))
        return replace(result, changed=True, message="locked")

    def _check(self, plan: Plan, facts: Facts, outline: PlanOutline, *, with_charts: bool) -> StepResult:
        context = PreflightContext(plan, facts, self.lock, self.check_mode, self.chart_cache)
        findings = engine.check_plan(context, with_charts=with_charts)
        remarks = list(engine.describe_findings(plan, findings))
        remarks += [] if self.check_mode else [disruption.summary for disruption in plan.disruptions]
        message = "there are changes to make" if plan.has_work else "nothing to change"
        return StepResult(
            False, message, remarks, plan_text.describe(plan, remarks), outline, findings, facts.uid
        )

    def _release_manager(self, component: Component) -> ReleaseManager:
        helm = Helm(self.spec, self.chart_cache, self.cluster)
        return ReleaseManager(self.cluster, helm, self.lock, component, self.helm_seconds)

    def _record_pools(self) -> None:
        """Record that the declared pools are in force, so that admission no longer goes by the former ones too."""
        record = read_record(self.cluster) if self.spec.node_admission else None
        if record and record.admission != (settled := AdmissionRecord.settled(self.spec, record)):
            with self.writing() as may_write:
                if may_write:
                    write_record(self.cluster, replace(record, admission=settled))

    def _record_release(self, name: str, place: str | None) -> None:
        """Put a release in the cluster's record, or with None strike it out."""
        if (record := read_record(self.cluster)) and record.releases.get(name) != place:
            releases = {key: each for key, each in (record.releases | {name: place}).items() if each}
            write_record(self.cluster, replace(record, releases=releases))
