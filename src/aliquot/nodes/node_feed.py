"""Keeps a cluster's nodes up to date from one list and a watch."""

import time
from collections.abc import Callable

from aliquot.cluster.listing import without_images
from aliquot.kube import Cluster, kinds
from aliquot.util import objects
from aliquot.util.trees import Tree

_RELIST_PAUSE_SECONDS = 0.5


class NodeFeed:
    """The nodes by name, as last heard of. They may lag, so read a Node again before acting on it."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.nodes: dict[str, Tree] = {}
        self._version: str | None = None

    def relist(self) -> None:
        listed, self._version = self._cluster.snapshot(kinds.NODE, keep=without_images)
        self.nodes = {objects.name(node): node for node in listed}

    def follow(self, seconds: int, until: Callable[[Tree], bool] = lambda _: False) -> None:
        """Take in the changes of so many seconds, or up to the first node that `until` accepts."""
        if self._version is None:
            self.relist()
            return
        began = time.monotonic()
        for event, node in self._cluster.watch(kinds.NODE, seconds=seconds, since=self._version):
            self._version = node["metadata"]["resourceVersion"]
            self.nodes[objects.name(node)] = without_images(node)
            if event == "DELETED":
                del self.nodes[objects.name(node)]
            if until(node):
                return
        if time.monotonic() - began < seconds / 2:  # The watch broke, or its version has expired.
            time.sleep(_RELIST_PAUSE_SECONDS)
            self.relist()
