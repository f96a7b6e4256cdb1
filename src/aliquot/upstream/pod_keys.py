"""These are the labels, annotations, variables and reasons that KAI and the enforcers use on GPU pods."""

import re

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/common/constants/constants.go
SCHEDULER_NAME = "kai-scheduler"
QUEUE_LABEL = "kai.scheduler/queue"
FRACTION_ANNOTATION, MEMORY_ANNOTATION = "gpu-fraction", "gpu-memory"
DEVICE_COUNT_ANNOTATION = "gpu-fraction-num-devices"
CONTAINER_NAME_ANNOTATION = "gpu-fraction-container-name"
POD_GROUP_ANNOTATION = "pod-group-name"
RECEIVED_TYPE_ANNOTATION = "received-resource-type"
CONFIG_MAP_ANNOTATION = "runai/shared-gpu-configmap"
VISIBLE_DEVICES = "NVIDIA_VISIBLE_DEVICES"
GROUP_LABEL = "runai-gpu-group"
"""KAI's name for one shared GPU, on its fraction pods and on the reservation pod that holds it."""
RESERVATION_NAMESPACE, SCALING_NAMESPACE = "kai-resource-reservation", "kai-scale-adjust"
"""Where KAI keeps GPU pods of its own, by default."""

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/binder/binding/resourcereservation/resource_reservation.go
RESERVATION_POD_PREFIX = "gpu-reservation-"
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/resourcereservation/patcher/pod_patcher.go
RESERVED_UUID = "run.ai/reserve_for_gpu_index"
"""The annotation in which a reservation pod reports its GPU. Despite the name, the value is a UUID."""
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/binder/plugins/gpusharing/gpu_sharing.go
CDI_KIND = "k8s.device-plugin.nvidia.com/gpu"

# Source: kubernetes/api@v0.34.3 core/v1/annotation_key_constants.go
LAST_APPLIED_ANNOTATION = "kubectl.kubernetes.io/last-applied-configuration"

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/apis/scheduling/v2alpha2/podgroup_types.go
NON_PREEMPTIBLE = "non-preemptible"
# Why a queue holds a pod back, as its PodGroup gives the reason.
OVER_LIMIT, OVER_QUOTA, NO_SUCH_QUEUE = "OverLimit", "NonPreemptibleOverQuota", "QueueDoesNotExist"
# The reason of a PodGroup that its queues let through, and that no node takes.
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/scheduler/api/podgroup_info/job_info.go
NO_NODE = "PodSchedulingErrors"

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/binder/controllers/bindrequest_controller.go
BOUND_CONDITION = "PodBound"

# From KAI v0.18, an annotation about one container is the prefix, the container's name, a dot and a suffix.
# Source: kai-scheduler/gpu-fractioning@5f83ba76 fractioning-manager/fractiond/internal/annotations/annotations.go
NV_FRACTIONS_PREFIX = "nvidia.com/container."
REQUEST_SUFFIX, LIMIT_SUFFIX = "gpu-memory.request", "gpu-memory.limit"
COMPUTE_MODE_SUFFIX, DEVICES_SUFFIX = "gpu-compute.mode", "gpus.devices"
CONTAINER_MEMORY_KEY = re.compile(
    rf"{re.escape(NV_FRACTIONS_PREFIX)}[a-z0-9-]+\.({re.escape(REQUEST_SUFFIX)}|{re.escape(LIMIT_SUFFIX)})"
)
# Source: kai-scheduler/api@804b7b91 utilities/resources/gpu_memory_portion_limit.go
# Unconfirmed: that file does not spell out the prefix, which was seen only in third parties' code.
KAI_CONTAINER_PREFIX, PORTION_LIMIT_SUFFIX = "kai.scheduler/container.", "gpu-memory.portion.limit"

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/binder/common/constants.go
HAMI_LIMIT = "CUDA_DEVICE_MEMORY_LIMIT"

# Source: Project-HAMi/KAI-resource-isolator@1609f2fc cmd/webhook/main.go
PRELOAD_FILE = "/etc/ld.so.preload"
ISOLATOR_INJECT_ANNOTATION = "kai-resource-isolator.io/inject"

# Source: kai-scheduler/KAI-Scheduler@3d6d6a54 pkg/admission/webhook/v1alpha2/nvfractions/mutation.go
FRACTION_LIMIT_ANNOTATION, MEMORY_LIMIT_ANNOTATION = (
    f"{FRACTION_ANNOTATION}.limit",
    f"{MEMORY_ANNOTATION}.limit",
)
LIMIT_SHORTHANDS = (FRACTION_LIMIT_ANNOTATION, MEMORY_LIMIT_ANNOTATION)
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/binder/common/constants.go
RECEIVED_NO_FRACTION = "Regular"
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/podgrouper/podgrouper/plugins/constants/constants.go
PROJECT_LABEL = "project"
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 docs/migrationguides/v0.6.0/values.yaml
OLD_QUEUE_LABEL = "runai/queue"

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 deployments/kai-scheduler/templates/priorityclasses/train.yaml
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 deployments/kai-scheduler/templates/priorityclasses/build-preemptible.yaml
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 deployments/kai-scheduler/templates/priorityclasses/build.yaml
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 deployments/kai-scheduler/templates/priorityclasses/inference.yaml
KAI_PRIORITIES = {"train": 50, "build-preemptible": 75, "build": 100, "inference": 125}
DEPLOYMENT_PRIORITY_CLASS, NON_PREEMPTIBLE_FROM = "inference", 100

