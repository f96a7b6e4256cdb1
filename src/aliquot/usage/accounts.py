"""Adds a cluster's cards up by pod, queue and namespace, and counts the cards that its pods need. It reads nothing."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache

from aliquot.cluster.memory_use.figures import Unread
from aliquot.model.gpu_request import GpuRequest
from aliquot.usage import packing
from aliquot.usage.bookings import BookingKind, ClusterBookings
from aliquot.usage.cards import CardLayout, CardShare, CardState, Figure, total
from aliquot.util.trees import Tree


def add_up(bookings: ClusterBookings, cards: Sequence[CardLayout], explain: Callable[[Unread], str]) -> Tree:
    """Return a cluster's `totals`, `cards`, `queues`, `namespaces` and `pods`."""

    def figure(found: Figure) -> Tree:
        return {"used_mib": _mib(found), "unmeasured": explain(found) if isinstance(found, Unread) else None}

    smallest = cache(lambda card_mib: _smallest_share(bookings.requests, card_mib))
    card_rows = [_card_row(card, smallest(card.node.card_mib)) | figure(card.used) for card in cards]
    placed: dict[str, list[tuple[CardLayout, CardShare]]] = defaultdict(list)
    for card in cards:
        for share in card.shares:
            placed[share.pod.full_name].append((card, share))
    pod_rows = [
        _pod_row(places) | figure(total(share.used for _, share in places))
        for _, places in sorted(placed.items())
    ]
    # No pod holds anything on an idle card, so that card's figure is needed only if there is no other.
    used = _sums([row for row in card_rows if row["tenants"]] or card_rows)
    totals = {
        "capacity_mib": sum(row["capacity_mib"] for row in card_rows),
        **used,
        **{key: sum(row[key] for row in card_rows) for key in ("free_mib", "stranded_mib", "gpus")},
        "pods": len(pod_rows),
        "waiting_pods": bookings.waiting,
    }
    return {
        "totals": totals,
        "cards": card_rows,
        "queues": _grouped(pod_rows, "queue"),
        "namespaces": _grouped(pod_rows, "namespace"),
        "pods": pod_rows,
    }


def cards_needed(cards: Sequence[CardLayout], resized: Mapping[str, int] | None) -> Tree:
    """Return how many cards the pods have now, and would need otherwise. `resized` has new shares by pod UID."""
    pods = {share.pod.uid: share.pod for card in cards for share in card.shares}.values()
    packed, at_least = _packed(cards, {})
    return {
        "now": sum(map(_in_use, cards)),
        "without_sharing": sum(1 if pod.kind is BookingKind.SLICE else pod.devices for pod in pods),
        "best_packing": packed,
        "lower_bound": at_least,
        "with_suggestions": None if resized is None else _packed(cards, resized)[0],
    }


def _mib(figure: Figure) -> int | None:
    return None if isinstance(figure, Unread) else figure


def _smallest_share(requests: Iterable[GpuRequest], card_mib: int) -> int:
    return min((request.booked_mib(card_mib) or 0 for request in requests), default=0)


def _card_row(card: CardLayout, smallest_share: int) -> Tree:
    is_stranded = card.state is CardState.SHARED and card.free_mib < smallest_share
    return {
        "node": card.node.name,
        "uuid": card.uuid,
        "model": card.node.model,
        "pool": card.node.pool,
        "state": card.state.value,
        "gpus": card.gpus,
        "capacity_mib": card.capacity_mib,
        "booked_mib": card.booked_mib,
        "free_mib": card.free_mib,
        "stranded_mib": card.free_mib if is_stranded else 0,
        "driver_mib": _mib(card.driver),
        "tenants": [
            {
                "pod": share.pod.full_name,
                "queue": share.pod.queue,
                "booked_mib": share.booked_mib,
                "used_mib": _mib(share.used),
            }
            for share in sorted(card.shares, key=lambda each: (each.pod.queue or "", each.pod.full_name))
        ],
    }


def _pod_row(places: list[tuple[CardLayout, CardShare]]) -> Tree:
    card, share = places[0]
    pod = share.pod
    return {
        "namespace": pod.namespace,
        "name": pod.name,
        "queue": pod.queue,
        "workload": f"{pod.workload.kind}/{pod.workload.name}",
        "node": card.node.name,
        "cards": [card.uuid for card, _ in places if card.uuid],
        "kind": pod.kind.value,
        "devices": pod.devices,
        "booked_mib": pod.share_mib * pod.devices,
        "limit_mib": pod.limit_mib and pod.limit_mib * pod.devices,
    }


def _sums(rows: Collection[Tree]) -> Tree:
    """Return the rows' bookings and use. `measured_mib` is the use of those that have a figure, if any has."""
    figures = [row["used_mib"] for row in rows if row["used_mib"] is not None]
    return {
        "booked_mib": sum(row["booked_mib"] for row in rows),
        "used_mib": sum(figures) if len(figures) == len(rows) else None,
        "measured_mib": sum(figures) if figures or not rows else None,
    }


def _grouped(pods: Iterable[Tree], key: str) -> list[Tree]:
    groups = defaultdict(list)
    for pod in pods:
        groups[pod[key]].append(pod)
    rows = [{"name": name, "pods": len(members), **_sums(members)} for name, members in groups.items()]
    return sorted(rows, key=lambda row: (-row["booked_mib"], row["name"] or ""))


def _in_use(card: CardLayout) -> int:
    if card.state is CardState.SLICED:
        return min(card.gpus, len(card.shares))
    return int(bool(card.shares))


def _packed(cards: Iterable[CardLayout], resized: Mapping[str, int]) -> tuple[int, int]:
    """Return the cards of the best packing that was found, and a lower bound.

    A pod stays in its pool and on its model, and KAI never puts two compute modes on one card.
    """
    alike, sliced = defaultdict(list), 0
    for card in cards:
        if card.state is CardState.SLICED:
            sliced += _in_use(card)
        elif card.shares:
            node = card.node
            alike[node.pool, node.model, node.card_mib, card.shares[0].pod.compute_mode].append(card)
    packed = at_least = sliced
    for (_, _, card_mib, _), members in alike.items():
        every, movable, fixed, is_valid = list[int](), list[int](), 0, True
        for card in members:
            sizes = [resized.get(share.pod.uid, share.booked_mib) for share in card.shares]
            sizes = [min(max(size, 1), card_mib) for size in sizes]
            every += sizes
            is_valid &= sum(sizes) <= card_mib
            # Each share of a fraction on several cards needs a card of its own, which it has where it is.
            if sum(sizes) <= card_mib and any(len(share.pod.groups) > 1 for share in card.shares):
                fixed += 1
            else:
                movable += sizes
        found = fixed + packing.fewest_cards(movable, card_mib)
        packed += min(found, len(members)) if is_valid else found
        at_least += packing.lower_bound(every, card_mib)
    return packed, at_least
