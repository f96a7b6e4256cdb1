"""GPU nodes: which they are, which pool each is in, and which cannot be judged now."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from aliquot import karpenter, objects, quantity
from aliquot.spec import Pool
from aliquot.trees import Tree, dig

# The device plugin's resources. The name of a MIG device's goes on with its profile.
# Source: NVIDIA/k8s-device-plugin@v0.20.0 api/config/v1/consts.go internal/lm/mig-strategy.go
NVIDIA_PREFIX = "nvidia.com/"
GPU_RESOURCE = "nvidia.com/gpu"
MIG_PREFIX = "nvidia.com/mig-"

# The labels of GPU Feature Discovery.
# Source: NVIDIA/k8s-device-plugin@v0.20.0 internal/lm/resource.go internal/lm/mig-strategy.go internal/lm/nvml.go
MEMORY_LABEL = "nvidia.com/gpu.memory"
COUNT_LABEL = "nvidia.com/gpu.count"
PRODUCT_LABEL = "nvidia.com/gpu.product"
SHARING_STRATEGY_LABEL = "nvidia.com/gpu.sharing-strategy"
DRIVER_LABEL = "nvidia.com/cuda.driver-version.full"

# The labels that the GPU Operator writes, and those of NFD that it reads.
# Source: NVIDIA/gpu-operator@v26.7.0 controllers/state_manager.go
PRESENT_LABEL = "nvidia.com/gpu.present"
DEPLOY_PREFIX = "nvidia.com/gpu.deploy."
DEPLOY_DRIVER_LABEL, DEPLOY_OPERANDS_LABEL = f"{DEPLOY_PREFIX}driver", f"{DEPLOY_PREFIX}operands"
NFD_PREFIX = "feature.node.kubernetes.io/"
OS_LABELS = (f"{NFD_PREFIX}system-os_release.ID", f"{NFD_PREFIX}system-os_release.VERSION_ID")
KERNEL_LABEL = f"{NFD_PREFIX}kernel-version.full"
_TRUE_ON_GPU_NODES = (
    PRESENT_LABEL,
    f"{NFD_PREFIX}pci-10de.present",
    f"{NFD_PREFIX}pci-0302_10de.present",
    f"{NFD_PREFIX}pci-0300_10de.present",
)

# Source: NVIDIA/gpu-operator@v26.7.0 vendor/github.com/NVIDIA/k8s-operator-libs/pkg/upgrade/consts.go
# Source: NVIDIA/gpu-operator@v26.7.0 cmd/gpu-operator/main.go
UPGRADE_STATE_LABEL = "nvidia.com/gpu-driver-upgrade-state"
UPGRADE_SKIP_LABEL = "nvidia.com/gpu-driver-upgrade.skip"
UPGRADE_DONE, UPGRADE_REQUIRED, UPGRADE_FAILED = "upgrade-done", "upgrade-required", "upgrade-failed"

# Source: kai-scheduler/gpu-fractioning@c449effe operator/internal/common/daemonmgr/status.go
FRACTIONING_READY = "gpu-fractioning.nvidia.com/Ready"
"""A condition."""

# Source: kubernetes/api@v0.34.3 core/v1/well_known_labels.go core/v1/well_known_taints.go
HOSTNAME_LABEL = "kubernetes.io/hostname"
STATE_TAINT_PREFIX = "node.kubernetes.io/"
"""Kubernetes sets these taints on a node that is cordoned, NotReady or under pressure."""

# Source: kubernetes/autoscaler@cluster-autoscaler-1.34.0 cluster-autoscaler/cloudprovider/gce/gce_cloud_provider.go
# Source: kubernetes/autoscaler@cluster-autoscaler-1.34.0 cluster-autoscaler/cloudprovider/aws/aws_cloud_provider.go
# Source: kubernetes/autoscaler@cluster-autoscaler-1.34.0 cluster-autoscaler/cloudprovider/azure/azure_cloud_provider.go
# Source: kubernetes/autoscaler@cluster-autoscaler-1.34.0 cluster-autoscaler/cloudprovider/azure/azure_template.go
# Source: aws/karpenter-provider-aws@1d927085 pkg/apis/v1/labels.go pkg/apis/apis.go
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
        any(labels.get(key) == "true" for key in _TRUE_ON_GPU_NODES)
        or any("nvidia" in labels.get(key, "") for key in _NVIDIA_IN_CLOUD_LABELS)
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


def by_pool(pools: Sequence[Pool], nodes: Iterable[Tree]) -> list[Members]:
    members = {pool.name: Members(pool) for pool in pools}
    for node in nodes:
        if pool := pool_of(node, pools):
            if reason := why_left_out(node):
                members[pool.name].left_out[objects.name(node)] = reason
            else:
                members[pool.name].live.append(node)
    return list(members.values())
