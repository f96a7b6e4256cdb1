"""GPU nodes: which they are, which pool each is in, and which cannot be judged now."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from aliquot import karpenter, objects, quantity
from aliquot.spec import Pool
from aliquot.trees import Tree, dig

GPU_RESOURCE = "nvidia.com/gpu"
PRESENT_LABEL = "nvidia.com/gpu.present"
MEMORY_LABEL = "nvidia.com/gpu.memory"
COUNT_LABEL = "nvidia.com/gpu.count"
DRIVER_LABEL = "nvidia.com/cuda.driver-version.full"
UPGRADE_STATE_LABEL = "nvidia.com/gpu-driver-upgrade-state"
UPGRADE_SKIP_LABEL = "nvidia.com/gpu-driver-upgrade.skip"
NFD_PREFIX = "feature.node.kubernetes.io/"
FRACTIONING_READY = "gpu-fractioning.nvidia.com/Ready"
"""A condition."""

_TRUE_ON_GPU_NODES = (
    PRESENT_LABEL,
    f"{NFD_PREFIX}pci-10de.present",
    f"{NFD_PREFIX}pci-0302_10de.present",
    f"{NFD_PREFIX}pci-0300_10de.present",
)
_NVIDIA_IN_CLOUD_LABELS = (
    "cloud.google.com/gke-accelerator",
    "k8s.amazonaws.com/accelerator",
    karpenter.AWS_GPU_MANUFACTURER_LABEL,
    "kubernetes.azure.com/accelerator",
)
"""Clouds set these before any NVIDIA software runs."""


@dataclass
class Members:
    """The nodes of one pool."""

    pool: Pool
    live: list[Tree] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    """Why, by node name."""


def allocatable_gpus(node: Tree) -> int:
    return int(quantity.parse(dig(node, "status.allocatable", {}).get(GPU_RESOURCE, 0)))


def offers_devices(node: Tree) -> bool:
    """Whole GPUs, slices or MIG devices."""
    offered = dig(node, "status.allocatable", {})
    return any(key.startswith("nvidia.com/") and amount != "0" for key, amount in offered.items())


def card_mib(node: Tree) -> int | None:
    """The memory of each GPU, from which KAI works out a share. Like KAI, reads a huge number as bytes."""
    label = objects.labels(node).get(MEMORY_LABEL, "")
    if not label.isdecimal():
        return None
    return int(label) if int(label) < 2**20 else int(label) // 2**20


def is_gpu_node(node: Tree) -> bool:
    labels = objects.labels(node)
    return (
        any(labels.get(key) == "true" for key in _TRUE_ON_GPU_NODES)
        or any("nvidia" in labels.get(key, "") for key in _NVIDIA_IN_CLOUD_LABELS)
        or allocatable_gpus(node) > 0
    )


def has_host_driver(node: Tree) -> bool:
    return objects.labels(node).get("nvidia.com/gpu.deploy.driver") == "pre-installed"


def has_operator_driver(node: Tree) -> bool:
    """Whether the GPU Operator runs this node's driver, or is about to."""
    return is_gpu_node(node) and not has_host_driver(node)


def why_left_out(node: Tree) -> str | None:
    """Why nothing can be expected of this node now, if that is so."""
    labels = objects.labels(node)
    if objects.is_deleting(node):
        return "being deleted"
    if not objects.holds(node, "Ready"):
        return "NotReady"
    if labels.get("nvidia.com/gpu.deploy.operands") == "false":
        return "opted out of the GPU Operator"
    # A node that the GPU Operator cordoned for a driver upgrade is part of the work, not outside it.
    is_upgrading = labels.get(UPGRADE_STATE_LABEL, "upgrade-done") != "upgrade-done"
    return "cordoned" if dig(node, "spec.unschedulable") and not is_upgrading else None


def pool_of(node: Tree, pools: Sequence[Pool]) -> Pool | None:
    chosen = next((pool for pool in pools if pool.selector and objects.matches(node, pool.selector)), None)
    return chosen or next((pool for pool in pools if not pool.selector and is_gpu_node(node)), None)


def by_pool(pools: Sequence[Pool], nodes: Iterable[Tree]) -> list[Members]:
    members = {pool.name: Members(pool) for pool in pools}
    for node in nodes:
        if pool := pool_of(node, pools):
            if reason := why_left_out(node):
                members[pool.name].left_out[objects.name(node)] = reason
            else:
                members[pool.name].live.append(node)
    return list(members.values())
