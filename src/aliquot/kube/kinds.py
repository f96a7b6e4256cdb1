"""The kinds of object that aliquot reads or writes by name."""

from typing import NamedTuple
from urllib.parse import quote


class Kind(NamedTuple):
    """A kind of Kubernetes object, with what is needed to build its API paths."""

    api_version: str
    kind: str
    plural: str
    namespaced: bool

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def path(self, namespace: str | None = None, name: str | None = None) -> str:
        """Return the API path of one object, or of the collection if there is no name."""
        parts = [api_root(self.api_version)]
        if self.namespaced and namespace:
            parts += ["namespaces", quote(namespace, safe="")]
        parts.append(self.plural)
        if name:
            parts.append(quote(name, safe=""))
        return "/".join(parts)


def api_root(api_version: str) -> str:
    """Return the path under which an API version is served."""
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps", True)
EVENT = Kind("v1", "Event", "events", True)
NAMESPACE = Kind("v1", "Namespace", "namespaces", False)
NODE = Kind("v1", "Node", "nodes", False)
POD = Kind("v1", "Pod", "pods", True)
RESOURCE_QUOTA = Kind("v1", "ResourceQuota", "resourcequotas", True)
SECRET = Kind("v1", "Secret", "secrets", True)
SERVICE_ACCOUNT = Kind("v1", "ServiceAccount", "serviceaccounts", True)
CONTROLLER_REVISION = Kind("apps/v1", "ControllerRevision", "controllerrevisions", True)
DISRUPTION_BUDGET = Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", True)
DAEMON_SET = Kind("apps/v1", "DaemonSet", "daemonsets", True)
DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments", True)
REPLICA_SET = Kind("apps/v1", "ReplicaSet", "replicasets", True)
STATEFUL_SET = Kind("apps/v1", "StatefulSet", "statefulsets", True)
CRON_JOB = Kind("batch/v1", "CronJob", "cronjobs", True)
JOB = Kind("batch/v1", "Job", "jobs", True)
LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases", True)
RUNTIME_CLASS = Kind("node.k8s.io/v1", "RuntimeClass", "runtimeclasses", False)
PRIORITY_CLASS = Kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", False)
RESOURCE_CLAIM = Kind("resource.k8s.io/v1", "ResourceClaim", "resourceclaims", True)
RESOURCE_SLICE = Kind("resource.k8s.io/v1", "ResourceSlice", "resourceslices", False)
DEVICE_CLASS = Kind("resource.k8s.io/v1", "DeviceClass", "deviceclasses", False)
CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", False)
ACCESS_REVIEW = Kind("authorization.k8s.io/v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews", False)
_ADMISSION = "admissionregistration.k8s.io/v1"
MUTATING_WEBHOOKS = Kind(_ADMISSION, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations", False)
VALIDATING_WEBHOOKS = Kind(
    _ADMISSION, "ValidatingWebhookConfiguration", "validatingwebhookconfigurations", False
)
ADMISSION_POLICY = Kind(_ADMISSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies", False)
ADMISSION_POLICY_BINDING = Kind(
    _ADMISSION, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", False
)

# Source: NVIDIA/gpu-operator@v26.7.0 deployments/gpu-operator/crds/nvidia.com_clusterpolicies.yaml
CLUSTER_POLICY = Kind("nvidia.com/v1", "ClusterPolicy", "clusterpolicies", False)
# Source: kai-scheduler/gpu-fractioning@c2076b45 operator/charts/crds/gpu-fractioning.kai.scheduler_gpufractioningconfigs.yaml
FRACTIONING_CONFIG = Kind(
    "gpu-fractioning.kai.scheduler/v1alpha1", "GpuFractioningConfig", "gpufractioningconfigs", False
)
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 deployments/kai-scheduler/crds/kai.scheduler_configs.yaml
KAI_CONFIG = Kind("kai.scheduler/v1", "Config", "configs", False)
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 deployments/kai-scheduler/crds/kai.scheduler_schedulingshards.yaml
SCHEDULING_SHARD = Kind("kai.scheduler/v1", "SchedulingShard", "schedulingshards", False)
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 deployments/kai-scheduler/crds/kai.scheduler_topologies.yaml
TOPOLOGY = Kind("kai.scheduler/v1alpha1", "Topology", "topologies", False)
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 deployments/kai-scheduler/crds/scheduling.run.ai_queues.yaml
QUEUE = Kind("scheduling.run.ai/v2", "Queue", "queues", False)
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 deployments/kai-scheduler/crds/scheduling.run.ai_podgroups.yaml
POD_GROUP = Kind("scheduling.run.ai/v2alpha2", "PodGroup", "podgroups", True)
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 deployments/kai-scheduler/crds/scheduling.run.ai_bindrequests.yaml
BIND_REQUEST = Kind("scheduling.run.ai/v1alpha2", "BindRequest", "bindrequests", True)
# Source: kubernetes-sigs/karpenter@v1.14.1 pkg/apis/crds/karpenter.sh_nodepools.yaml
# Source: kubernetes-sigs/karpenter@v1.14.1 pkg/apis/crds/karpenter.sh_nodeoverlays.yaml
# Source: kubernetes-sigs/karpenter@v1.14.1 pkg/apis/crds/karpenter.sh_nodeclaims.yaml
NODE_POOL = Kind("karpenter.sh/v1", "NodePool", "nodepools", False)
NODE_OVERLAY = Kind("karpenter.sh/v1alpha1", "NodeOverlay", "nodeoverlays", False)
NODE_CLAIM = Kind("karpenter.sh/v1", "NodeClaim", "nodeclaims", False)

KNOWN = {(kind.api_version, kind.kind): kind for kind in list(globals().values()) if isinstance(kind, Kind)}
