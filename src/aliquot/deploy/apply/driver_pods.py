"""Compares the driver's pod on each node with its DaemonSet. There may be one DaemonSet for each kernel."""

from collections.abc import Iterator

from aliquot.cluster import pods
from aliquot.deploy.gates.waiting import UnmetCondition
from aliquot.kube import Cluster, kinds
from aliquot.upstream.chart_objects import DRIVER_DAEMON_SETS, REVISION_LABEL
from aliquot.util import objects
from aliquot.util.trees import Tree, dig


class DriverPods:
    """The driver's DaemonSets, read once. Each method reads only the pods that it is about."""

    def __init__(self, cluster: Cluster, namespace: str) -> None:
        self._cluster, self._namespace = cluster, namespace
        self._daemon_sets = {
            each["metadata"]["uid"]: each
            for each in cluster.list(kinds.DAEMON_SET, namespace)
            if objects.name(each).startswith(DRIVER_DAEMON_SETS)
        }
        revisions = sorted(
            cluster.list(kinds.CONTROLLER_REVISION, namespace), key=lambda each: each["revision"]
        )
        newest = {_owner(each): objects.labels(each).get(REVISION_LABEL) for each in revisions}
        self._current = {
            uid: newest.get(uid)
            for uid, each in self._daemon_sets.items()
            if dig(each, "status.observedGeneration") == each["metadata"]["generation"]
        }

    def outdated_nodes(self) -> set[str]:
        found = set()
        for uid, daemon_set in self._daemon_sets.items():
            terms = [
                f"{key}={value}" for key, value in dig(daemon_set, "spec.selector.matchLabels", {}).items()
            ]
            if current := self._current.get(uid):
                terms.append(f"{REVISION_LABEL}!={current}")
            for pod in self._cluster.list(kinds.POD, self._namespace, labels=",".join(terms), keep=_place):
                if _owner(pod) == uid and pod["node"]:
                    found.add(pod["node"])
        return found

    def is_current(self, node: str) -> bool:
        """Return whether the node has a driver pod, and that pod is of its DaemonSet's newest revision."""
        pod = self._pod_on(node)
        current = pod and self._current.get(_owner(pod))
        return bool(pod and current and current == objects.labels(pod).get(REVISION_LABEL))

    def is_old(self, node: str) -> bool:
        """Return whether the node has a driver pod that is not known to be of the newest revision."""
        return self._pod_on(node) is not None and not self.is_current(node)

    def keeps_settings(self, node: str) -> bool:
        """Return whether the node's next driver pod has the same images and variables as its present one."""
        if (pod := self._pod_on(node)) is None:
            return False
        return _settings(pod) == _settings(self._daemon_sets[_owner(pod)]["spec"]["template"])

    def trouble_on(self, node: str) -> Iterator[UnmetCondition]:
        if (pod := self._pod_on(node)) and (trouble := pods.trouble(pod)):
            yield UnmetCondition(
                f"pod {objects.full_name(pod)}",
                "it to be Ready",
                trouble,
                suspects=(pod,),
                predicate=f"is not Ready ({trouble})",
            )

    def _pod_on(self, node: str) -> Tree | None:
        here = self._cluster.list(kinds.POD, self._namespace, fields=f"spec.nodeName={node}")
        return next((pod for pod in here if _owner(pod) in self._daemon_sets), None)


def _place(pod: Tree) -> Tree:
    return {"metadata": pod["metadata"], "node": dig(pod, "spec.nodeName")}


def _owner(item: Tree) -> str:
    return str(dig(pods.controller(item), "uid"))


def _settings(pod: Tree) -> list[tuple[str, object]]:
    return [(each["image"], each.get("env")) for each in pods.every_container(pod)]
