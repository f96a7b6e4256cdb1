"""This module finds what differs in a cluster after the return, compared with before the upgrade."""

from collections.abc import Iterator
from dataclasses import dataclass

from aliquot.cluster import nodes, pods
from aliquot.cluster.facts import Facts
from aliquot.deploy.plan.consent import digest
from aliquot.deploy.plan.differences import departures
from aliquot.kube import Cluster, kinds
from aliquot.model.spec import Spec
from aliquot.suite.pods.manifests import TEMPORARY_LABEL
from aliquot.upstream.node_labels import DRIVER_LABEL
from aliquot.util import objects
from aliquot.util.trees import Tree, dig

_CLUSTER_WIDE = (kinds.NAMESPACE, kinds.RUNTIME_CLASS, kinds.MUTATING_WEBHOOKS, kinds.VALIDATING_WEBHOOKS)
_TENANT = "the GPU pod"


@dataclass(frozen=True)
class ClusterBaseline:
    """A cluster's queues, and a short description of each other object that a change may affect."""

    states: dict[str, str]
    queues: dict[str, Tree]


def read_baseline(cluster: Cluster, spec: Spec) -> ClusterBaseline:
    """Return the present state of all that a round trip should leave as it was."""
    facts = Facts(cluster)
    states = {
        f"{kind.kind} {objects.name(item)}": ""
        for kind in _CLUSTER_WIDE
        for item in _permanent(cluster.list(kind, metadata_only=True))
    }
    for crd in cluster.list(kinds.CRD):
        states[f"CRD {objects.name(crd)}"] = f"schema {digest(crd['spec']['versions'])}"
    for namespace in {component.namespace for component in spec.components.values()}:
        for kind in (kinds.DEPLOYMENT, kinds.DAEMON_SET):
            for item in _permanent(cluster.list(kind, namespace)):
                images = ", ".join(each["image"].rpartition("/")[2] for each in objects.containers(item))
                states[f"{kind.kind} {objects.full_name(item)}"] = images
    for node in filter(nodes.is_gpu_node, facts.nodes):
        driver = f"driver {objects.labels(node).get(DRIVER_LABEL, 'unknown')}"
        states[f"node {objects.name(node)}"] = driver + ", cordoned" * bool(dig(node, "spec.unschedulable"))
    for pod in _permanent(facts.gpu_pods):
        if not (pods.controller(pod) or pods.is_reservation(pod)):  # nothing would bring it back
            states[f"{_TENANT} {objects.full_name(pod)}"] = ""
    return ClusterBaseline(states, read_queues(cluster))


def read_queues(cluster: Cluster) -> dict[str, Tree]:
    return {objects.name(queue): queue for queue in _permanent(cluster.list(kinds.QUEUE))}


def lost_queues(before: dict[str, Tree], now: dict[str, Tree]) -> Iterator[str]:
    """Describe each queue that is gone or changed. Only fields set before count, as a newer CRD may add defaults."""
    for name, queue in sorted(before.items()):
        if name not in now:
            yield f"{name} is gone"
        elif changed := [each.key for each in departures(now[name].get("spec", {}), queue.get("spec", {}))]:
            yield f"{name} has another {', '.join(changed)}"


def recreated_queues(before: dict[str, Tree], now: dict[str, Tree]) -> Iterator[str]:
    """Describe each queue that was deleted and is back. site.yml restores a declared one in the same run."""
    for name in sorted(before.keys() & now.keys()):
        if before[name]["metadata"]["uid"] != now[name]["metadata"]["uid"]:
            yield f"{name} was deleted and created again"


def not_undone(before: ClusterBaseline, after: ClusterBaseline) -> Iterator[str]:
    """Describe each difference between the two states."""
    yield from (f"queue {loss}" for loss in lost_queues(before.queues, after.queues))
    for subject in sorted(before.states.keys() | after.states.keys()):
        old, new = before.states.get(subject), after.states.get(subject)
        if new is None:
            yield f"{subject} is gone"
        elif old is None and not subject.startswith(_TENANT):
            yield f"{subject} is left behind"
        elif old is not None and old != new:
            yield f"{subject} has {new}, and had {old}"


def restore_queues(cluster: Cluster, before: ClusterBaseline, after: ClusterBaseline) -> list[str]:
    """Create the queues that the return did not bring back, parents first, and return their names."""
    missing = {name: queue for name, queue in before.queues.items() if name not in after.queues}

    def depth(name: str | None, most: int = len(missing)) -> int:
        return 1 + depth(dig(missing[name], "spec.parentQueue"), most - 1) if name in missing and most else 0

    for name in sorted(missing, key=depth):
        queue = missing[name]
        metadata = {"name": name, "labels": objects.labels(queue), "annotations": objects.annotations(queue)}
        cluster.create(
            {key: queue.get(key) for key in ("apiVersion", "kind", "spec")} | {"metadata": metadata}
        )
    return sorted(missing)


def _permanent(items: list[Tree]) -> list[Tree]:
    """Return the objects that are neither being deleted nor the suite's own."""
    return [
        item
        for item in items
        if not objects.is_deleting(item) and TEMPORARY_LABEL not in objects.labels(item)
    ]
