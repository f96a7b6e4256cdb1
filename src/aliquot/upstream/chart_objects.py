"""Facts about the objects that upstream's charts and operators create, as a run needs them to change or remove one."""

from aliquot.model.spec import GPU_FRACTIONING, GPU_OPERATOR, KAI_SCHEDULER
from aliquot.upstream.catalog import UPSTREAM
from aliquot.upstream.object_names import DRIVER_DAEMON_SET, NFD, VERSION_LABEL
from aliquot.upstream.thresholds import OPERATOR_CDI_BY_DEFAULT
from aliquot.util import objects, versions
from aliquot.util.trees import Tree, dig

CRDS = {
    KAI_SCHEDULER: (
        # Source: kai-scheduler/KAI-Scheduler@v0.17.0 deployments/kai-scheduler/templates/rbac/crd-manager.yaml
        *(f"{plural}.kai.scheduler" for plural in ("configs", "schedulingshards", "topologies")),
        *(f"{plural}.scheduling.run.ai" for plural in ("queues", "podgroups", "bindrequests")),
    ),
    # Source: kai-scheduler/gpu-fractioning@c2076b45 operator/charts/crds/gpu-fractioning.kai.scheduler_gpufractioningconfigs.yaml
    GPU_FRACTIONING: ("gpufractioningconfigs.gpu-fractioning.kai.scheduler",),
    # Source: NVIDIA/gpu-operator@v26.7.0 deployments/gpu-operator/crds/nvidia.com_clusterpolicies.yaml
    # Source: NVIDIA/gpu-operator@v26.7.0 deployments/gpu-operator/crds/nvidia.com_nvidiadrivers.yaml
    # Source: NVIDIA/gpu-operator@v26.7.0 deployments/gpu-operator/crds/nvidia.com_gpuclusters.yaml
    GPU_OPERATOR: ("clusterpolicies.nvidia.com", "nvidiadrivers.nvidia.com", "gpuclusters.nvidia.com"),
}
"""The CRDs that belong to each component alone. NFD's are not among them, since other operators use them."""

# Source: NVIDIA/gpu-operator@v26.7.0 deployments/gpu-operator/charts/node-feature-discovery/crds/nfd-api-crds.yaml
# Source: NVIDIA/gpu-operator@v26.7.0 deployments/gpu-operator/crds/resource.nvidia.com_computedomains.yaml
SHARED_CRD_GROUPS = ("nfd.k8s-sigs.io", "resource.nvidia.com")
"""The GPU Operator ships these CRDs, but someone else's NFD or DRA driver may rely on them."""

OWNER_KINDS = {
    GPU_OPERATOR: ("ClusterPolicy",),
    GPU_FRACTIONING: ("GpuFractioningConfig",),
    KAI_SCHEDULER: ("Config", "SchedulingShard"),
}
"""The kinds through which each operator owns what it has created."""

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 deployments/kai-scheduler/templates/default-queue.yaml
RENDERED_ONCE = {UPSTREAM[KAI_SCHEDULER].chart_name: ("Queue", "Namespace")}
"""For each chart, the kinds that only a first install renders. Those objects then belong to the user."""

# Source: NVIDIA/gpu-operator@v26.7.0 assets/state-device-plugin/0500_daemonset.yaml assets/gpu-feature-discovery/0500_daemonset.yaml
PROFILE_READERS = "app in (nvidia-device-plugin-daemonset,gpu-feature-discovery)"
"""The label selector for the pods that read a node's time-slicing profile."""

# Source: kubernetes-sigs/node-feature-discovery@v0.18.3 deployment/base/worker-daemonset/worker-daemonset.yaml
NFD_WORKER_SUFFIXES = (f"{NFD}-worker", "nfd-worker")

# Source: NVIDIA/gpu-operator@v26.7.0 internal/state/driver.go
DRIVER_DAEMON_SETS = (DRIVER_DAEMON_SET, "nvidia-gpu-driver")
# Source: kubernetes/api@v0.34.3 apps/v1/types.go
REVISION_LABEL = "controller-revision-hash"

# Source: helm/helm@v4.2.0 pkg/kube/resource_policy.go
KEEP = {"helm.sh/resource-policy": "keep"}

# Source: kubernetes/kubernetes@v1.29.0 pkg/apis/scheduling/types.go
CRITICAL_CLASSES = ["system-node-critical", "system-cluster-critical"]

# How a rendered chart names the images that are in no pod template.
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 deployments/kai-scheduler/templates/_helpers.tpl
KAI_CONFIG_MARK = "apiVersion: kai.scheduler/"
"""A file in a ConfigMap that has this text holds KAI's Config."""
KAI_IMAGE_FIELDS = ("repository", "name", "tag")
# Source: NVIDIA/gpu-operator@v26.7.0 deployments/gpu-operator/templates/operator.yaml
IMAGE_VARIABLE_SUFFIX = "_IMAGE"
# Source: kai-scheduler/gpu-fractioning@97130aba operator/charts/templates/deployment.yaml
REPOSITORY_VARIABLE_SUFFIX, TAG_VARIABLE_SUFFIX = "_IMAGE_REPOSITORY", "_IMAGE_TAG"

# Source: rancher/rke2@6ce1a801 charts/build-chart.sh
HELM_CHART_KIND = ("helm.cattle.io/v1", "HelmChart", "helmcharts")
"""The API version, kind and plural of the object through which RKE2 installs a chart."""


def offers_cdi(policy: Tree) -> bool:
    """Return whether a ClusterPolicy offers GPUs as CDI devices, as KAI's operator judges it."""
    # Source: kai-scheduler/KAI-Scheduler@45103d4c pkg/operator/operands/common/gpu_operator.go
    if not dig(policy, "spec.cdi.enabled"):
        return False
    is_old = versions.below(objects.labels(policy).get(VERSION_LABEL), OPERATOR_CDI_BY_DEFAULT)
    return not is_old or bool(dig(policy, "spec.cdi.default"))
