"""Keeps Karpenter from launching a second node while a proof holds a GPU that a tenant waits for.

Karpenter counts on a closed node for the pods that wait, less what the pods on it request. A probe, or its reservation
pod, requests a GPU, and so one waiting pod would seem to need another node. Karpenter launches nothing for a pod whose
status names a nominated node, which means that it will go there once other pods have left. So for the length of the
proof, one waiting pod is nominated. KAI takes a nomination only as a preference, and the taint still keeps the pod off.
"""

# Source: kubernetes-sigs/karpenter@v1.14.1 pkg/utils/pod/scheduling.go pkg/controllers/state/statenode.go
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/scheduler/plugins/nominatednode/nominatednode.go

import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress

from aliquot.cluster import nodes, pods
from aliquot.cluster.gpu_requests import effective_requests
from aliquot.cluster.node_admission import is_admission_taint
from aliquot.cluster.node_closing import MOST_CONFLICTS
from aliquot.errors import AliquotError, ClusterError
from aliquot.kube import ApiError, Cluster, kinds
from aliquot.model.spec import Spec
from aliquot.nodes.workspace import is_being_tried
from aliquot.suite.outcomes import CheckEnded
from aliquot.upstream import karpenter
from aliquot.upstream.kube_messages import UNSCHEDULABLE
from aliquot.upstream.node_labels import GPU_RESOURCE
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.why import selection

POD_CONDITION = "aliquot.dev/AwaitsProof"
"""This condition marks a nomination as admission's own. Its message is the node's name."""

_WAITING = f"spec.nodeName=,{pods.UNFINISHED}"

_log = logging.getLogger(__name__)


@contextmanager
def keeping_room(cluster: Cluster, spec: Spec, node: Tree, vacate: Callable[[], None]) -> Iterator[None]:
    """Nominate a waiting pod for the node while the block runs. `vacate` frees the GPU that the block has taken.

    A refused write costs at most a node, so it is logged and the proof goes on.
    """
    labels, name, nominee = objects.labels(node), objects.name(node), None
    if karpenter.POOL_LABEL in labels and labels.get(karpenter.INITIALIZED_LABEL) != "true":
        with _logging_failure(f"{spec.name}/{name}: Karpenter may launch another node during the proof"):
            nominee = _nominate(cluster, node, spec.node_admission_taint)
    try:
        yield
    finally:
        if nominee:
            with suppress(AliquotError, CheckEnded):  # The try removes its probes again, and reports that.
                vacate()
            with _logging_failure(
                f"{spec.name}: pod {objects.full_name(nominee)} stays nominated for {name}"
            ):
                _withdraw(cluster, nominee)


def sweep(cluster: Cluster, stopped: Collection[str] = ()) -> None:
    """Withdraw the nominations that no live try has. Karpenter would never launch a node for those pods.

    `stopped` names the nodes whose tries end with this process, although they still hold their Leases.
    """
    for pod in cluster.list(kinds.POD, fields=_WAITING):
        if name := _nominated_for(pod):
            node = None if name in stopped else cluster.get(kinds.NODE, name)
            if not (node and is_being_tried(cluster, node["metadata"]["uid"])):
                with _logging_failure(f"pod {objects.full_name(pod)} stays nominated for {name}"):
                    _withdraw(cluster, pod)


def _nominate(cluster: Cluster, node: Tree, key: str) -> Tree | None:
    """Return the pod that is now nominated for the node, or None if no pod waits for its GPUs."""
    name = objects.name(node)
    for _ in range(MOST_CONFLICTS):
        waiting = cluster.list(kinds.POD, fields=_WAITING)
        left_behind = [pod for pod in waiting if _nominated_for(pod) == name]
        fitting = [pod for pod in waiting if _waits_for(pod, node, key)]
        if not (left_behind or fitting):
            return None
        pod = min(left_behind or fitting, key=_gpus)
        with _unless_changed():
            return _write(cluster, pod, name)
    raise ClusterError("the pods that wait for it keep changing")


def _withdraw(cluster: Cluster, pod: Tree) -> None:
    for _ in range(MOST_CONFLICTS):
        current = cluster.get(kinds.POD, objects.name(pod), objects.namespace(pod))
        if not current or dig(current, "spec.nodeName") or _nominated_for(current) != _nominated_for(pod):
            return
        with _unless_changed():
            _write(cluster, current, None)
            return
    raise ClusterError(f"pod {objects.full_name(pod)} keeps changing")


def _write(cluster: Cluster, pod: Tree, node: str | None) -> Tree:
    """Nominate the pod for this node, or with None undo that. A scheduler's later nomination stays."""
    conditions = [each for each in dig(pod, "status.conditions", []) if each["type"] != POD_CONDITION]
    if node:
        conditions.append({"type": POD_CONDITION, "status": "True", "reason": "Nominated", "message": node})
    status: Tree = {"conditions": conditions}
    if dig(pod, "status.nominatedNodeName") in (None, _nominated_for(pod)):
        status["nominatedNodeName"] = node
    changes = {"metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]}, "status": status}
    return cluster.patch(kinds.POD, objects.name(pod), changes, objects.namespace(pod), subresource="status")


def _waits_for(pod: Tree, node: Tree, key: str) -> bool:
    """Return whether Karpenter looks for GPUs for the pod, and only the admission taint keeps it off this node."""
    is_provisionable = objects.condition(pod, "PodScheduled").get("reason") == UNSCHEDULABLE and not (
        dig(pod, "status.nominatedNodeName") or _nominated_for(pod) or objects.is_deleting(pod)
    )
    if not (is_provisionable and 0 < _gpus(pod) <= nodes.allocatable_gpus(node)):
        return False
    obstacles = selection.untolerated(pod, dig(node, "spec.taints", []))
    is_held_by_admission = bool(obstacles) and all(is_admission_taint(dict(each), key) for each in obstacles)
    return is_held_by_admission and selection.selects(selection.terms_of(pod), node)


def _gpus(pod: Tree) -> int:
    return int(effective_requests(pod, GPU_RESOURCE).get(GPU_RESOURCE, 0))


def _nominated_for(pod: Tree) -> str | None:
    return objects.condition(pod, POD_CONDITION).get("message")


@contextmanager
def _unless_changed() -> Iterator[None]:
    """Leave the block if the pod that it writes has changed or gone since it was read."""
    try:
        yield
    except ApiError as error:
        if error.status not in (404, 409):
            raise


@contextmanager
def _logging_failure(consequence: str) -> Iterator[None]:
    try:
        yield
    except ClusterError as error:
        _log.warning("%s: %s", consequence, error)
