"""This module reads Queue objects as the scheduler does: in KAI's units, with 0 for whatever is left out."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction

from aliquot.model.queues import RESOURCES, to_kai_units
from aliquot.upstream.node_labels import GPU_RESOURCE
from aliquot.util import objects, quantity
from aliquot.util.trees import Tree, dig

NAMES = {"gpu": "GPU", "cpu": "CPU", "memory": "memory"}


@dataclass(frozen=True)
class LiveShare:
    """A queue's settings for one resource, and its use of that resource."""

    quota: Fraction
    limit: Fraction
    weight: Fraction
    used: Fraction
    """This and the two below include the queue's children."""
    non_preemptible: Fraction
    requested: Fraction


@dataclass(frozen=True)
class LiveQueue:
    """A Queue on the cluster, with its place in the tree."""

    name: str
    display_name: str
    """The name that KAI uses for it in messages."""
    parent: str | None
    priority: int
    shares: dict[str, LiveShare]
    children: list[str] = field(default_factory=list)


def read_queues(items: Iterable[Tree]) -> dict[str, LiveQueue]:
    """Return the queues by name, each with its children."""
    tree = {
        objects.name(item): LiveQueue(
            objects.name(item),
            dig(item, "spec.displayName") or objects.name(item),
            dig(item, "spec.parentQueue") or None,
            dig(item, "spec.priority", 100),
            {resource: _share(item, resource) for resource in RESOURCES},
        )
        for item in sorted(items, key=objects.name)
    }
    for queue in tree.values():
        if queue.parent in tree:
            tree[queue.parent].children.append(queue.name)
    return tree


def ancestry(name: str, tree: Mapping[str, LiveQueue]) -> list[LiveQueue]:
    """Return a queue and those above it, as far as the root, a missing parent or a repeat."""
    chain: dict[str, LiveQueue] = {}
    while name in tree and name not in chain:
        chain[name] = tree[name]
        name = tree[name].parent or ""
    return list(chain.values())


def _share(item: Tree, resource: str) -> LiveShare:
    def declared(key: str) -> Fraction:
        return quantity.parse(dig(item, f"spec.resources.{resource}.{key}", "0"))

    def observed(key: str) -> Fraction:
        written = dig(item, f"status.{key}", {}).get(GPU_RESOURCE if resource == "gpu" else resource, "0")
        return round(to_kai_units(resource, written), 3)  # v0.18 counts a half as 0.49999

    return LiveShare(
        *map(declared, ("quota", "limit", "overQuotaWeight")),
        *map(observed, ("allocated", "allocatedNonPreemptible", "requested")),
    )
