"""The part of a Plan that travels from task to task.

Each Ansible task is a process of its own, so the plan reaches the later tasks as a registered variable. An outline
is therefore plain data, and holds no Helm value.
"""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from aliquot.deploy.plan import plan_text
from aliquot.deploy.plan.consent import digest
from aliquot.deploy.plan.model import Action, MetadataPatch, Plan, Step
from aliquot.kube.kinds import Kind
from aliquot.model.spec import GPU_OPERATOR, Spec
from aliquot.util.trees import Tree, dig
from aliquot.values.wiring import Wiring

_DECLARED = "as declared"


@dataclass(frozen=True)
class StepOutline:
    """What a run writes for one component."""

    action: str
    headline: str
    prerequisites: list[Tree]
    drift: list[str] | None
    """The objects to restore, each as its kind and name. None stands for all that differ."""
    reinstalls: bool
    retires: dict[str, str] = field(default_factory=dict)
    """The UID of each queue to delete, by its name."""


@dataclass(frozen=True)
class PlanOutline:
    """What the roles that have not yet ended are to write."""

    roles: list[str]
    spec_digest: str
    has_work: bool
    mode: str
    wiring: Wiring
    """The wiring, with references in place of the inventory's own text, which may be secret. See `wiring_for`."""
    steps: dict[str, StepOutline]
    edits: list[MetadataPatch]
    stops: list[str]
    """The versions that the GPU Operator goes through."""
    restarts_driver: bool
    restarts_kai_operator: bool
    writes: list[str]
    """A digest of each write and disruption, by which a later plan is compared with this one."""
    proof_mode: str | None = None
    """The sharing mode under which each node is proved after its driver's restart, or None if none is."""
    has_begun: bool = False
    """Whether the first of the roles has begun."""
    follows_work: bool = False
    """Whether an earlier role had work. Check mode has then left that undone."""

    @classmethod
    def of(cls, plan: Plan, declared: Spec | None = None) -> "PlanOutline":
        """Return a plan's outline. `declared` is the Spec as it was before the cluster's platform was known."""
        steps = {
            name: StepOutline(
                step.action.value,
                plan_text.headline(step),
                list(step.prerequisites),
                None if step.restores_everything else [drift.object_name for drift in step.drift],
                step.reinstalls,
                step.retires,
            )
            for name, step in plan.steps.items()
        }
        writes: list[object] = [
            (name, *write) for name, step in plan.steps.items() for write in _writes(step)
        ]
        edits = [edit for step in plan.steps.values() for edit in step.edits]
        writes += [(edit.kind.kind, edit.name, edit.metadata) for edit in edits]
        writes += [(disruption.key, disruption.target) for disruption in plan.disruptions]
        writes += ["restart KAI's operator"] * plan.restarts_kai_operator
        proof_mode = proofs.mode.value if (proofs := plan.restart_proofs) and proofs.mode else None
        writes += [("close and prove each node", proof_mode)] * bool(proof_mode)
        return cls(
            roles=list(plan.roles),
            spec_digest=digest_of_spec(declared or plan.spec),
            has_work=plan.has_work,
            mode=plan.spec.mode.value,
            wiring=_by_reference(plan.wiring, plan.spec),
            steps=steps,
            edits=edits,
            stops=list(plan.step(GPU_OPERATOR).stops),
            restarts_driver=plan.restarts_driver,
            restarts_kai_operator=plan.restarts_kai_operator,
            writes=list(map(digest, writes)),
            proof_mode=proof_mode,
        )

    @classmethod
    def from_data(cls, data: Tree) -> "PlanOutline":
        nested: Tree = {
            "wiring": Wiring(**data["wiring"]),
            "steps": {name: StepOutline(**step) for name, step in data["steps"].items()},
            "edits": [MetadataPatch(**edit | {"kind": Kind(*edit["kind"])}) for edit in data["edits"]],
        }
        return cls(**data | nested)

    def as_data(self) -> Tree:
        data: Tree = json.loads(json.dumps(asdict(self)))
        return data

    @property
    def actions(self) -> dict[str, str]:
        return {name: step.action for name, step in self.steps.items()}

    def wiring_for(self, spec: Spec) -> Wiring:
        """Return the planned wiring, whole. `spec` must be the one that was planned with."""
        declared, name = _declared_tolerations(spec), self.wiring.runtime_class
        return replace(
            self.wiring,
            runtime_class=_declared_runtime_class(spec) if name == _DECLARED else name,
            tolerations=[
                declared[each[_DECLARED]] if _DECLARED in each else each for each in self.wiring.tolerations
            ],
        )

    def rest_for(self, role: str, declared: Spec) -> "PlanOutline | None":
        """Return the plan from this role on, or None unless the role is next in it and has the same variables."""
        roles = self.roles[1:] if self.has_begun else self.roles
        is_next = roles[:1] == [role] and self.spec_digest == digest_of_spec(declared)
        return replace(self, roles=roles) if is_next else None

    def begun_after(self, earlier: "PlanOutline | None") -> "PlanOutline":
        """Return the plan as its first role begins. `earlier` is the play's plan before it."""
        follows_work = earlier is not None and (earlier.follows_work or earlier.has_work)
        return replace(self, has_begun=True, follows_work=follows_work)

    def includes(self, later: "PlanOutline") -> bool:
        """Return whether this plan showed everything that a later one would write."""
        return set(later.writes) <= set(self.writes)


def digest_of_spec(spec: Spec) -> str:
    """Return a digest that differs if a role has other variables than those that were planned with."""
    return digest(json.dumps(asdict(spec), default=str))


def _by_reference(wiring: Wiring, spec: Spec) -> Wiring:
    declared, name = _declared_tolerations(spec), wiring.runtime_class
    return replace(
        wiring,
        runtime_class=_DECLARED if name == _declared_runtime_class(spec) else name,
        tolerations=[
            {_DECLARED: declared.index(each)} if each in declared else each for each in wiring.tolerations
        ],
    )


def _declared_tolerations(spec: Spec) -> list[Tree]:
    own = dig(spec.components[GPU_OPERATOR].values, "daemonsets.tolerations") or []
    return [*(each for pool in spec.pools for each in pool.tolerations), *spec.admission_tolerations, *own]


def _declared_runtime_class(spec: Spec) -> Any:
    return dig(spec.components[GPU_OPERATOR].values, "operator.runtimeClass")


def _writes(step: Step) -> Iterator[tuple[object, ...]]:
    if step.action not in (Action.KEEP, Action.VERIFY) or step.adopts:
        revision = step.release and step.release.revision
        yield step.action, step.component.version, step.values, revision, step.stops, step.adopts
    yield from (("prerequisite", item) for item in step.prerequisites)
    yield from (("retire", *queue) for queue in step.retires.items())
    for drift in step.drift:
        yield "drift", drift.object_name
        yield from (("drift", drift.object_name, change.key, repr(change.before)) for change in drift.changes)
