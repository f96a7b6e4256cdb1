"""Represents queues in KAI's own units, whether they were written in the short form or as manifests."""

from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from aliquot.util import quantity
from aliquot.util.trees import Tree

UNLIMITED = Fraction(-1)
RESOURCES = ("gpu", "cpu", "memory")
QUEUE_LABEL_PREFIX = "queue.aliquot.dev/"
"""With a queue's name, this is the label of each namespace that the queue belongs to."""

_PER_BASE_UNIT = {"gpu": Fraction(1), "cpu": Fraction(1000), "memory": Fraction(1, 10**6)}
"""KAI counts GPUs, millicores and megabytes."""

_DEFAULT_QUOTA = {"gpu": 0, "cpu": "unlimited", "memory": "unlimited"}
"""A CPU or memory quota of 0 would keep out every non-preemptible pod, whatever the GPU quota."""


class Share(NamedTuple):
    """A queue's quota and limit of one resource, in KAI's units."""

    quota: Fraction
    limit: Fraction


@dataclass(frozen=True)
class Queue:
    """A KAI queue that the inventory declares."""

    name: str
    parent: str | None
    shares: dict[str, Share]
    where: str
    """The variable or file that defines it."""
    definition: Tree = field(repr=False)
    """The short form, or the manifest, as the tenancy chart takes it."""
    is_manifest: bool = False
    namespaces: tuple[str, ...] = ()


def to_kai_units(resource: str, amount: str | float) -> Fraction:
    """Return a Kubernetes quantity, or `unlimited`, in KAI's units for the resource."""
    return UNLIMITED if amount == "unlimited" else quantity.parse(amount) * _PER_BASE_UNIT[resource]


def describe(resource: str, amount: Fraction) -> str:
    """Return an amount in KAI's units as text for people, such as `1.5 GPUs`."""
    if amount == UNLIMITED:
        return "unlimited"
    value = float(amount / _PER_BASE_UNIT[resource])
    if resource == "memory":
        return f"{value / 2**30:g} GiB" if value >= 2**30 else f"{value / 2**20:g} MiB"
    return f"{value:g} {'GPU' if resource == 'gpu' else 'core'}{'' if value == 1 else 's'}"


def from_short_form(entry: Tree, where: str) -> Queue:
    """Return the Queue for an entry of `aliquot_queues` that has passed the schema."""
    shares = {
        resource: Share(
            to_kai_units(resource, entry.get(resource, {}).get("quota", _DEFAULT_QUOTA[resource])),
            to_kai_units(resource, entry.get(resource, {}).get("limit", "unlimited")),
        )
        for resource in RESOURCES
    }
    definition = {key: value for key, value in entry.items() if key != "namespaces"}
    namespaces = tuple(entry.get("namespaces", ()))
    return Queue(entry["name"], entry.get("parent"), shares, where, definition, namespaces=namespaces)