# Source: kubernetes/api@v0.34.3 apps/v1/types.go
TEMPLATE_HASH_LABEL = "pod-template-hash"
# Source: kubernetes/apimachinery@v0.36.3 pkg/util/rand/rand.go
GENERATED_NAME_LETTERS = "bcdfghjklmnpqrstvwxz2456789"
# Source: kubernetes/kubernetes@v1.35.4 pkg/controller/deployment/util/deployment_util.go
REVISION_ANNOTATION = "deployment.kubernetes.io/revision"
# Source: kubernetes/kubectl@v0.35.4 pkg/cmd/util/podcmd/podcmd.go
DEFAULT_CONTAINER_ANNOTATION = "kubectl.kubernetes.io/default-container"
# Source: containerd/containerd@v2.1.4 vendor/tags.cncf.io/container-device-interface/pkg/cdi/annotations.go
CDI_ANNOTATION_DOMAIN = "cdi.k8s.io"
# Source: NVIDIA/nvidia-container-toolkit@v1.20.0 cmd/nvidia-ctk-installer/container/runtime/runtime.go
DEFAULT_RUNTIME_VARIABLE = re.compile(r"\w+_SET_AS_DEFAULT")

# Source: NVIDIA/nvidia-container-toolkit@v1.20.0 cmd/nvidia-ctk-installer/toolkit/toolkit.go
TOOLKIT_ACCEPTS_VARIABLE = "ACCEPT_NVIDIA_VISIBLE_DEVICES_ENVVAR_WHEN_UNPRIVILEGED"

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/podgrouper/podgrouper/plugins/constants/constants.go
PREEMPTIBILITY_LABEL = "kai.scheduler/preemptibility"
DELAY_ANNOTATION = "kai.scheduler/preemption-delay"
MIN_MEMBER_ANNOTATION = "kai.scheduler/batch-min-member"

# Source: kai-scheduler/gpu-fractioning@5f83ba76 fractioning-manager/fractiond/internal/annotations/annotations.go
TIME_SLICING, SM_SHARING = "time-slicing", "sm-sharing"

# Source: kubernetes/kubernetes@v1.29.0 pkg/kubelet/kuberuntime/kuberuntime_container.go
# Source: kubernetes/kubernetes@v1.29.0 pkg/kubelet/container/sync_result.go
# Source: containerd/containerd@v2.1.4 internal/cri/server/helpers.go
CANNOT_CREATE_REASONS = ("CreateContainerError", "RunContainerError", "StartError", "ContainerCannotRun")
# Source: kubernetes/kubernetes@v1.29.0 pkg/kubelet/images/types.go
CANNOT_PULL_REASONS = ("ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")

# Source: NVIDIA/nvidia-container-toolkit@v1.20.0 internal/config/image/envvars.go
DRIVER_CAPABILITIES = "NVIDIA_DRIVER_CAPABILITIES"
# Unconfirmed: CUDA's manual has this variable. It is set, and nothing is matched on it.
CACHE_DISABLE = "CUDA_CACHE_DISABLE"

# Source: kai-scheduler/gpu-fractioning@23ad945b fractioning-manager/fractiond/internal/injection/injection.go
INJECTED_REQUEST, INJECTED_LIMIT = "NVIDIA_GPU_MEMORY_REQUEST", "NVIDIA_GPU_MEMORY_LIMIT"
"""fractiond gives a fraction's container these variables."""

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/common/constants/constants.go
MPS_ANNOTATION = "mps"

# Source: kai-scheduler/KAI-Scheduler@v0.16.8 pkg/scheduler/cache/cache.go
SELECTED_NODE_LABEL = "selected-node"
"""The label of a BindRequest that names its node."""

KEEP_NODE_ANNOTATIONS = {
    # Source: kubernetes-sigs/karpenter@v1.14.1 pkg/apis/v1/labels.go
    "karpenter.sh/do-not-disrupt": "true",
    # Source: kubernetes/autoscaler@cluster-autoscaler-1.34.0 cluster-autoscaler/FAQ.md
    "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
}
"""With these annotations on a pod, an autoscaler does not remove its node to save cost."""

# A scheduling shard sees only the PodGroups, queues and nodes that have its value of this label.
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/common/constants/constants.go
SHARD_LABEL = "kai.scheduler/node-pool"
SKIP_GROUPER_ANNOTATION = "kai.scheduler/skip-podgrouper"

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/podgrouper/podgrouper/plugins/constants/constants.go
TOPOLOGY_ANNOTATIONS = {
    "topology": "kai.scheduler/topology",
    "requiredTopologyLevel": "kai.scheduler/topology-required-placement",
    "preferredTopologyLevel": "kai.scheduler/topology-preferred-placement",
}
"""The annotations of a workload, by the field of its PodGroup's `topologyConstraint` that each becomes."""

# Source: kubernetes/kubernetes@v1.35.4 pkg/quota/v1/evaluator/core/registry.go
CONFIG_MAP_QUOTAS = ("configmaps", "count/configmaps")
