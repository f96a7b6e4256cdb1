"""A Plan says what one run would do to one cluster."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from aliquot.cluster.record import ClusterRecord
from aliquot.helm.releases import Release
from aliquot.kube.kinds import Kind
from aliquot.model.modes import Mode
from aliquot.model.spec import ENFORCERS, GPU_OPERATOR, GPU_POOLS, KAI_SCHEDULER, TENANCY, Component, Spec
from aliquot.util import objects
from aliquot.util.trees import Tree
from aliquot.values.wiring import Wiring

SHARING_MODE = "sharing_mode"
ROLES = (GPU_OPERATOR, GPU_POOLS, *ENFORCERS, KAI_SCHEDULER, SHARING_MODE, TENANCY)
"""The roles that change a cluster, in the order of site.yml. All but one are named after their component."""


class Absent:
    """Stands for the side of a Change on which there is no value. None cannot, because null is a value."""

    def __repr__(self) -> str:
        return "ABSENT"


ABSENT = Absent()


@dataclass(frozen=True)
class Change:
    """One Helm value, or one field of an object, that is added, changed or dropped."""

    path: tuple[str, ...]
    before: Any = field(repr=False)
    after: Any = field(repr=False)

    @property
    def key(self) -> str:
        return ".".join(self.path)


@dataclass(frozen=True)
class Drift:
    """A live object that differs from its release's manifest."""

    declared: Tree = field(repr=False)
    changes: tuple[Change, ...]
    """The changes that lead from the live object to the declared one. There are none if the object is gone."""

    @property
    def object_name(self) -> str:
        return f"{self.declared['kind']} {objects.full_name(self.declared)}"


@dataclass(frozen=True)
class MetadataPatch:
    """A change to the labels or annotations of an object that no release owns, such as a node."""

    kind: Kind
    name: str
    metadata: Tree
    """A merge patch, in which None deletes a key."""
    what: str
    restarts_device_plugin: bool = False

    def __str__(self) -> str:
        restart = ", and restart its device plugin and GFD" if self.restarts_device_plugin else ""
        return f"{self.kind.kind} {self.name}: {self.what}{restart}"


class Action(StrEnum):
    KEEP = "keep"
    VERIFY = "verify"
    INSTALL = "install"
    UPGRADE = "upgrade"
    REPAIR = "repair"
    """Restore drifted objects one by one, because an idle `helm upgrade` would restart the enforcer."""
    REMOVE = "remove"


@dataclass(frozen=True)
class Step:
    """What a run does to one component."""

    component: Component
    action: Action
    release: Release | None = None
    values: Tree = field(default_factory=dict, repr=False)
    changes: tuple[Change, ...] = ()
    drift: tuple[Drift, ...] = ()
    prerequisites: tuple[Tree, ...] = ()
    """The namespaces and similar objects that are missing or differ. No release owns them."""
    edits: tuple[MetadataPatch, ...] = ()
    stops: tuple[str, ...] = ()
    """The versions to go through on the way to the pinned one."""
    reinstalls: bool = False
    """Whether the upgrade is an uninstall followed by an install."""
    adopts: bool = False
    reason: str = ""
    """Why Helm runs, where neither the version nor the values show it."""
    retires: dict[str, str] = field(default_factory=dict)
    """The UID of each queue that is deleted, by its name. Children come before their parents."""

    @property
    def runs_helm(self) -> bool:
        return self.action in (Action.INSTALL, Action.UPGRADE)

    @property
    def restores_everything(self) -> bool:
        """Return whether all drift is restored after Helm has run, since a failed revision hides what it is."""
        return (
            self.action is Action.UPGRADE and self.release is not None and self.release.status != "deployed"
        )

    @property
    def has_work(self) -> bool:
        has_own_writes = bool(self.prerequisites or self.edits or self.retires)
        return self.action not in (Action.KEEP, Action.VERIFY) or has_own_writes


@dataclass(frozen=True)
class RestartProofs:
    """What node admission adds to a restart of the driver."""

    mode: Mode | None
    """The sharing mode under which each node is proved, or None if this run closes and proves none."""
    why_none: str = ""
    is_refused: bool = False
    """Whether the nodes would need a proof that cannot be made."""


@dataclass(frozen=True)
class Disruption:
    """Something that a plan does to tenants, and that needs the user's consent."""

    key: str
    """Its key in `aliquot_allow`."""
    target: str
    change: str
    """A digest that tells this change from another one with the same target."""
    summary: str
    details: tuple[str, ...] = ()
    proofs: RestartProofs | None = None


@dataclass(frozen=True)
class Plan:
    spec: Spec
    wiring: Wiring
    steps: dict[str, Step]
    """The steps by component, in the order in which they are taken."""
    disruptions: tuple[Disruption, ...]
    restarts_kai_operator: bool
    record: ClusterRecord
    """The cluster's record as the run will leave it."""
    stored_record: ClusterRecord | None
    roles: tuple[str, ...] = ROLES
    """The roles that the plan is for. It has no step for any other role's component."""

    @property
    def has_work(self) -> bool:
        return (
            self.record != self.stored_record
            or self.restarts_kai_operator
            or self.restarts_driver
            or any(step.has_work for step in self.steps.values())
        )

    @property
    def restarts_driver(self) -> bool:
        return any(disruption.key == "driver_restart" for disruption in self.disruptions)

    @property
    def restart_proofs(self) -> RestartProofs | None:
        """Return what admission adds to the driver's restart, or None if it is off or no driver restarts."""
        return next((disruption.proofs for disruption in self.disruptions if disruption.proofs), None)

    def step(self, component: str) -> Step:
        """Return the component's step, or one that leaves it alone if the plan has none."""
        return self.steps.get(component) or Step(self.spec.components[component], Action.VERIFY)

    def may_write_in(self, role: str) -> bool:
        """Return whether the role may have something to write. Edits and restarts count for every role."""
        own = [
            step
            for name, step in self.steps.items()
            if role == (SHARING_MODE if step.action is Action.REMOVE else name)
        ]
        return (
            any(step.has_work or step.adopts for step in own)
            or any(step.edits for step in self.steps.values())
            or self.restarts_driver
            or self.restarts_kai_operator
        )

    def changes_release(self, component: str) -> bool:
        return self.step(component).runs_helm

    def edits(self, kind: Kind) -> list[MetadataPatch]:
        """Return the patches of all steps to objects of this kind."""
        return [edit for step in self.steps.values() for edit in step.edits if edit.kind == kind]
