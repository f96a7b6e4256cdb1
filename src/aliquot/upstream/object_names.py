"""The names of upstream's objects, and of the labels and annotations on them.

The labels of nodes are in `node_labels`, and the labels and annotations of GPU pods in `pod_keys`.
"""

from aliquot.upstream.pod_keys import SCHEDULER_NAME

# Source: kubernetes/api@v0.34.3 core/v1/types.go
DEFAULT_SCHEDULER = "default-scheduler"

# Source: kubernetes/pod-security-admission@v0.34.3 api/constants.go
POD_SECURITY_LABEL = "pod-security.kubernetes.io/enforce"

# Source: helm/helm@v4.2.0 pkg/action/validate.go
MANAGED_BY_LABEL = "app.kubernetes.io/managed-by"
RELEASE_NAME_ANNOTATION = "meta.helm.sh/release-name"
RELEASE_NAMESPACE_ANNOTATION = "meta.helm.sh/release-namespace"

# Source: NVIDIA/gpu-operator@v26.7.0 deployments/gpu-operator/templates/_helpers.tpl
NAME_LABEL = "app.kubernetes.io/name"
INSTANCE_LABEL = "app.kubernetes.io/instance"
VERSION_LABEL = "app.kubernetes.io/version"

# Source: NVIDIA/gpu-operator@v26.7.0 deployments/gpu-operator/templates/operator.yaml
GPU_OPERATOR_DEPLOYMENT = "gpu-operator"

# Source: NVIDIA/gpu-operator@v26.7.0 deployments/gpu-operator/values.yaml
RUNTIME_CLASS = "nvidia"

# Source: NVIDIA/gpu-operator@v26.7.0 assets/state-driver/0500_daemonset.yaml
DRIVER_DAEMON_SET = "nvidia-driver-daemonset"

# The subchart's name, with which the name of its DaemonSet ends, before `-worker`.
# Source: NVIDIA/gpu-operator@v26.7.0 deployments/gpu-operator/Chart.yaml
# Source: kubernetes-sigs/node-feature-discovery@v0.18.3 deployment/helm/node-feature-discovery/templates/worker.yaml
NFD = "node-feature-discovery"

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 deployments/kai-scheduler/templates/services/operator.yaml
KAI_OPERATOR = "kai-operator"

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/common/constants/constants.go
KAI_CONFIG_NAME = "kai-config"
KAI_NAMESPACE = SCHEDULER_NAME

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/operator/operands/scheduler/resources_for_shard.go
SCHEDULER_DEPLOYMENT, DEFAULT_SHARD = SCHEDULER_NAME + "-{shard}", "default"

# KAI's Deployments by their section of its Config. Each has the label `app` with its name.
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/apis/kai/v1/config_types.go
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/operator/operands/admission/resources.go
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/operator/operands/binder/resources.go
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/operator/operands/pod_grouper/resources.go
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/operator/operands/pod_group_controller/resources.go
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/operator/operands/queue_controller/resources.go
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/operator/operands/node_scale_adjuster/resources.go
KAI_DEPLOYMENTS = {
    "admission": "admission",
    "binder": "binder",
    "podGrouper": "pod-grouper",
    "podGroupController": "podgroup-controller",
    "queueController": "queue-controller",
    "nodeScaleAdjuster": "node-scale-adjuster",
}
BINDER, POD_GROUPER = KAI_DEPLOYMENTS["binder"], KAI_DEPLOYMENTS["podGrouper"]
SCALE_ADJUSTER = KAI_DEPLOYMENTS["nodeScaleAdjuster"]

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/operator/operands/binder/resources.go pkg/apis/kai/v1/binder/binder.go
BINDER_PLUGINS_FLAG = "plugins"

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 deployments/kai-scheduler/values.yaml
DEFAULT_PARENT_QUEUE, DEFAULT_QUEUE = "default-parent-queue", "default-queue"

# The chart's name, which is also the value of `managed-by` on the daemons that its operator creates.
# Source: kai-scheduler/gpu-fractioning@77940bb1 operator/charts/templates/_helpers.tpl
# Source: kai-scheduler/gpu-fractioning@340d7e56 operator/internal/common/daemonmgr/managed_daemon.go
FRACTIONING_NAME = "gpu-fractioning"

# Source: kai-scheduler/gpu-fractioning@db0ba2ec operator/charts/templates/default-cr.yaml
FRACTIONING_CONFIG_NAME = "default"

# The last word of each DaemonSet's name. Fractioning's are also the values of the label `component`.
# Source: kai-scheduler/gpu-fractioning@99edf17d operator/internal/common/daemonmgr/daemonset_helpers.go
# Source: kai-scheduler/gpu-fractioning@340d7e56 operator/internal/common/daemonmgr/managed_daemon.go
FRACTIOND, MPSD = "fractiond", "mpsd"
# Source: Project-HAMi/KAI-resource-isolator@01469bcf chart/kai-resource-isolator/templates/_helpers.tpl
LIBSYNC = "libsync"
