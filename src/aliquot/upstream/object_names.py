"""The names of upstream's objects, and of the labels and annotations on them.

The labels of nodes are in `node_labels`, and the labels and annotations of GPU pods in `pod_keys`.
"""

import re

from aliquot.model.modes import Mode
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

# Source: kai-scheduler/gpu-fractioning@340d7e56 operator/internal/common/daemonmgr/managed_daemon.go
# Source: Project-HAMi/KAI-resource-isolator@042a81db chart/kai-resource-isolator/templates/monitor-daemonset.yaml
COMPONENT_LABEL = "app.kubernetes.io/component"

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

# Source: kai-scheduler/api@804b7b91 kai/v1/binder/binder.go
BINDER_PLUGINS = {
    Mode.NON_MEMORY_ENFORCED: {"gpusharing"},
    Mode.HAMI_CORE: {"gpusharing", "hamicore"},
    Mode.NV_FRACTIONS: {"nvfractions"},
}
BINDER_CDI_ARGUMENT = "cdiEnabled"

# Source: kai-scheduler/KAI-Scheduler@03398e23 cmd/scheduler/app/options/options.go
SCHEDULER_MODE_FLAG = "gpu-sharing-mode"

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 deployments/kai-scheduler/values.yaml
DEFAULT_PARENT_QUEUE, DEFAULT_QUEUE = "default-parent-queue", "default-queue"

# The chart's name, which is also the value of `managed-by` on the daemons that its operator creates.
# Source: kai-scheduler/gpu-fractioning@77940bb1 operator/charts/templates/_helpers.tpl
# Source: kai-scheduler/gpu-fractioning@340d7e56 operator/internal/common/daemonmgr/managed_daemon.go
FRACTIONING_NAME = "gpu-fractioning"

# Source: kai-scheduler/gpu-fractioning@db0ba2ec operator/charts/templates/default-cr.yaml
FRACTIONING_CONFIG_NAME = "default"

# The last word of each workload's name. Fractioning's are also the values of the label `component`.
# Source: kai-scheduler/gpu-fractioning@99edf17d operator/internal/common/daemonmgr/daemonset_helpers.go
# Source: kai-scheduler/gpu-fractioning@340d7e56 operator/internal/common/daemonmgr/managed_daemon.go
FRACTIOND, MPSD = "fractiond", "mpsd"
# Source: Project-HAMi/KAI-resource-isolator@01469bcf chart/kai-resource-isolator/templates/_helpers.tpl
LIBSYNC, ISOLATOR_WEBHOOK = "libsync", "webhook"
ISOLATOR_NAME, ISOLATOR_DEPLOYMENT_SUFFIX = "kai-resource-isolator", "kai-resource-isolator-webhook"

# Source: NVIDIA/gpu-operator@v26.7.0 assets/state-operator-validation/0500_daemonset.yaml
# Source: NVIDIA/gpu-operator@v26.7.0 assets/state-container-toolkit/0500_daemonset.yaml
# Source: NVIDIA/gpu-operator@v26.7.0 assets/state-device-plugin/0500_daemonset.yaml
VALIDATOR_DAEMON_SET = "nvidia-operator-validator"
OPERAND_DAEMON_SETS = (
    ("driver", DRIVER_DAEMON_SET),
    ("container-toolkit", "nvidia-container-toolkit-daemonset"),
    ("device-plugin", "nvidia-device-plugin-daemonset"),
)
"""These are the operands that the validator needs, lowest first, each with its deploy label's last word."""

GPU_CHAIN_PODS = {
    # Source: NVIDIA/gpu-operator@v26.7.0 assets/state-driver/0500_daemonset.yaml internal/state/driver.go
    "driver": re.compile(r"nvidia-(v?gpu-)?driver-"),
    # Source: NVIDIA/gpu-operator@v26.7.0 assets/state-container-toolkit/0500_daemonset.yaml
    "container toolkit": re.compile(r"nvidia-container-toolkit-"),
    # Source: NVIDIA/k8s-device-plugin@v0.20.0 deployments/static/nvidia-device-plugin.yml
    "device plugin": re.compile(r"nvidia-(gpu-)?device-plugin-(?!mps|gpu-feature)"),
}
"""The pods through which a node comes to offer GPUs, lowest first, each with a pattern in its name."""

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/operator/controller/config_controller.go
KAI_MUTATING_WEBHOOKS = ("mutating-kai-admission",)
KAI_VALIDATING_WEBHOOKS = ("validating-kai-admission", "kai-queue-validation-v2")

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/operator/operands/prometheus/prometheus.go
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/operator/operands/common/common.go
PROMETHEUS_CRD = "prometheuses.monitoring.coreos.com"

