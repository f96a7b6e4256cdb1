"""The kinds of object that the lab reads or writes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Kind:
    """A kind of API object, and the path at which it is served."""

    api_version: str
    name: str
    plural: str

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def crd_name(self) -> str:
        return f"{self.plural}.{self.group}"

    @property
    def is_custom(self) -> bool:
        return "." in self.group and not self.group.endswith(".k8s.io")

    def path(self, namespace: str = "", name: str = "") -> str:
        root = "/apis" if self.group else "/api"
        scope = f"namespaces/{namespace}" if namespace else ""
        return "/".join(part for part in (root, self.api_version, scope, self.plural, name) if part)


POD = Kind("v1", "Pod", "pods")
NODE = Kind("v1", "Node", "nodes")
EVENT = Kind("v1", "Event", "events")
SECRET = Kind("v1", "Secret", "secrets")
SERVICE = Kind("v1", "Service", "services")
NAMESPACE = Kind("v1", "Namespace", "namespaces")
CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps")
SERVICE_ACCOUNT = Kind("v1", "ServiceAccount", "serviceaccounts")
RESOURCE_QUOTA = Kind("v1", "ResourceQuota", "resourcequotas")
DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments")
DAEMON_SET = Kind("apps/v1", "DaemonSet", "daemonsets")
REPLICA_SET = Kind("apps/v1", "ReplicaSet", "replicasets")
STATEFUL_SET = Kind("apps/v1", "StatefulSet", "statefulsets")
JOB = Kind("batch/v1", "Job", "jobs")
LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases")
RUNTIME_CLASS = Kind("node.k8s.io/v1", "RuntimeClass", "runtimeclasses")
PRIORITY_CLASS = Kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses")
CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions")
MUTATING_WEBHOOKS = Kind(
    "admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "mutatingwebhookconfigurations"
)
VALIDATING_WEBHOOKS = Kind(
    "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "validatingwebhookconfigurations"
)
POLICY_BINDING = Kind(
    "admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings"
)

CLUSTER_POLICY = Kind("nvidia.com/v1", "ClusterPolicy", "clusterpolicies")
FRACTIONING_CONFIG = Kind(
    "gpu-fractioning.kai.scheduler/v1alpha1", "GpuFractioningConfig", "gpufractioningconfigs"
)
KAI_CONFIG = Kind("kai.scheduler/v1", "Config", "configs")
SHARD = Kind("kai.scheduler/v1", "SchedulingShard", "schedulingshards")
TOPOLOGY = Kind("kai.scheduler/v1alpha1", "Topology", "topologies")
QUEUE = Kind("scheduling.run.ai/v2", "Queue", "queues")
POD_GROUP = Kind("scheduling.run.ai/v2alpha2", "PodGroup", "podgroups")
BIND_REQUEST = Kind("scheduling.run.ai/v1alpha2", "BindRequest", "bindrequests")

BY_NAME = {kind.name: kind for kind in list(globals().values()) if isinstance(kind, Kind)}
