"""The marks with which aliquot keeps the GPU Operator from restarting a node's driver.

They are on the nodes themselves, so the run after a killed one finds them, and they tell our label and our
cordon from those that a person set, which stay.
"""

from collections.abc import Iterable, Iterator

from aliquot.deploy.plan.model import MetadataPatch
from aliquot.kube import ApiError, Cluster, kinds
from aliquot.upstream.node_labels import (
    UPGRADE_DONE,
    UPGRADE_FAILED,
    UPGRADE_REQUIRED,
    UPGRADE_SKIP_LABEL,
    UPGRADE_STATE_LABEL,
)
from aliquot.util import objects
from aliquot.util.trees import Tree, dig

SKIP_LABEL = UPGRADE_SKIP_LABEL
HELD = "aliquot.dev/driver-held"
CORDONED = "aliquot.dev/driver-cordoned"
# Source: NVIDIA/gpu-operator@v26.7.0 vendor/github.com/NVIDIA/k8s-operator-libs/pkg/upgrade/consts.go
# Source: NVIDIA/gpu-operator@v26.7.0 cmd/gpu-operator/main.go
_WAS_CORDONED = "nvidia.com/gpu-driver-upgrade.node-initial-state.unschedulable"
DONE, REQUIRED, FAILED = UPGRADE_DONE, UPGRADE_REQUIRED, UPGRADE_FAILED


def is_held(node: Tree) -> bool:
    return HELD in objects.annotations(node)


def is_skipped_by_user(node: Tree) -> bool:
    return objects.labels(node).get(SKIP_LABEL) == "true" and not is_held(node)


def is_cordoned_by_us(node: Tree) -> bool:
    return CORDONED in objects.annotations(node)


def state_of(node: Tree) -> str:
    return objects.labels(node).get(UPGRADE_STATE_LABEL) or DONE


def hold(cluster: Cluster, node: Tree) -> None:
    _mark(cluster, node, {SKIP_LABEL: "true"}, {HELD: "true"})


def let_through(cluster: Cluster, node: Tree) -> None:
    """Hand the node to the operator, for another try if it had failed. It is still ours."""
    state = state_of(node)
    # The operator noted cordons when it first saw the change, and would lift one that a person has set since.
    keeps_cordon = state == REQUIRED and dig(node, "spec.unschedulable") and not is_cordoned_by_us(node)
    labels = {SKIP_LABEL: None} | ({UPGRADE_STATE_LABEL: REQUIRED} if state == FAILED else {})
    _mark(cluster, node, labels, {_WAS_CORDONED: "true"} if keeps_cordon else {})


def declare_done(cluster: Cluster, node: Tree) -> None:
    _mark(cluster, node, {UPGRADE_STATE_LABEL: DONE}, {})


def release(cluster: Cluster, node: Tree) -> None:
    _mark(cluster, node, {SKIP_LABEL: None}, {HELD: None})


def edits_to_drop(every_node: Iterable[Tree]) -> Iterator[MetadataPatch]:
    """For when the GPU Operator itself goes."""
    for node in filter(is_held, every_node):
        marks = {"labels": {SKIP_LABEL: None}, "annotations": {HELD: None, CORDONED: None}}
        left = "; it stays cordoned" * is_cordoned_by_us(node)
        yield MetadataPatch(kinds.NODE, objects.name(node), marks, f"drop the hold on its driver{left}")


def cordon(cluster: Cluster, node: Tree) -> None:
    if not dig(node, "spec.unschedulable"):
        _mark(cluster, node, {}, {CORDONED: "true"}, spec={"unschedulable": True})


def uncordon(cluster: Cluster, node: Tree) -> None:
    if is_cordoned_by_us(node):
        _mark(cluster, node, {}, {CORDONED: None}, spec={"unschedulable": None})


def _mark(cluster: Cluster, node: Tree, labels: Tree, annotations: Tree, **rest: Tree) -> None:
    """A node that an autoscaler has just removed needs no mark."""
    try:
        changes = {"metadata": {"labels": labels, "annotations": annotations}, **rest}
        cluster.patch(kinds.NODE, objects.name(node), changes)
    except ApiError as error:
        if error.status != 404:
            raise
