"""The read-only checks share one ClusterSnapshot, so that a large cluster is listed once."""

from collections import defaultdict
from collections.abc import Callable, Collection
from functools import cached_property

from aliquot.cluster import caps, listing, pods
from aliquot.cluster.caps.reading import read_config_maps
from aliquot.cluster.caps.variables import Place
from aliquot.cluster.nodes import PoolNodes
from aliquot.kube import Cluster, kinds
from aliquot.suite.pods.manifests import NAMESPACE, RUN_LABEL
from aliquot.util import objects
from aliquot.util.trees import Tree


class ClusterSnapshot:
    """A cluster's nodes by pool, and its pods, which are listed when first used."""

    def __init__(self, cluster: Cluster, pools: list[PoolNodes], is_selected: Callable[[str], bool]) -> None:
        self._cluster, self._is_selected = cluster, is_selected
        self.pools = pools

    @cached_property
    def every_pod(self) -> list[Tree]:
        """The pods that have not ended, and all reservation pods."""
        return living_pods(self._cluster)

    def pods_in(self, namespace: str) -> list[Tree]:
        return list(self._by_namespace.get(namespace, ()))

    @cached_property
    def _by_namespace(self) -> dict[str, list[Tree]]:
        found = defaultdict(list)
        for pod in self.every_pod:
            found[pod["metadata"]["namespace"]].append(pod)
        return found

    @cached_property
    def tenants(self) -> list[Tree]:
        return list(filter(is_tenant, self.every_pod))

    @cached_property
    def running(self) -> list[Tree]:
        """The tenants that run on the selected nodes, including those that are still in an init container."""
        return [
            pod for pod in self.tenants if caps.is_running(pod) and self._is_selected(pod["spec"]["nodeName"])
        ]

    @cached_property
    def running_fractions(self) -> list[Tree]:
        return list(filter(caps.holds_share, self.running))

    def still_running(self, suspects: Collection[Tree]) -> list[Tree]:
        """Return those of the pods that still run. One that has gone takes its ConfigMaps along, which is no fault."""
        if not suspects:
            return []
        now = self._cluster.list(kinds.POD, fields=pods.UNFINISHED, metadata_only=True, keep=_identity)
        uids = {each["uid"] for each in now}
        return [pod for pod in suspects if pod["metadata"]["uid"] in uids]

    def config_maps(self, places: Collection[Place]) -> dict[Place, Tree]:
        """Return the ConfigMaps that exist and may be read, by namespace and name. Released checks call this."""
        return {place: item for place, item in read_config_maps(self._cluster, places).items() if item}


def is_probe(pod: Tree) -> bool:
    """Return whether a run of the suite made the pod. Anyone can copy the label, but not the namespace."""
    return objects.namespace(pod) == NAMESPACE and RUN_LABEL in objects.labels(pod)


def is_tenant(pod: Tree) -> bool:
    """Return whether the pod is not the suite's, has not ended and is not about to."""
    return not (pods.has_ended(pod) or pods.is_leaving(pod) or is_probe(pod))


def living_pods(cluster: Cluster) -> list[Tree]:
    """Return the pods that have not ended, and all reservation pods."""
    return listing.read_pods(cluster, only=lambda pod: not pods.has_ended(pod) or pods.is_reservation(pod))


def _identity(pod: Tree) -> Tree | None:
    return None if pods.is_leaving(pod) else {"uid": pod["metadata"]["uid"]}
