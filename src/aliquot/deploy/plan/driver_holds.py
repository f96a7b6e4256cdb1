"""Reads the marks with which aliquot keeps the GPU Operator from restarting a node's driver.

The marks are on the nodes themselves, so the run after a killed one finds them. They tell aliquot's label and
cordon from those that a person set, which stay.
"""

from collections.abc import Iterable, Iterator

from aliquot.deploy.plan.model import MetadataPatch
from aliquot.kube import kinds
from aliquot.upstream.node_labels import (
    UPGRADE_DONE,
    UPGRADE_FAILED,
    UPGRADE_REQUIRED,
    UPGRADE_SKIP_LABEL,
    UPGRADE_STATE_LABEL,
)
from aliquot.util import objects
from aliquot.util.trees import Tree

SKIP_LABEL = UPGRADE_SKIP_LABEL
HELD = "aliquot.dev/driver-held"
CORDONED = "aliquot.dev/driver-cordoned"
UNPROVED = "aliquot.dev/driver-unproved"
"""This label is on a node from just before its driver restarts until a run has seen the end of its proof."""
DONE, REQUIRED, FAILED = UPGRADE_DONE, UPGRADE_REQUIRED, UPGRADE_FAILED


def is_held(node: Tree) -> bool:
    return HELD in objects.annotations(node)


def is_skipped_by_user(node: Tree) -> bool:
    return objects.labels(node).get(SKIP_LABEL) == "true" and not is_held(node)


def is_cordoned_by_us(node: Tree) -> bool:
    return CORDONED in objects.annotations(node)


def owes_proof(node: Tree) -> bool:
    return UNPROVED in objects.labels(node)


def state_of(node: Tree) -> str:
    """Return the state that the GPU Operator's driver upgrade has given the node."""
    return objects.labels(node).get(UPGRADE_STATE_LABEL) or DONE


def edits_to_drop(every_node: Iterable[Tree]) -> Iterator[MetadataPatch]:
    """Yield the patches that drop every hold, for when the GPU Operator is uninstalled."""
    for node in filter(is_held, every_node):
        marks = {"labels": {SKIP_LABEL: None, UNPROVED: None}, "annotations": {HELD: None, CORDONED: None}}
        left = "; it stays cordoned" * is_cordoned_by_us(node)
        yield MetadataPatch(
            kinds.NODE, objects.name(node), marks, f"let the GPU Operator upgrade its driver again{left}"
        )
