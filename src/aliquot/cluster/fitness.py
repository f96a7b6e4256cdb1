"""Why a node cannot take fractions, as far as its Node object shows."""

from aliquot.cluster import nodes
from aliquot.upstream.node_labels import (
    COUNT_LABEL,
    DRIVER_LABEL,
    MIG_PREFIX,
    PRODUCT_LABEL,
    SHARING_STRATEGY_LABEL,
)
from aliquot.upstream.thresholds import CONTAINERD_NRI, DRIVER_NV_FRACTIONS
from aliquot.util import objects, versions
from aliquot.util.trees import Tree, dig


def containerd_version(node: Tree) -> str | None:
    runtime, _, version = dig(node, "status.nodeInfo.containerRuntimeVersion", "").partition("://")
    return str(version) if runtime == "containerd" else None


def nri_fault(node: Tree) -> str | None:
    runtime = dig(node, "status.nodeInfo.containerRuntimeVersion", "")
    if runtime.startswith("docker") or versions.below(containerd_version(node), CONTAINERD_NRI):
        return f"NvFractions needs NRI, from containerd {CONTAINERD_NRI} or CRI-O, found {runtime}"
    return None


def driver_fault(node: Tree) -> str | None:
    driver = objects.labels(node).get(DRIVER_LABEL)
    is_old = versions.below(driver, DRIVER_NV_FRACTIONS)
    branch = DRIVER_NV_FRACTIONS.partition(".")[0]
    return f"NvFractions needs driver {branch} or later, found {driver}" if is_old else None


def overbooking_fault(node: Tree) -> str | None:
    """KAI takes each slice or MIG device for a whole card."""
    # Source: NVIDIA/gpu-operator@v26.7.0 controllers/state_manager.go
    # Source: NVIDIA/k8s-device-plugin@v0.20.0 internal/lm/mig-strategy.go internal/lm/resource.go
    labels = objects.labels(node)
    if (
        labels.get("nvidia.com/mig.config", "all-disabled") != "all-disabled"
        or "-MIG-" in labels.get(PRODUCT_LABEL, "")
        or any(
            key.startswith(MIG_PREFIX) and amount != "0"
            for key, amount in dig(node, "status.allocatable", {}).items()
        )
    ):
        return "its GPUs are split by MIG, which does not mix with fractions"
    cards = labels.get(COUNT_LABEL, "")
    is_sliced = labels.get(SHARING_STRATEGY_LABEL, "none") != "none"
    if is_sliced or (cards.isdigit() and nodes.allocatable_gpus(node) > int(cards)):
        return "the device plugin already shares its GPUs, so fractions would overbook them"
    return None
