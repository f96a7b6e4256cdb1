"""One run on one cluster, as the steps that the roles take in turn.

Each Ansible task is a process of its own. What the later tasks need of the Plan travels between them as an
Outline, which is plain data and holds no Helm value.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, field

from aliquot.cluster.facts import Facts
from aliquot.cluster.record import write_record
from aliquot.deploy.apply.release_manager import ReleaseManager
from aliquot.deploy.gates.diagnosis import await_or_explain
from aliquot.deploy.gates.registry import GATES
from aliquot.deploy.gates.waiting import GateContext, UnmetCondition
from aliquot.deploy.lock import Lock
from aliquot.deploy.plan import kai_operator, plan_text, pod_security, prerequisites, slicing
from aliquot.deploy.plan.model import Action, MetadataPatch, Plan
from aliquot.deploy.plan.planner import make_plan, removal
from aliquot.deploy.preflight import engine
from aliquot.deploy.preflight.identity import confirm_identity
from aliquot.deploy.preflight.rule import PreflightContext
from aliquot.helm.chart_cache import ChartCache
from aliquot.helm.program import Helm
from aliquot.kube import ApiError, Cluster, kinds
from aliquot.model.finding import Finding
from aliquot.model.spec import ENFORCERS, GPU_OPERATOR, GPU_POOLS, SYSTEM_NAMESPACE, TENANCY, Spec
from aliquot.upstream.catalog import TITLES
from aliquot.util.trees import Tree
from aliquot.util.wording import some
from aliquot.values.compose import values_for
from aliquot.values.wiring import Wiring, on_platform

HELM_SECONDS = 600
CHECK_MODE_PATIENCE = 5
PROGRESS_SECONDS = 15


@dataclass(frozen=True)
class PlanOutline:
    has_work: bool
    mode: str
    wiring: Wiring
    actions: dict[str, str]
    headlines: dict[str, str]
    unprepared: list[str]
    """The components whose prerequisites are not all in place."""
    stops: list[str]
    """The GPU Operator's."""
    reinstalled: list[str]
    restarts_driver: bool
    restarts_kai_operator: bool

    @classmethod
    def of(cls, plan: Plan) -> "PlanOutline":
        return cls(
            has_work=plan.has_work,
            mode=plan.spec.mode.value,
            wiring=plan.wiring,
            actions={name: step.action.value for name, step in plan.steps.items()},
            headlines={name: plan_text.headline(step) for name, step in plan.steps.items()},
            unprepared=[name for name, step in plan.steps.items() if step.prerequisites],
            stops=list(plan.steps[GPU_OPERATOR].stops),
            reinstalled=[name for name, step in plan.steps.items() if step.reinstalls],
            restarts_driver=plan.restarts_driver,
            restarts_kai_operator=plan.restarts_kai_operator,
        )

    @classmethod
    def from_data(cls, data: Tree) -> "PlanOutline":
        fields: Tree = data | {"wiring": Wiring(**data["wiring"])}
        return cls(**fields)

    def as_data(self) -> Tree:
        return asdict(self)


@dataclass(frozen=True)
class StepResult:
    changed: bool = False
    message: str = ""
    remarks: list[str] = field(default_factory=list)
    plan: str = ""
    outline: PlanOutline | None = None
    findings: list[Finding] = field(default_factory=list)


