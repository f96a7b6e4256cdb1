"""Bookings are a private copy of a snapshot, in which planned pods take room on nodes and in queues."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from itertools import count
from typing import NamedTuple

from aliquot.cluster import pods
from aliquot.fit import delivery, limits
from aliquot.fit.planned_pod import PlannedPod
from aliquot.fit.pod_fields import with_metadata, with_spec
from aliquot.kube import kinds
from aliquot.model.modes import Mode
from aliquot.upstream.node_labels import GPU_RESOURCE
from aliquot.util import objects, quantity
from aliquot.util.trees import Tree, dig
from aliquot.why import fit, kept_fields
from aliquot.why.quota_violations import chain_of, is_non_preemptible
from aliquot.why.snapshot import ANYWHERE, Scope, Snapshot
from aliquot.why.stack import ObservedStack


class ObservedKai(NamedTuple):
    """What KAI's answer to a dry run shows, for a user who may not read KAI's own objects."""

    mode: Mode | None = None
    version: str | None = None


@dataclass(frozen=True)
class PlannedBooking:
    """The room that one pod takes."""

    context: PlannedPod
    node: Tree | None
    """This is None for a node that has yet to be started, or that was not seen."""
    occupant: Tree
    opens_gpu: bool = False
    """Whether it is the first fraction on one of its GPUs."""


class Bookings:
    """The use of nodes and queues as pods are added and taken away. The snapshot that it was given stays as it is."""

    def __init__(self, seen: Snapshot, kai: ObservedKai) -> None:
        self._seen, self._kai, self._ids = seen, kai, count()
        self.snapshot = copy_of(seen, seen)
        self.stack = ObservedStack(self.snapshot, *seen.inventory)
        self.stack.mode = self.stack.mode or kai.mode
        self.stack.version = self.stack.version or kai.version

    def emptied(self) -> "Bookings":
        """Return the bookings of the same cluster once every pod that will ever end has ended."""

        def stays(pod: Tree) -> bool:
            is_stuck = pods.is_reservation(pod) and pods.trouble(pod)
            return bool(
                is_stuck or dig(pods.controller(pod), "kind") in (kinds.DAEMON_SET.kind, kinds.NODE.kind)
            )

        idle = copy_of(
            self._seen, (each for each in self._seen if each["kind"] != kinds.POD.kind or stays(each))
        )
        for queue in idle.seen(kinds.QUEUE):
            idle.add(kinds.QUEUE, queue | {"status": {"childQueues": dig(queue, "status.childQueues", [])}})
        idle.covered.add(Scope(kinds.POD.kind, ANYWHERE))
        return Bookings(idle, self._kai)

    def without_nodes(self) -> "Bookings":
        """Return a copy in which the nodes count as unknown, so that only the queues can stop a pod."""
        blind = copy_of(self.snapshot, self.snapshot)
        blind.covered.discard(Scope(kinds.NODE.kind))
        return Bookings(blind, self._kai)

    def book(self, context: PlannedPod, node: Tree | None) -> PlannedBooking:
        """Put a pod on a node that has room for it, and charge its queues. A fraction joins the fullest GPUs."""
        request, occupant, opens_gpu = context.request, context.pod, False
        if node and request.is_fraction:
            shared, share = fit.shared_gpus(context, node), request.share_of(self.stack.card_mib(node))
            joined = [
                each for each in sorted(shared, key=lambda each: -shared[each]) if shared[each] + share <= 1
            ]
            fresh = [f"planned-{next(self._ids)}" for _ in range(request.device_count - len(joined))]
            labels = delivery.group_labels((joined + fresh)[: request.device_count])
            occupant, opens_gpu = (
                with_metadata(occupant, labels=objects.labels(occupant) | labels),
                bool(fresh),
            )
        if node:
            occupant = with_spec(occupant, nodeName=objects.name(node))
            self.stack.occupants.setdefault(objects.name(node), []).append(occupant)
        self._charge(context, node, 1)
        return PlannedBooking(context, node, occupant, opens_gpu)

    def release(self, booking: PlannedBooking) -> None:
        """Take a pod away. KAI gives up a shared GPU with its last fraction."""
        self._charge(booking.context, booking.node, -1)
        node = dig(booking.occupant, "spec.nodeName", "")
        left = [each for each in self.stack.occupants.get(node, []) if each is not booking.occupant]
        in_use = {group for each in left if not pods.is_reservation(each) for group in pods.groups_of(each)}
        given_up = set(pods.groups_of(booking.occupant)) - in_use
        if node:
            self.stack.occupants[node] = [each for each in left if given_up.isdisjoint(pods.groups_of(each))]

    def buy(self, node_pool: Tree, gpus: int) -> None:
        """Count GPUs that an autoscaler would start against their NodePool's limit."""
        used = _plus(dig(node_pool, "status.resources", {}), {GPU_RESOURCE: Fraction(gpus)})
        self.snapshot.add(
            kinds.NODE_POOL, node_pool | {"status": dig(node_pool, "status", {}) | {"resources": used}}
        )

    def _charge(self, context: PlannedPod, node: Tree | None, sign: int) -> None:
        if context.is_pinned:
            return
        request = context.request
        amounts = {name: sign * context.resources.get(name, Fraction(0)) for name in ("cpu", "memory")}
        amounts[GPU_RESOURCE] = sign * (request.gpus + limits.portion(context, node) * request.device_count)
        keys = ["allocated"]
        if context.attempt(lambda: is_non_preemptible(context), False):
            keys.append("allocatedNonPreemptible")
        for queue in context.attempt(lambda: chain_of(context), None) or []:
            if item := self.snapshot.peek(kinds.QUEUE, queue.name):
                status = dig(item, "status", {})
                changed = {key: _plus(status.get(key, {}), amounts) for key in keys}
                self.snapshot.add(kinds.QUEUE, item | {"status": status | changed})


def copy_of(snapshot: Snapshot, items: Iterable[Tree]) -> Snapshot:
    """Return a snapshot that covers the same scopes, and holds these objects."""
    copy = Snapshot(snapshot.now)
    copy.covered, copy.refused, copy.inventory = (
        set(snapshot.covered),
        dict(snapshot.refused),
        snapshot.inventory,
    )
    for item in items:
        if kind := kept_fields.kind_of(item):
            copy.add(kind, item)
    return copy


def _plus(written: Tree, amounts: dict[str, Fraction]) -> Tree:
    """Return a list of resources with these amounts added. None goes below 0."""
    totals = {
        name: max(quantity.parse(written.get(name, "0")) + each, Fraction(0))
        for name, each in amounts.items()
    }
    return written | {name: f"{float(each):f}".rstrip("0").rstrip(".") for name, each in totals.items()}
