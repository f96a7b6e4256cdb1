"""Defines the Spec: what the inventory declares for one cluster, validated and with every default filled in."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from enum import StrEnum
from pathlib import Path

from aliquot.model.modes import Mode
from aliquot.model.queues import Queue
from aliquot.util.trees import Tree, has

GPU_OPERATOR = "gpu_operator"
GPU_FRACTIONING = "gpu_fractioning"
HAMI_ISOLATOR = "hami_isolator"
KAI_SCHEDULER = "kai_scheduler"
TENANCY = "tenancy"
GPU_POOLS = "gpu_pools"

COMPONENTS = (GPU_OPERATOR, GPU_FRACTIONING, HAMI_ISOLATOR, KAI_SCHEDULER)
"""The upstream components, in the order in which they are installed."""
ENFORCERS = (GPU_FRACTIONING, HAMI_ISOLATOR)
OWN_CHARTS = {TENANCY: "gpu-tenancy", GPU_POOLS: "gpu-pools"}
"""The components whose chart ships with aliquot. The release has the chart's name."""

IN_CLUSTER_CONTEXT = "in-cluster"
"""The context of the kubeconfig that aliquot writes for itself in a pod."""
SYSTEM_NAMESPACE = "aliquot-system"
"""This namespace holds the cluster's recorded name, the run lock and the releases of our own charts."""

ADMISSION_TAINT = "aliquot.dev/unproved"
"""The default key of the taint that keeps tenants off a node until its cap is proved."""

Layers = tuple[tuple[str, Tree], ...]
"""Helm values in the order in which they merge, each with the file or variable that holds it."""


@dataclass(frozen=True)
class Component:
    """One Helm release of the stack, as the inventory declares it."""

    name: str
    version: str | None
    """It is None if the pin set has no such component."""
    namespace: str
    release: str
    managed: bool
    """It is False if someone else installs the component and aliquot only verifies it."""
    values: Tree = field(repr=False)
    """The user's own Helm values: the files in order, then the inline ones."""
    layers: Layers = field(default=(), repr=False)

    def source_of(self, key: str) -> str:
        """Return the file or variable in which the user set a Helm value."""
        sources = [source for source, values in self.layers if has(values, key)]
        return sources[-1] if sources else f"aliquot_{self.name}_values"

    @property
    def place(self) -> str:
        """Return the release as namespace/name."""
        return f"{self.namespace}/{self.release}"


class PoolKind(StrEnum):
    """The way in which a pool's GPUs are given to pods."""

    EXCLUSIVE = "exclusive"
    FRACTIONAL = "fractional"
    TIME_SLICED = "time_sliced"


class QueueBinding(StrEnum):
    """What the API server does with a workload whose queue does not belong to its namespace."""

    OFF = "off"
    WARN = "warn"
    DENY = "deny"


class PoolPolicy(StrEnum):
    """What the API server does with a GPU pod that breaks the pools' rules."""

    OFF = "off"
    WARN = "warn"
    REFUSE = "refuse"


@dataclass(frozen=True)
class Karpenter:
    """The nodes that Karpenter may launch for a time-sliced pool."""

    gpu_counts: tuple[int, ...]
    gpu_count_label: str | None = None
    """If it is None, the platform's own label is used."""


@dataclass(frozen=True)
class Pool:
    """A set of GPU nodes that share their GPUs in the same way."""

    name: str
    kind: PoolKind
    selector: Mapping[str, str] = field(default_factory=dict)
    """Node labels. Empty means every GPU node that no other pool selects."""
    taints: tuple[Mapping[str, str], ...] = ()
    replicas: int | None = None
    autoscaled: bool = False
    own_profile: str | None = None
    """A device plugin profile that the user provides, in place of ours."""
    karpenter: Karpenter | None = None

    @property
    def tolerations(self) -> list[Tree]:
        return [
            {"key": taint["key"], "operator": "Exists", "effect": taint["effect"]} for taint in self.taints
        ]


@dataclass(frozen=True)
class Digests:
    """The digests of the charts and images that a locked pin set allows."""

    charts: Mapping[str, str]
    """The digest of each package, by the chart's name and version."""
    images: Mapping[str, str]


@dataclass(frozen=True)
class Spec:
    """Everything that the inventory declares for one cluster."""

    name: str
    context: str
    kubeconfig: Path | None
    cluster_uid: str | None
    pins: str
    mode: Mode
    platform: str
    node_image: str
    driver_version: str
    components: Mapping[str, Component]
    """Every upstream component, needed or not, and the releases of our own charts."""
    queues: tuple[Queue, ...]
    pools: tuple[Pool, ...]
    sm_sharing: bool
    registry: str | None
    registry_ca_file: Path | None
    pull_secrets: tuple[str, ...]
    probe_image: str
    helm: str
    timeout: int | None
    allow: Tree
    waive: Mapping[str, str]
    rehearsal: bool
    uninstall_queues: bool = False
    uninstall_crds: bool = False
    digests: Digests | None = None
    wave: int | None = None
    require_rehearsal: bool = False
    rehearsal_records: tuple[Path, ...] = ()
    accept_simulated_rehearsal: bool = False
    pool_policy: PoolPolicy = PoolPolicy.OFF
    pool_policy_exempt: tuple[str, ...] = ()
    block_nvidia_visible_devices: bool = False
    proof_max_age: timedelta = timedelta(days=7)
    required_coverage: float = 100
    """The percentage of running fractions that must be on proved nodes."""
    skip_checks: Mapping[str, str] = field(default_factory=dict)
    """The reason for each check id or pattern that the suite does not run."""
    node_admission: bool = False
    """Whether the stack and the probes tolerate the admission taint."""
    node_admission_taint: str = ADMISSION_TAINT
    """The key of the admission taint."""
    pinned_driver: str | None = None
    """The driver of the pin set or of `aliquot_driver_version`. A Helm value can make `driver_version` another."""
    queue_binding: QueueBinding = QueueBinding.OFF
    queue_binding_exempt: tuple[str, ...] = ()
    retired_queues: tuple[str, ...] = ()

    @property
    def stack(self) -> tuple[Component, ...]:
        """Return the components that the mode needs, in the order in which they are installed."""
        needed = (GPU_OPERATOR, self.mode.enforcer, KAI_SCHEDULER)
        return tuple(self.components[name] for name in needed if name)

    @property
    def assumed_node_image(self) -> str:
        """Return the node image to assume when no cluster is read."""
        return "standard" if self.node_image == "auto" else self.node_image

    @property
    def pull_secret_references(self) -> list[Tree]:
        return [{"name": name} for name in self.pull_secrets]

    @property
    def admission_tolerations(self) -> list[Tree]:
        """Return what the stack and the probes add to their tolerations. It is empty if admission is off."""
        toleration = {"key": self.node_admission_taint, "operator": "Exists", "effect": "NoSchedule"}
        return [toleration] if self.node_admission else []

    def needs(self, component: str) -> bool:
        """Return whether the mode needs this component."""
        return any(entry.name == component for entry in self.stack)