# The annotation of a DaemonSet, and the label of its pods, that give the generation of the pod template.
# Source: kubernetes/api@v0.34.3 apps/v1/types.go extensions/v1beta1/types.go
TEMPLATE_GENERATION_ANNOTATION = "deprecated.daemonset.template.generation"
TEMPLATE_GENERATION_LABEL = "pod-template-generation"

# Source: Project-HAMi/KAI-resource-isolator@1609f2fc cmd/webhook/main.go
ISOLATOR_VOLUME = "kai-resource-isolator-vgpu"

CONTROLLER_MARKS = {
    # Source: operator-framework/operator-lifecycle-manager@992bb097 pkg/lib/ownerutil/util.go
    "olm.owner": "OLM",
    # Source: argoproj/argo-cd@37ee0097 common/common.go docs/user-guide/resource_tracking.md
    "argocd.argoproj.io/tracking-id": "Argo CD",
    "argocd.argoproj.io/instance": "Argo CD",
    # Source: fluxcd/helm-controller@0f61a860 docs/spec/v2beta1/helmreleases.md
    "helm.toolkit.fluxcd.io/name": "Flux",
    # Source: fluxcd/kustomize-controller@186fb3b2 docs/spec/v1beta2/kustomizations.md
    "kustomize.toolkit.fluxcd.io/name": "Flux",
}
"""Each of these labels or annotations shows that the named controller manages an object."""

MANAGER_KEY_PREFIXES = (
    # Source: kubernetes/api@v0.34.3 core/v1/annotation_key_constants.go
    "kubectl.kubernetes.io/",
    # Source: helm/helm@v4.2.0 pkg/action/validate.go
    "meta.helm.sh/",
    MANAGED_BY_LABEL,
    # Source: argoproj/argo-cd@37ee0097 common/common.go
    "argocd.argoproj.io/",
    # Source: fluxcd/helm-controller@0f61a860 docs/spec/v2beta1/helmreleases.md
    "helm.toolkit.fluxcd.io/",
    # Source: fluxcd/kustomize-controller@186fb3b2 docs/spec/v1beta2/kustomizations.md
    "kustomize.toolkit.fluxcd.io/",
)
"""kubectl, Helm and the GitOps controllers write labels and annotations that start with these."""

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 deployments/kai-scheduler/templates/_helpers.tpl
FIPS_TAG_SUFFIX = "-fips"

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 deployments/kai-scheduler/crds/scheduling.run.ai_queues.yaml
QUEUE_API_VERSION = "scheduling.run.ai/v2"
QUEUE_FIELDS = {
    "displayName": str,
    "parentQueue": str,
    "priority": int,
    "preemptMinRuntime": str,
    "reclaimMinRuntime": str,
    "resources": dict,
}


# Source: NVIDIA/gpu-operator@v26.7.0 vendor/github.com/openshift/api/security/v1/consts.go
UID_RANGE_ANNOTATION = "openshift.io/sa.scc.uid-range"

# Source: kubernetes/api@v0.34.3 core/v1/types.go
IDLE_NAMESPACES = ("kube-node-lease",)
"""Every cluster has these namespaces, and runs no pod in them."""

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/operator/operands/admission/resources.go
UNWATCHED_BY_KAI = "kube-system"
"""KAI's pod webhooks skip this namespace, and KAI's own."""

# Source: Project-HAMi/KAI-resource-isolator@9294b1db chart/kai-resource-isolator/templates/mutatingwebhookconfiguration.yaml
ISOLATOR_IGNORE_LABEL = "kai-resource-isolator.io/webhook"

# The driver's tags end in the system's name and version, and the GPU Operator's own once did.
# Source: NVIDIA/gpu-operator@v26.7.0 controllers/state_manager.go
OS_TAG_SUFFIX = re.compile(r"-(ubuntu|ubi|rhel|rhcos|rocky|centos|sles|amzn|debian|flatcar|ol)[0-9][0-9.]*$")

# Source: kubernetes/autoscaler@cluster-autoscaler-1.34.0 cluster-autoscaler/cloudprovider/aws/examples/cluster-autoscaler-autodiscover.yaml
CLUSTER_AUTOSCALER = "cluster-autoscaler"
"""The name of its Deployment has these words. GKE and AKS run it out of sight."""
