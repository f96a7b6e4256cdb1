"""The labels, taints and resource names that other programs put on nodes."""

from aliquot.upstream import karpenter

# The device plugin's resources. The name of a MIG device's goes on with its profile.
# Source: NVIDIA/k8s-device-plugin@v0.20.0 api/config/v1/consts.go internal/lm/mig-strategy.go
NVIDIA_PREFIX = "nvidia.com/"
GPU_RESOURCE = "nvidia.com/gpu"
MIG_PREFIX = "nvidia.com/mig-"
SHARED_SUFFIX = ".shared"
"""A profile with `renameByDefault` adds this to the name of a resource that it slices."""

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
TRUE_ON_GPU_NODES = (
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
"""This is the type of a node condition, and not a label."""

# Source: kubernetes/api@v0.34.3 core/v1/well_known_labels.go core/v1/well_known_taints.go
HOSTNAME_LABEL = "kubernetes.io/hostname"
STATE_TAINT_PREFIX = "node.kubernetes.io/"
"""Kubernetes sets these taints on a node that is cordoned, NotReady or under pressure."""

# Source: kubernetes/autoscaler@cluster-autoscaler-1.34.0 cluster-autoscaler/cloudprovider/gce/gce_cloud_provider.go
# Source: kubernetes/autoscaler@cluster-autoscaler-1.34.0 cluster-autoscaler/cloudprovider/aws/aws_cloud_provider.go
# Source: kubernetes/autoscaler@cluster-autoscaler-1.34.0 cluster-autoscaler/cloudprovider/azure/azure_cloud_provider.go
# Source: kubernetes/autoscaler@cluster-autoscaler-1.34.0 cluster-autoscaler/cloudprovider/azure/azure_template.go
# Source: aws/karpenter-provider-aws@1d927085 pkg/apis/v1/labels.go pkg/apis/apis.go
NVIDIA_IN_CLOUD_LABELS = (
    "cloud.google.com/gke-accelerator",
    "k8s.amazonaws.com/accelerator",
    karpenter.AWS_GPU_MANUFACTURER_LABEL,
    "kubernetes.azure.com/accelerator",
)
"""Clouds set these before any NVIDIA software runs."""

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/common/constants/constants.go
MIG_ENABLED_LABEL, MIG_STRATEGY_LABEL = "node-role.kubernetes.io/mig-enabled", "nvidia.com/mig.strategy"

# Source: NVIDIA/k8s-device-plugin@v0.20.0 cmd/config-manager/main.go docs/gpu-feature-discovery/README.md
PROFILE_LABEL = "nvidia.com/device-plugin.config"
REPLICAS_LABEL = "nvidia.com/gpu.replicas"
CHANGING_LABELS = (PROFILE_LABEL, REPLICAS_LABEL, SHARING_STRATEGY_LABEL, PRODUCT_LABEL)
"""Time-slicing changes these labels. The product gains the suffix -SHARED."""

# Source: NVIDIA/gpu-operator@v26.7.0 controllers/state_manager.go
# Source: NVIDIA/k8s-device-plugin@v0.20.0 internal/lm/mig-strategy.go internal/lm/resource.go
MIG_CONFIG_LABEL, MIG_DISABLED, MIG_PRODUCT_MARK = "nvidia.com/mig.config", "all-disabled", "-MIG-"

# Source: NVIDIA/k8s-driver-manager@v0.12.0 cmd/driver-manager/main.go
HOST_DRIVER = "pre-installed"
"""DEPLOY_DRIVER_LABEL has this value on a node whose image brings its own driver."""

# Source: NVIDIA/gpu-operator@v26.7.0 vendor/github.com/NVIDIA/k8s-operator-libs/pkg/upgrade/consts.go
# Source: NVIDIA/gpu-operator@v26.7.0 cmd/gpu-operator/main.go
WAS_CORDONED_ANNOTATION = "nvidia.com/gpu-driver-upgrade.node-initial-state.unschedulable"

# Source: kubernetes/autoscaler@cluster-autoscaler-1.34.0 cluster-autoscaler/utils/taints/taints.go
SCALE_DOWN_TAINTS = ("ToBeDeleted", "DeletionCandidate")
"""Cluster Autoscaler's taints on a node that it is removing, or may remove, start with these."""

# Source: kubernetes/autoscaler@cluster-autoscaler-1.34.0 cluster-autoscaler/utils/taints/taints.go
STARTUP_TAINT_PREFIXES = (
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
)
"""Cluster Autoscaler grows a node group as if it lacked the taints whose keys start with these."""
# Source: kubernetes/autoscaler@cluster-autoscaler-1.34.0 cluster-autoscaler/config/flags/flags.go
STARTUP_TAINT_FLAGS = ("--startup-taint", "--ignore-taint")
"""It does the same for a key that one of these flags names. The second of each pair is deprecated."""

TRANSIENT_TAINT_PREFIXES = (
    STATE_TAINT_PREFIX,
    # Source: kubernetes/cloud-provider@v0.34.3 api/well_known_taints.go
    "node.cloudprovider.kubernetes.io/",
    karpenter.PREFIX,
    # Source: kubernetes/autoscaler@cluster-autoscaler-1.34.0 cluster-autoscaler/utils/taints/taints.go
    "ToBeDeletedByClusterAutoscaler",
    # Source: aws/karpenter-provider-aws@1d927085 website/content/en/docs/concepts/nodepools.md
    "node.cilium.io/",
)
"""Controllers set these taints while a node starts, fails or is removed."""

SIMULATOR_KEYS = {
    "aliquot.dev/simulated",
    # Source: kubernetes-sigs/kwok@v0.8.0 charts/kwok/conf/kwok.yaml
    "kwok.x-k8s.io/node",
    # Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/operator/operands/binder/resources.go hack/e2e-kind-config-1-32.yaml
    "run.ai/fake.gpu",
    "run.ai/simulated-gpu-node-pool",
}
"""The labels and annotations that mark a simulated node."""

NODE_GROUP_LABELS = (
    # Source: kubernetes/autoscaler@cluster-autoscaler-1.36.1 cluster-autoscaler/cloudprovider/aws/aws_wrapper.go
    "eks.amazonaws.com/nodegroup",
    # Source: kubernetes/autoscaler@cluster-autoscaler-1.36.1 cluster-autoscaler/cloudprovider/azure/azure_template.go
    "kubernetes.azure.com/agentpool",
    # Unconfirmed: GKE's label was seen only in third parties' code. The survey merely groups nodes by it.
    "cloud.google.com/gke-nodepool",
)
"""Each cloud names a node's group in one of these labels."""
