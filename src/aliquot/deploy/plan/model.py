"""A Plan: what one run would do to one cluster."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from aliquot.cluster.record import ClusterRecord
from aliquot.helm.releases import Release
from aliquot.kube import ApiError, Cluster
from aliquot.kube.kinds import Kind
from aliquot.model.spec import Component, Spec
from aliquot.util.trees import Tree
from aliquot.values.wiring import Wiring


class Absent:
    """Stands for the side of a Change on which there is no value. Null is a value."""

    def __repr__(self) -> str:
        return "ABSENT"


ABSENT = Absent()


@dataclass(frozen=True)
class Change:
    path: tuple[str, ...]
    before: Any = field(repr=False)
    after: Any = field(repr=False)

    @property
    def key(self) -> str:
        return ".".join(self.path)


@dataclass(frozen=True)
class Drift:
    """A live object that no longer is as its release declared it."""

    declared: Tree = field(repr=False)
    changes: tuple[Change, ...]
    """From live to declared. Empty if the object is gone."""


@dataclass(frozen=True)
class MetadataPatch:
    """A change to the labels or annotations of an object that is not ours, such as a node."""

    kind: Kind
    name: str
    metadata: Tree
    """A merge patch, in which None deletes."""
    what: str

    def __str__(self) -> str:
        return f"{self.kind.kind} {self.name}: {self.what}"

    def make(self, cluster: Cluster) -> bool:
        """False if the object is not there."""
        try:
            cluster.patch(self.kind, self.name, {"metadata": self.metadata})
        except ApiError as error:
            if error.status != 404:
                raise
            return False
        return True


class Action(StrEnum):
    KEEP = "keep"
    VERIFY = "verify"
    INSTALL = "install"
    UPGRADE = "upgrade"
    REPAIR = "repair"
    """Restore drifted objects one by one. An idle `helm upgrade` would restart the enforcer."""
    REMOVE = "remove"


@dataclass(frozen=True)
class Step:
    component: Component
    action: Action
    release: Release | None = None
    values: Tree = field(default_factory=dict, repr=False)
    changes: tuple[Change, ...] = ()
    drift: tuple[Drift, ...] = ()
    prerequisites: tuple[Tree, ...] = ()
    """Namespaces and the like that are missing or differ. No release owns them."""
    edits: tuple[MetadataPatch, ...] = ()
    stops: tuple[str, ...] = ()
    """The versions to go through on the way."""
    reinstalls: bool = False
    """The upgrade is an uninstall and an install."""
    adopts: bool = False
    reason: str = ""
    """Why Helm runs, where neither the version nor the values tell."""

    @property
    def runs_helm(self) -> bool:
        return self.action in (Action.INSTALL, Action.UPGRADE)

    @property
    def has_work(self) -> bool:
        return self.action not in (Action.KEEP, Action.VERIFY) or bool(self.prerequisites or self.edits)


@dataclass(frozen=True)
class Disruption:
    key: str
    """Its key in `aliquot_allow`."""
    target: str
    change: str
    """A digest that tells this change from another one with the same target."""
    summary: str
    details: tuple[str, ...] = ()


@dataclass(frozen=True)
class Plan:
    spec: Spec
    wiring: Wiring
    steps: dict[str, Step]
    """In the order in which they are taken."""
    disruptions: tuple[Disruption, ...]
    restarts_kai_operator: bool
    record: ClusterRecord
    """The cluster's record as the run will leave it."""
    stored_record: ClusterRecord | None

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

    def changes_release(self, component: str) -> bool:
        return component in self.steps and self.steps[component].runs_helm
