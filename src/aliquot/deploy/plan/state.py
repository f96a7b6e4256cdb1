"""The planner's inputs: what the inventory asks for, and what the cluster had when it was read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from aliquot.cluster import pods
from aliquot.cluster.queue_use import QueueUse
from aliquot.cluster.record import ClusterRecord
from aliquot.deploy.plan import prerequisites
from aliquot.deploy.plan.model import ROLES, Drift
from aliquot.helm.releases import Release
from aliquot.model.modes import Mode
from aliquot.model.spec import Spec
from aliquot.util.trees import Tree
from aliquot.values.compose import values_for
from aliquot.values.wiring import Wiring


@dataclass(frozen=True)
class DesiredComponent:
    """The Helm values of one component, and the objects that must exist before its release."""

    values: Tree = field(repr=False)
    prerequisites: tuple[Tree, ...]


@dataclass(frozen=True)
class DesiredState:
    """What the cluster should have, and the roles that this run has to get there."""

    spec: Spec
    wiring: Wiring
    roles: tuple[str, ...] = ROLES
    _components: dict[str, DesiredComponent] = field(default_factory=dict, init=False, compare=False)

    def component(self, name: str) -> DesiredComponent:
        """Return what the cluster should have of a component. It is worked out when first asked for."""
        if name not in self._components:
            values = values_for(name, self.spec, self.wiring)
            wanted = prerequisites.of(self.spec.components[name], self.spec, values)
            self._components[name] = DesiredComponent(values, tuple(wanted))
        return self._components[name]


@dataclass(frozen=True)
class ComponentState:
    """What a cluster has of one component that aliquot manages."""

    release: Release | None = None
    running_version: str | None = None
    drift: tuple[Drift, ...] = ()
    prerequisites: Sequence[Tree] = ()
    """Those of its prerequisites that exist, as they are on the cluster."""


@dataclass(frozen=True)
class ClusterState:
    """What a cluster has, apart from its tenants. The defaults describe an empty cluster."""

    record: ClusterRecord | None = None
    """The cluster's record, without any claim to a release that someone else installed."""
    components: Mapping[str, ComponentState] = field(default_factory=dict)
    mode: Mode | None = None
    nodes: Sequence[Tree] = ()
    namespaces: Sequence[Tree] = ()
    queues: Mapping[str, Tree] = field(default_factory=dict)
    cluster_policy: Tree | None = None
    has_fractioning_crd: bool = False
    has_fractioning_config: bool = False
    has_outdated_kai_operator: bool = False
    fractioning_tolerations: Sequence[Tree] = ()
    """The tolerations of the fractioning daemons. They are read only with node admission on."""


@dataclass(frozen=True)
class Tenants:
    """The pods that a plan could disrupt. They cost much to list, so they are read only if it could."""

    gpu_pods: Sequence[Tree] = ()
    queue_uses: Sequence[QueueUse] = ()
    """The queues of KAI's unfinished pods and, if the plan takes a queue away from anyone, of its workloads."""
    dra_pods: Sequence[Tree] = ()
    """The pods that hold a GPU through a DRA claim, if the GPU Operator would evict them."""

    @property
    def fraction_pods(self) -> list[Tree]:
        return list(filter(pods.is_fraction, self.gpu_pods))
