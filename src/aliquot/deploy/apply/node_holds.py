"""Sets and drops the marks on a node with which aliquot decides when its driver restarts."""

from aliquot.deploy.apply.writes import patch_if_present
from aliquot.deploy.plan.driver_holds import (
    CORDONED,
    DONE,
    FAILED,
    HELD,
    REQUIRED,
    SKIP_LABEL,
    UNPROVED,
    is_cordoned_by_us,
    state_of,
)
from aliquot.kube import Cluster, kinds
from aliquot.upstream.node_labels import UPGRADE_STATE_LABEL, WAS_CORDONED_ANNOTATION
from aliquot.util import objects
from aliquot.util.trees import Tree, dig


def hold(cluster: Cluster, node: Tree) -> None:
    _mark(cluster, node, {SKIP_LABEL: "true"}, {HELD: "true"})


def let_through(cluster: Cluster, node: Tree) -> None:
    """Let the operator restart a held node's driver, or try again if that had failed."""
    state = state_of(node)
    # The operator noted cordons when it first saw the change, and would lift one that a person has set since.
    keeps_cordon = state == REQUIRED and dig(node, "spec.unschedulable") and not is_cordoned_by_us(node)
    labels = {SKIP_LABEL: None} | ({UPGRADE_STATE_LABEL: REQUIRED} if state == FAILED else {})
    _mark(cluster, node, labels, {WAS_CORDONED_ANNOTATION: "true"} if keeps_cordon else {})


def declare_done(cluster: Cluster, node: Tree) -> None:
    _mark(cluster, node, {UPGRADE_STATE_LABEL: DONE}, {})


def release(cluster: Cluster, node: Tree) -> None:
    _mark(cluster, node, {SKIP_LABEL: None, UNPROVED: None}, {HELD: None})


def demand_proof(cluster: Cluster, node: Tree) -> None:
    _mark(cluster, node, {UNPROVED: "true"}, {})


def drop_demand_for_proof(cluster: Cluster, node: Tree) -> None:
    _mark(cluster, node, {UNPROVED: None}, {})


def cordon(cluster: Cluster, node: Tree) -> None:
    if not dig(node, "spec.unschedulable"):
        _mark(cluster, node, {}, {CORDONED: "true"}, spec={"unschedulable": True})


def uncordon(cluster: Cluster, node: Tree) -> None:
    if is_cordoned_by_us(node):
        _mark(cluster, node, {}, {CORDONED: None}, spec={"unschedulable": None})


def _mark(cluster: Cluster, node: Tree, labels: Tree, annotations: Tree, **rest: Tree) -> None:
    changes = {"metadata": {"labels": labels, "annotations": annotations}, **rest}
    patch_if_present(cluster, kinds.NODE, objects.name(node), changes)
