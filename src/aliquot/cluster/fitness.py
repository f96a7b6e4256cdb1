"""Finds why a node cannot take fractions, as far as its Node object shows."""

from aliquot.cluster import nodes
from aliquot.upstream import node_labels
from aliquot.upstream.thresholds import CONTAINERD_NRI, DRIVER_NV_FRACTIONS
from aliquot.util import objects, versions
from aliquot.util.trees import Tree, dig


def containerd_version(node: Tree) -> str | None:
    """Return the node's version of containerd, or None if it has another runtime."""
    runtime, _, version = dig(node, "status.nodeInfo.containerRuntimeVersion", "").partition("://")
    return str(version) if runtime == "containerd" else None


def nri_fault(node: Tree) -> str | None:
    """Return why the node's runtime cannot have NRI, or None if it can."""
    runtime = dig(node, "status.nodeInfo.containerRuntimeVersion", "")
    if runtime.startswith("docker") or versions.below(containerd_version(node), CONTAINERD_NRI):
        return f"NvFractions needs NRI, from containerd {CONTAINERD_NRI} or CRI-O, found {runtime}"
    return None


def driver_fault(node: Tree) -> str | None:
    """Return why the node's driver is too old for NvFractions, or None if it is not known to be."""
    driver = objects.labels(node).get(node_labels.DRIVER_LABEL)
    is_old = versions.below(driver, DRIVER_NV_FRACTIONS)
    branch = DRIVER_NV_FRACTIONS.partition(".")[0]
    return f"NvFractions needs driver {branch} or later, found {driver}" if is_old else None


def has_mig(node: Tree) -> bool:
    """Return whether the node's labels or resources show that MIG splits its GPUs."""
    labels = objects.labels(node)
    return (
        labels.get(node_labels.MIG_CONFIG_LABEL, node_labels.MIG_DISABLED) != node_labels.MIG_DISABLED
        or node_labels.MIG_PRODUCT_MARK in labels.get(node_labels.PRODUCT_LABEL, "")
        or any(
            key.startswith(node_labels.MIG_PREFIX) and amount != "0"
            for key, amount in dig(node, "status.allocatable", {}).items()
        )
    )


def overbooking_fault(node: Tree) -> str | None:
    """Return how the node already divides its GPUs, if it does. KAI would count each part as a whole card."""
    labels = objects.labels(node)
    if has_mig(node):
        return "its GPUs are split by MIG, which does not mix with fractions"
    cards = labels.get(node_labels.COUNT_LABEL, "")
    is_sliced = labels.get(node_labels.SHARING_STRATEGY_LABEL, "none") != "none"
    if is_sliced or (cards.isdecimal() and nodes.allocatable_gpus(node) > int(cards)):
        return "the device plugin already shares its GPUs, so fractions would overbook them"
    return None
