"""GPU nodes: which they are, which pool each is in, and which cannot be judged now."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from aliquot.model.spec import Pool
from aliquot.upstream.node_labels import (
    DEPLOY_DRIVER_LABEL,
    DEPLOY_OPERANDS_LABEL,
    GPU_RESOURCE,
    MEMORY_LABEL,
    NVIDIA_IN_CLOUD_LABELS,
    NVIDIA_PREFIX,
    TRUE_ON_GPU_NODES,
    UPGRADE_DONE,
    UPGRADE_STATE_LABEL,
)
from aliquot.util import objects, quantity
from aliquot.util.trees import Tree, dig
from aliquot.values.time_slicing import REPLICAS_LABEL, cards_of


@dataclass
class PoolNodes:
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
    return any(key.startswith(NVIDIA_PREFIX) and amount != "0" for key, amount in offered.items())


def card_mib(node: Tree) -> int | None:
    """The memory of each GPU, from which KAI works out a share. Like KAI, reads a huge number as bytes."""
    label = objects.labels(node).get(MEMORY_LABEL, "")
    if not label.isdecimal():
        return None
    return int(label) if int(label) < 2**20 else int(label) // 2**20


def is_gpu_node(node: Tree) -> bool:
    labels = objects.labels(node)
    return (
        any(labels.get(key) == "true" for key in TRUE_ON_GPU_NODES)
        or any("nvidia" in labels.get(key, "") for key in NVIDIA_IN_CLOUD_LABELS)
        or allocatable_gpus(node) > 0
    )


def has_host_driver(node: Tree) -> bool:
    # Source: NVIDIA/k8s-driver-manager@v0.12.0 cmd/driver-manager/main.go
    return objects.labels(node).get(DEPLOY_DRIVER_LABEL) == "pre-installed"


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
    if labels.get(DEPLOY_OPERANDS_LABEL) == "false":
        return "opted out of the GPU Operator"
    # A node that the GPU Operator cordoned for a driver upgrade is part of the work, not outside it.
    is_upgrading = labels.get(UPGRADE_STATE_LABEL, UPGRADE_DONE) != UPGRADE_DONE
    return "cordoned" if dig(node, "spec.unschedulable") and not is_upgrading else None


def pool_of(node: Tree, pools: Sequence[Pool]) -> Pool | None:
    chosen = next((pool for pool in pools if pool.selector and objects.matches(node, pool.selector)), None)
    return chosen or next((pool for pool in pools if not pool.selector and is_gpu_node(node)), None)


def by_pool(pools: Sequence[Pool], nodes: Iterable[Tree]) -> list[PoolNodes]:
    members = {pool.name: PoolNodes(pool) for pool in pools}
    for node in nodes:
        if pool := pool_of(node, pools):
            if reason := why_left_out(node):
                members[pool.name].left_out[objects.name(node)] = reason
            else:
                members[pool.name].live.append(node)
    return list(members.values())


def replicas_on(node: Tree) -> int:
    """The slices of each GPU now. A plugin that is down offers none, and its label then tells."""
    if (cards := cards_of(node)) and (offered := allocatable_gpus(node)):
        return max(1, -(-offered // cards))
    label = objects.labels(node).get(REPLICAS_LABEL, "")
    return max(1, int(label)) if label.isdecimal() else 1
