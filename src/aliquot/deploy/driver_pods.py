"""The driver's pod on each node, held against its DaemonSet. There may be one DaemonSet for each kernel."""

from collections.abc import Iterator

from aliquot import objects, pods
from aliquot.gates.waiting import Unmet
from aliquot.kube import Cluster, kinds
from aliquot.trees import Tree, dig

_NAMES = ("nvidia-driver-daemonset", "nvidia-gpu-driver")
_REVISION_LABEL = "controller-revision-hash"


class DriverPods:
    def __init__(self, cluster: Cluster, namespace: str) -> None:
        self._daemon_sets = {
            each["metadata"]["uid"]: each
            for each in cluster.list(kinds.DAEMON_SET, namespace)
            if objects.name(each).startswith(_NAMES)
        }
        revisions = sorted(
            cluster.list(kinds.CONTROLLER_REVISION, namespace), key=lambda each: each["revision"]
        )
        self._newest = {_owner(each): objects.labels(each).get(_REVISION_LABEL) for each in revisions}
        self._pods = {
            dig(pod, "spec.nodeName"): pod
            for pod in cluster.list(kinds.POD, namespace)
            if _owner(pod) in self._daemon_sets
        }

    def is_current(self, node: str) -> bool | None:
        """None if the node has no driver pod."""
        if (pod := self._pods.get(node)) is None:
            return None
        daemon_set = self._daemon_sets[_owner(pod)]
        is_observed = dig(daemon_set, "status.observedGeneration") == daemon_set["metadata"]["generation"]
        return is_observed and self._newest.get(_owner(pod)) == objects.labels(pod).get(_REVISION_LABEL)

    def keeps_settings(self, node: str) -> bool:
        """Whether its next pod has the same images and variables, the operator's digest of the settings included."""
        pod = self._pods.get(node)
        return pod is not None and _settings(pod) == _settings(
            self._daemon_sets[_owner(pod)]["spec"]["template"]
        )

    def trouble_on(self, node: str) -> Iterator[Unmet]:
        if (pod := self._pods.get(node)) and (trouble := pods.trouble(pod)):
            yield Unmet(f"pod {objects.full_name(pod)}", "it to be Ready", trouble, suspects=(pod,))


def _owner(item: Tree) -> str:
    return str(dig(pods.controller(item), "uid"))


def _settings(pod: Tree) -> list[tuple[str, object]]:
    return [
        (each["image"], each.get("env"))
        for each in [*dig(pod, "spec.initContainers", []), *objects.containers(pod)]
    ]
