"""Reads the state of a cluster that a plan is made from."""

from functools import cached_property

from aliquot.cluster import listing, pods
from aliquot.cluster.installs import Install, describe_install
from aliquot.cluster.queue_use import QueueNaming, QueueUse, read_pod_uses, read_workload_uses
from aliquot.cluster.record import ClusterRecord, read_record
from aliquot.cluster.stack import InstalledStack
from aliquot.helm.releases import Release, read_release
from aliquot.kube import Cluster, kinds
from aliquot.model.modes import Mode
from aliquot.model.spec import COMPONENTS
from aliquot.upstream.chart_objects import HELM_CHART_KIND
from aliquot.upstream.platforms import detect_platform
from aliquot.util import objects
from aliquot.util.trees import Tree, dig

_HELM_CHART = kinds.Kind(*HELM_CHART_KIND, namespaced=True)


class Facts:
    """What is on a cluster. Each fact is read when first used and then kept, and nothing is written."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.stack = InstalledStack(cluster)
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
        """Return the UID of the namespace kube-system, which identifies the cluster."""
        return str(dig(self.cluster.get(kinds.NAMESPACE, "kube-system"), "metadata.uid"))

    @cached_property
    def record(self) -> ClusterRecord | None:
        return read_record(self.cluster)

    @cached_property
    def nodes(self) -> list[Tree]:
        return listing.read_nodes(self.cluster)

    @cached_property
    def node_pools(self) -> list[Tree]:
        """Return Karpenter's NodePools."""
        return self.cluster.list(kinds.NODE_POOL) if kinds.NODE_POOL.group in self.api_groups else []

    @cached_property
    def deployments(self) -> list[Tree]:
        """Return the metadata of every Deployment."""
        return self.stack.every_deployment

    @cached_property
    def installs(self) -> dict[str, list[Install]]:
        """Return every copy of each component, with its version and who manages it."""
        ours = self.record.releases if self.record else {}
        charts = self.cluster.list(_HELM_CHART) if _HELM_CHART.group in self.api_groups else []
        return {
            name: [
                describe_install(name, each, ours.get(name), charts)
                for each in self.stack.main_deployments(name)
            ]
            for name in COMPONENTS
        }

    @cached_property
    def cluster_policy(self) -> Tree | None:
        return self.stack.cluster_policy

    @cached_property
    def kai_config(self) -> Tree | None:
        return self.stack.kai_config

    @cached_property
    def mode(self) -> Mode | None:
        return self.stack.mode

    @cached_property
    def queues(self) -> dict[str, Tree]:
        return {objects.name(queue): queue for queue in self.cluster.list(kinds.QUEUE)}

    @cached_property
    def pods_in_queues(self) -> list[QueueUse]:
        """Return the queues of each of KAI's pods that runs or waits, with or without a GPU."""
        return list(read_pod_uses(self.cluster, QueueNaming.of(self.kai_config)))

    @cached_property
    def workloads_in_queues(self) -> list[QueueUse]:
        """Return the queues of each workload whose next pod may be in a queue where it has none now."""
        return list(read_workload_uses(self.cluster, QueueNaming.of(self.kai_config), self.pods_in_queues))

    @cached_property
    def gpu_pods(self) -> list[Tree]:
        """Return the pods that hold or wait for a GPU or a fraction of one, KAI's reservation pods included."""
        return listing.read_pods(
            self.cluster,
            fields=pods.UNFINISHED,
            only=lambda pod: pods.is_fraction(pod) or pods.requests_gpus(pod),
        )

    @property
    def fraction_pods(self) -> list[Tree]:
        return [pod for pod in self.gpu_pods if pods.is_fraction(pod)]

    def release(self, name: str, namespace: str) -> Release | None:
        """Return a Helm release, or None if it does not exist."""
        if (name, namespace) not in self._releases:
            self._releases[name, namespace] = read_release(self.cluster, name, namespace)
        return self._releases[name, namespace]
