"""What is on a cluster. Each fact is read when first asked for, and once; nothing here writes."""

from functools import cached_property

from aliquot.cluster import listing, pods
from aliquot.cluster.installs import Install, component_of, describe_install
from aliquot.cluster.record import ClusterRecord, read_record
from aliquot.helm.releases import Release, read_release
from aliquot.kube import Cluster, kinds
from aliquot.model.modes import Mode
from aliquot.model.spec import COMPONENTS
from aliquot.upstream.object_names import VERSION_LABEL
from aliquot.upstream.platforms import detect_platform
from aliquot.util import objects, versions
from aliquot.util.trees import Tree, dig
from aliquot.values.wiring import CDI_BY_DEFAULT

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/common/constants/constants.go
KAI_CONFIG_NAME = "kai-config"
# Source: kai-scheduler/gpu-fractioning@db0ba2ec operator/charts/templates/default-cr.yaml
FRACTIONING_CONFIG_NAME = "default"

# Source: rancher/rke2@6ce1a801 charts/build-chart.sh
_HELM_CHART = kinds.Kind("helm.cattle.io/v1", "HelmChart", "helmcharts", True)


class Facts:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self._releases: dict[tuple[str, str], Release | None] = {}

    @cached_property
    def kubernetes(self) -> str:
        return str(self.cluster.read("/version")["gitVersion"])

    @cached_property
    def api_groups(self) -> frozenset[str]:
        return frozenset(group["name"] for group in self.cluster.read("/apis")["groups"])

    @cached_property
    def platform(self) -> str:
        return detect_platform(self.kubernetes, self.api_groups, self.nodes)

    @cached_property
    def uid(self) -> str:
        return str(dig(self.cluster.get(kinds.NAMESPACE, "kube-system"), "metadata.uid"))

    @cached_property
    def record(self) -> ClusterRecord | None:
        return read_record(self.cluster)

    @cached_property
    def nodes(self) -> list[Tree]:
        return listing.read_nodes(self.cluster)

    @cached_property
    def deployments(self) -> list[Tree]:
        """Every Deployment's metadata."""
        return self.cluster.list(kinds.DEPLOYMENT, metadata_only=True)

    @cached_property
    def installs(self) -> dict[str, list[Install]]:
        """Every copy of each component."""
        ours = self.record.releases if self.record else {}
        charts = self.cluster.list(_HELM_CHART) if _HELM_CHART.group in self.api_groups else []
        found: dict[str, list[Install]] = {component: [] for component in COMPONENTS}
        for entry in self.deployments:
            if (component := component_of(entry)) and not objects.is_deleting(entry):
                deployment = self.cluster.get(kinds.DEPLOYMENT, objects.name(entry), objects.namespace(entry))
                if deployment:
                    found[component].append(
                        describe_install(component, deployment, ours.get(component), charts)
                    )
        return found

    @cached_property
    def cluster_policy(self) -> Tree | None:
        return oldest_cluster_policy(self.cluster)

    @cached_property
    def kai_config(self) -> Tree | None:
        return self.cluster.get(kinds.KAI_CONFIG, KAI_CONFIG_NAME)

    @cached_property
    def mode(self) -> Mode | None:
        """The sharing mode that KAI is configured for; None without KAI."""
        return configured_mode(self.kai_config) if self.kai_config else None

    @cached_property
    def queues(self) -> dict[str, Tree]:
        return {objects.name(queue): queue for queue in self.cluster.list(kinds.QUEUE)}

    @cached_property
    def gpu_pods(self) -> list[Tree]:
        """The pods that hold or wait for a GPU or a fraction of one, KAI's reservation pods included."""
        return listing.read_pods(
            self.cluster,
            fields=pods.UNFINISHED,
            only=lambda pod: pods.is_fraction(pod) or pods.requests_gpus(pod),
        )

    @property
    def fraction_pods(self) -> list[Tree]:
        return [pod for pod in self.gpu_pods if pods.is_fraction(pod)]

    def release(self, name: str, namespace: str) -> Release | None:
        if (name, namespace) not in self._releases:
            self._releases[name, namespace] = read_release(self.cluster, name, namespace)
        return self._releases[name, namespace]


def oldest_cluster_policy(cluster: Cluster) -> Tree | None:
    """The one ClusterPolicy that the GPU Operator obeys."""
    policies = cluster.list(kinds.CLUSTER_POLICY)
    return min(policies, key=lambda policy: policy["metadata"]["creationTimestamp"], default=None)


def offers_cdi(policy: Tree | None) -> bool:
    """Whether the GPU Operator offers GPUs as CDI devices."""
    # Source: kai-scheduler/KAI-Scheduler@45103d4c pkg/operator/operands/common/gpu_operator.go
    if policy is None or not dig(policy, "spec.cdi.enabled"):
        return False
    is_old = versions.below(objects.labels(policy).get(VERSION_LABEL), CDI_BY_DEFAULT)
    return not is_old or bool(dig(policy, "spec.cdi.default"))


def configured_mode(kai_config: Tree) -> Mode:
    """The mode that KAI's operator works out from its Config."""
    if (named := dig(kai_config, "spec.global.gpuSharingMode")) in tuple(Mode):
        return Mode(named)
    if dig(kai_config, "spec.binder.plugins.hamicore.enabled"):
        return Mode.HAMI_CORE
    return Mode.NON_MEMORY_ENFORCED if dig(kai_config, "spec.admission.gpuSharing") else Mode.DISABLED
