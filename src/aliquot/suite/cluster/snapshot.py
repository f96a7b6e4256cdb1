"""The read-only checks share one ClusterSnapshot, so that a large cluster is listed once."""

from collections.abc import Callable, Collection
from functools import cached_property

from aliquot.cluster import listing, pods
from aliquot.cluster.nodes import PoolNodes
from aliquot.kube import ApiError, Cluster, kinds
from aliquot.suite.pods.manifests import RUN_LABEL
from aliquot.util import objects
from aliquot.util.trees import Tree, dig

MOST_SINGLE_READS = 20
"""Up to this many objects are read by name, which is cheaper than listing all of their kind."""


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
        return [pod for pod in self.every_pod if pod["metadata"]["namespace"] == namespace]

    @cached_property
    def tenants(self) -> list[Tree]:
        return list(filter(is_tenant, self.every_pod))

    @cached_property
    def running(self) -> list[Tree]:
        """The tenants that run on the selected nodes."""
        return [
            pod
            for pod in self.tenants
            if dig(pod, "status.phase") == "Running" and self._is_selected(pod["spec"]["nodeName"])
        ]

    @property
    def running_fractions(self) -> list[Tree]:
        return list(filter(pods.is_fraction, self.running))

    def still_running(self, suspects: Collection[Tree]) -> list[Tree]:
        """Return those of the pods that still run. One that has gone takes its ConfigMaps along, which is no fault."""
        if not suspects:
            return []
        now = self._cluster.list(kinds.POD, fields=pods.UNFINISHED, metadata_only=True, keep=_identity)
        uids = {each["uid"] for each in now}
        return [pod for pod in suspects if pod["metadata"]["uid"] in uids]

    def config_maps(self, places: set[tuple[str, str]]) -> dict[tuple[str, str], Tree]:
        """Return the ConfigMaps that exist, by namespace and name. They are read singly if a list is refused."""

        def wanted(item: Tree) -> Tree | None:
            return item if _place(item) in places else None

        if len(places) > MOST_SINGLE_READS:
            try:
                return {_place(item): item for item in self._cluster.list(kinds.CONFIG_MAP, keep=wanted)}
            except ApiError as error:
                if error.status != 403:
                    raise
        found = (self._cluster.get(kinds.CONFIG_MAP, name, namespace) for namespace, name in places)
        return {_place(item): item for item in found if item}


def is_tenant(pod: Tree) -> bool:
    """Return whether the pod is not the suite's, has not ended and is not being deleted."""
    return not (pods.has_ended(pod) or objects.is_deleting(pod) or RUN_LABEL in objects.labels(pod))


def living_pods(cluster: Cluster) -> list[Tree]:
    """Return the pods that have not ended, and all reservation pods."""
    return listing.read_pods(cluster, only=lambda pod: not pods.has_ended(pod) or pods.is_reservation(pod))


def _identity(pod: Tree) -> Tree | None:
    return None if objects.is_deleting(pod) else {"uid": pod["metadata"]["uid"]}


def _place(item: Tree) -> tuple[str, str]:
    return objects.namespace(item), objects.name(item)
