"""Finds the GPU nodes, the pool of each, and those that cannot be checked now."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from aliquot.model.spec import Pool
from aliquot.upstream import node_labels
from aliquot.util import objects, quantity
from aliquot.util.trees import Tree, dig
from aliquot.values.time_slicing import cards_of


@dataclass
class PoolNodes:
    """The nodes of one pool."""

    pool: Pool
    live: list[Tree] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    """The reason why each other node is left out, by its name."""


def allocatable_gpus(node: Tree) -> int:
    """Return the number of nvidia.com/gpu that the node offers."""
    return int(quantity.parse(dig(node, "status.allocatable", {}).get(node_labels.GPU_RESOURCE, 0)))


def offers_devices(node: Tree) -> bool:
    """Return whether the node offers whole GPUs, slices or MIG devices."""
    offered = dig(node, "status.allocatable", {})
    return any(key.startswith(node_labels.NVIDIA_PREFIX) and amount != "0" for key, amount in offered.items())


def card_mib(node: Tree) -> int | None:
    """Return the memory of each GPU by the node's label. Like KAI, this reads a huge number as bytes."""
    label = objects.labels(node).get(node_labels.MEMORY_LABEL, "")
    if not label.isdecimal():
        return None
    return int(label) if int(label) < 2**20 else int(label) // 2**20


def is_gpu_node(node: Tree) -> bool:
    """Return whether NFD, the GPU Operator, a cloud's label or the device plugin shows an NVIDIA GPU."""
    labels = objects.labels(node)
    return (
        any(labels.get(key) == "true" for key in node_labels.TRUE_ON_GPU_NODES)
        or any("nvidia" in labels.get(key, "") for key in node_labels.NVIDIA_IN_CLOUD_LABELS)
        or allocatable_gpus(node) > 0
    )


def has_host_driver(node: Tree) -> bool:
    """Return whether the GPU Operator found a driver that the node's image brings."""
    return objects.labels(node).get(node_labels.DEPLOY_DRIVER_LABEL) == node_labels.HOST_DRIVER


def has_operator_driver(node: Tree) -> bool:
    """Return whether the GPU Operator runs this node's driver, or is about to."""
    return is_gpu_node(node) and not has_host_driver(node)


def why_left_out(node: Tree) -> str | None:
    """Return why the gates and the suite leave this node out for now, or None if they check it."""
    labels = objects.labels(node)
    if objects.is_deleting(node):
        return "being deleted"
    if not objects.holds(node, "Ready"):
        return "NotReady"
    if labels.get(node_labels.DEPLOY_OPERANDS_LABEL) == "false":
        return "opted out of the GPU Operator"
    # A node that the GPU Operator cordoned for a driver upgrade is part of the work, not outside it.
    is_upgrading = (
        labels.get(node_labels.UPGRADE_STATE_LABEL, node_labels.UPGRADE_DONE) != node_labels.UPGRADE_DONE
    )
    return "cordoned" if dig(node, "spec.unschedulable") and not is_upgrading else None


def pool_of(node: Tree, pools: Sequence[Pool]) -> Pool | None:
    """Return the first pool that selects the node, or else, for a GPU node, the pool with no selector."""
    chosen = next((pool for pool in pools if pool.selector and objects.matches(node, pool.selector)), None)
    return chosen or next((pool for pool in pools if not pool.selector and is_gpu_node(node)), None)


def by_pool(pools: Sequence[Pool], nodes: Iterable[Tree]) -> list[PoolNodes]:
    """Return the nodes of each pool, in the pools' order."""
    members = {pool.name: PoolNodes(pool) for pool in pools}
    for node in nodes:
        if pool := pool_of(node, pools):
            if reason := why_left_out(node):
                members[pool.name].left_out[objects.name(node)] = reason
            else:
                members[pool.name].live.append(node)
    return list(members.values())


def replicas_on(node: Tree) -> int:
    """Return the node's current slices of each GPU, by its label if the device plugin is down."""
    if (cards := cards_of(node)) and (offered := allocatable_gpus(node)):
        return max(1, -(-offered // cards))
    label = objects.labels(node).get(node_labels.REPLICAS_LABEL, "")
    return max(1, int(label)) if label.isdecimal() else 1