@dataclass(frozen=True)
class DeployRun:
    spec: Spec
    cluster: Cluster
    lock: Lock
    check_mode: bool
    tell: Callable[[str], None]
    """Shows progress."""
    shelf: ChartCache | None = None

    def preflight(self, *, with_charts: bool = True) -> tuple[Plan, StepResult]:
        """Plan, and refuse the plan if anything stands against it. This writes nothing."""
        facts = Facts(self.cluster)
        confirm_identity(self.spec, facts)
        plan = make_plan(self.spec, facts)
        findings = engine.check_plan(
            PreflightContext(plan, facts, self.lock, self.check_mode, self.shelf), with_charts=with_charts
        )
        remarks = list(engine.describe_findings(plan, findings))
        remarks += [] if self.check_mode else [disruption.summary for disruption in plan.disruptions]
        message = "there is work to do" if plan.has_work else "nothing to change"
        return plan, StepResult(
            False, message, remarks, plan_text.describe(plan, remarks), PlanOutline.of(plan), findings
        )

    def claim(self) -> StepResult:
        """Take the lock, plan again now that nobody else can act, and record what is ours."""
        self.take_lock()
        try:
            with self.lock.held():
                plan, outcome = self.preflight(with_charts=False)
                write_record(self.cluster, plan.record)
        except BaseException:
            self.lock.release()
            raise
        if not plan.has_work:  # another run has just done it, and the play may now end without its handlers
            self.lock.release()
        return StepResult(True, "locked", plan=outcome.plan, outline=PlanOutline.of(plan))

    def take_lock(self) -> None:
        try:
            if self.cluster.get(kinds.NAMESPACE, SYSTEM_NAMESPACE) is None:
                self.cluster.create(prerequisites.namespace(SYSTEM_NAMESPACE))
        except ApiError as error:
            if error.status != 409:
                raise
        self.lock.acquire()

    def prepare(self, outline: PlanOutline, name: str) -> StepResult:
        if name not in outline.unprepared:
            return StepResult()
        spec = on_platform(self.spec, outline.wiring.platform)
        values = values_for(name, spec, outline.wiring)
        with self.writing() as may_write:
            for item in (
                prerequisites.unmet(self.cluster, spec.components[name], spec, values) if may_write else ()
            ):
                prerequisites.put_in_place(self.cluster, item)
        return StepResult(changed=True)

    def release(self, outline: PlanOutline, name: str) -> StepResult:
        action = outline.actions.get(name)
        if action not in (Action.INSTALL, Action.UPGRADE, Action.REPAIR):
            return StepResult(message=outline.headlines.get(name, "not needed"))
        spec = on_platform(self.spec, outline.wiring.platform)
        with self.writing() as may_write:
            if may_write:
                releaser = ReleaseManager(
                    self.cluster, Helm(spec, self.shelf), self.lock, spec.components[name], self.helm_seconds
                )
                if action == Action.REPAIR:
                    releaser.repair()
                else:
                    releaser.deploy(
                        values_for(name, spec, outline.wiring), afresh=name in outline.reinstalled
                    )
        return StepResult(True, outline.headlines[name])

    def select_profiles(self, outline: PlanOutline, name: str) -> StepResult:
        """Label the nodes, once the release `name` has brought the profiles that they are to select."""
        if GPU_POOLS not in outline.actions or not outline.has_work or not self.spec.components[name].managed:
            return StepResult()
        every_node = self.cluster.list(kinds.NODE)
        edits = slicing.edits(self.spec.pools, every_node)
        outcome = self.edit(edits)
        if name == GPU_OPERATOR and (leaving := slicing.leaving_our_profiles(edits, every_node)):
            with self.writing() as may_write:
                if may_write:
                    slicing.restart_profile_readers(
                        self.cluster, self.spec.components[name].namespace, leaving
                    )
        return outcome

    def set_pod_security(self, outline: PlanOutline, *, restore: bool) -> StepResult:
        if TENANCY not in outline.actions or not outline.has_work:
            return StepResult()
        return self.edit(pod_security.consented_edits(self.cluster, self.spec, restore=restore))

    def edit(self, edits: Sequence[MetadataPatch]) -> StepResult:
        if not edits:
            return StepResult()
        with self.writing() as may_write:
            made = [edit for edit in edits if not may_write or edit.make(self.cluster)]
        return StepResult(bool(made), some(map(str, made)))

    def remove_old_enforcer(self, outline: PlanOutline) -> StepResult:
        leaving = [name for name in ENFORCERS if outline.actions.get(name) == Action.REMOVE]
        for name in leaving:
            self.remove(name)
        return StepResult(bool(leaving), "; ".join(outline.headlines[name] for name in leaving))

    def remove(self, name: str) -> None:
        with self.writing() as may_write:
            facts = Facts(self.cluster)
            if may_write and facts.record and name in facts.record.releases:
                component = removal(self.spec.components[name], facts.record.releases[name], facts).component
                ReleaseManager(
                    self.cluster, Helm(self.spec), self.lock, component, self.helm_seconds
                ).remove()

    def restart_kai_operator(self, outline: PlanOutline) -> StepResult:
        if not outline.restarts_kai_operator:
            return StepResult()
        with self.writing() as may_write:
            return StepResult(changed=kai_operator.restart(self.cluster, self.spec) if may_write else True)

    def wait(self, outline: PlanOutline, name: str) -> StepResult:
        """Wait for a gate. In check mode that makes sense only on a cluster which the plan leaves as it is."""
        gate = GATES[name]
        is_unused = (name in ENFORCERS and not self.spec.needs(name)) or (
            name == GPU_POOLS and name not in outline.actions
        )
        if is_unused or (self.check_mode and outline.has_work):
            return StepResult(message="not waited for")
        look = GateContext(self.cluster, on_platform(self.spec, outline.wiring.platform), outline.wiring)
        title = "The set of pools" if name == GPU_POOLS else TITLES.get(name, f"The mode {self.spec.mode}")
        told = time.monotonic()

        def look_again() -> list[UnmetCondition]:
            look.remarks.clear()
            return list(gate.look(look))

        def report(unmet: list[UnmetCondition]) -> None:
            nonlocal told
            if time.monotonic() - told >= PROGRESS_SECONDS:
                told = time.monotonic()
                self.tell(
                    f"waiting: {unmet[0]}" + (f" (and {len(unmet) - 1} more)" if len(unmet) > 1 else "")
                )

        patience = CHECK_MODE_PATIENCE if self.check_mode else self.spec.timeout or gate.patience
        with self.lock.held() if outline.has_work else nullcontext():
            await_or_explain(
                self.cluster, look_again, patience, f"{title} is not ready", report, look.remarks
            )
        return StepResult(message=f"{title} is ready", remarks=list(dict.fromkeys(look.remarks)))

    def wait_for_all(self, outline: PlanOutline) -> StepResult:
        outcomes = [self.wait(outline, name) for name in GATES]
        remarks = dict.fromkeys(remark for outcome in outcomes for remark in outcome.remarks)
        return StepResult(message="every gate is open", remarks=list(remarks))

    @property
    def helm_seconds(self) -> int:
        return self.spec.timeout or HELM_SECONDS

    @contextmanager
    def writing(self) -> Iterator[bool]:
        """Whether to write at all; if so, the lock is confirmed and kept meanwhile."""
        with nullcontext() if self.check_mode else self.lock.held():
            yield not self.check_mode
