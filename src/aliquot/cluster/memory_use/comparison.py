"""Holds one node's measured GPU memory against what its pods have booked. It reads nothing from a cluster."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from aliquot.cluster import caps, nodes, pods
from aliquot.cluster.caps.limits import ROUNDING, keyed_mib
from aliquot.cluster.gpu_requests import container_name, read_gpu_request
from aliquot.cluster.memory_use.figures import MemoryFigures, NodeReading, Unread, UnreadCause
from aliquot.model.gpu_request import DeviceKind
from aliquot.model.modes import Mode
from aliquot.util import objects
from aliquot.util.trees import Tree
from aliquot.util.wording import count, some

CONTEXT_MIB = 1024
"""The allowance for a CUDA context, which HAMi-core does not always count. An A100's takes about 420 MiB."""
ACCOUNTING_MIB = 512
"""The allowance for the difference between NVML's figure for a process and what the driver charges to its limit."""
DRIVER_MIB = 1024
"""The allowance for what the driver reserves on a card, which NVML counts as used, and for an MPS server."""


@dataclass(frozen=True)
class FractionUse:
    """What one fraction has booked on each of its cards, and what it holds there. Amounts are in MiB."""

    name: str
    """The pod's namespace/name."""
    uid: str
    node: str
    cards: tuple[str, ...]
    """The UUIDs of the cards that KAI booked for it, as far as reservation pods name them."""
    booked_mib: int | None
    limit_mib: int | None
    """The most that it may hold. It is above `booked_mib` if the pod may burst."""
    allowance_mib: int
    """How far a figure can be above the limit while the cap holds."""
    held: Mapping[str, int]
    """Its figure on each card, by UUID."""
    unread: Unread | None
    """Why the figure or the limit is missing, if either is."""
    is_deleted: bool = False
    """Whether the pod is shutting down. After a drain it may do so for longer than its reservation pod."""

    @property
    def used_mib(self) -> int | None:
        """The most that it holds on one card, since a limit is for each card."""
        return max(self.held.values(), default=None)

    @property
    def ceiling_mib(self) -> int | None:
        """The highest figure that is within the limit."""
        return None if self.limit_mib is None else self.limit_mib + self.allowance_mib

    @property
    def is_over(self) -> bool:
        return self.ceiling_mib is not None and (self.used_mib or 0) > self.ceiling_mib

    def __str__(self) -> str:
        if self.used_mib is None or self.limit_mib is None:
            return f"{self.name} on {self.node} was not measured: {self.unread}"
        return (
            f"{self.name} on {self.node} holds {self.used_mib:,} MiB, and its limit is {self.limit_mib:,} MiB"
        )


@dataclass(frozen=True)
class CardUse:
    """One shared card: the fractions that are booked on it, and the MiB that the driver says are in use."""

    node: str
    uuid: str
    fractions: tuple[str, ...]
    used_mib: int | None
    limits_mib: int | None
    """The sum of the fractions' limits."""
    unread: Unread | None
    """Why the card could not be held against its bookings, if it could not."""


@dataclass(frozen=True)
class CardExcess:
    """Memory in use that no booking accounts for."""

    node: str
    cards: tuple[str, ...]
    message: str
    suspects: tuple[str, ...] = ()
    """The fractions on the card that no figure of their own shows to be within their limit."""


@dataclass(frozen=True)
class NodeUse:
    """The measured use of one node's fractions and shared cards."""

    name: str
    reading: NodeReading
    fractions: tuple[FractionUse, ...]
    cards: tuple[CardUse, ...]
    excesses: tuple[CardExcess, ...]


def is_share_in_use(pod: Tree) -> bool:
    """Return whether the container that gets the pod's fraction is running. It may be an init container."""
    name = container_name(pod)
    return any(each["name"] == name and "running" in each.get("state", {}) for each in pods.statuses(pod))


def limit_mib(pod: Tree, card_mib: int | None, mode: Mode | None) -> int | None:
    """Return the most that a fraction may hold on each of its cards, or None if the pod does not show it."""
    # fractiond reads only the container's own annotations, into which KAI writes every other form of request.
    if mode is Mode.NV_FRACTIONS and (mib := keyed_mib(pod, "limit") or keyed_mib(pod, "request")):
        return mib
    return read_gpu_request(pod).booked_mib(card_mib or 0) or None


def compare(
    node: Tree, booked: Collection[Tree], judged: Collection[Tree], reading: NodeReading, mode: Mode | None
) -> NodeUse:
    """Return the use of the fractions in `judged` and of their cards.

    `booked` is every pod that may have held memory on the node when the figures were sampled.
    """
    name, uuids = objects.name(node), pods.reserved_uuids(booked)
    uses = {
        pod["metadata"]["uid"]: _fraction_use(pod, node, uuids, reading.of_pods, mode)
        for pod in (*booked, *judged)
        if caps.holds_share(pod)
    }
    subjects = tuple(uses[pod["metadata"]["uid"]] for pod in judged)
    sharers = defaultdict(list)
    for use in uses.values():
        for uuid in use.cards:
            sharers[uuid].append(use)
    elsewhere = _cards_booked_elsewhere(booked, {group for group, uuid in uuids.items() if uuid in sharers})
    is_sliced = nodes.replicas_on(node) > 1 and elsewhere > 0

    cards, excesses = [], []
    for uuid in sorted({uuid for use in subjects for uuid in use.cards}):
        cards.append(card := _card_use(name, uuid, sharers[uuid], reading.of_cards, is_sliced))
        if not card.unread and (excess := _excess(card, sharers[uuid], subjects, reading.of_cards)):
            excesses.append(excess)
    if isinstance(reading.of_cards, MemoryFigures):
        unshared = {uuid: mib for uuid, mib in reading.of_cards.by_card.items() if uuid not in sharers}
        unplaced = sum(not use.cards for use in uses.values())
        if excess := _unbooked(name, unshared, elsewhere + unplaced):
            excesses.append(excess)
    return NodeUse(name, reading, subjects, tuple(cards), tuple(excesses))


def _fraction_use(
    pod: Tree, node: Tree, uuids: Mapping[str, str], figures: MemoryFigures | Unread, mode: Mode | None
) -> FractionUse:
    card_mib = nodes.card_mib(node)
    limit = limit_mib(pod, card_mib, mode)
    held = {} if isinstance(figures, Unread) else figures.of_pod(pod)
    unread = None
    if not held and not is_share_in_use(pod):
        unread = Unread(UnreadCause.NOT_RUNNING)
    elif not held:
        unread = figures if isinstance(figures, Unread) else Unread(UnreadCause.NO_SAMPLE, figures.exporter)
    elif limit is None:
        unread = Unread(UnreadCause.UNKNOWN_LIMIT)
    # KAI works out HAMi-core's limit from the rounded portion of the card.
    rounding_mib = int((card_mib or 0) * ROUNDING)
    return FractionUse(
        objects.full_name(pod),
        pod["metadata"]["uid"],
        objects.name(node),
        tuple(sorted({uuids[group] for group in pods.groups_of(pod) if uuids.get(group)})),
        read_gpu_request(pod).booked_mib(card_mib or 0) or None,
        limit,
        ACCOUNTING_MIB if mode is Mode.NV_FRACTIONS else CONTEXT_MIB + rounding_mib,
        held,
        unread,
        objects.is_deleting(pod),
    )


def _card_use(
    node: str, uuid: str, sharers: list[FractionUse], figures: MemoryFigures | Unread, is_sliced: bool
) -> CardUse:
    limits = [use.limit_mib for use in sharers]
    total = None if None in limits else sum(filter(None, limits))
    used = None if isinstance(figures, Unread) else figures.by_card.get(uuid)
    unread = None
    if used is None:
        unread = figures if isinstance(figures, Unread) else Unread(UnreadCause.NO_SAMPLE, figures.exporter)
    elif total is None or is_sliced:
        unread = Unread(UnreadCause.SLICED if is_sliced else UnreadCause.UNKNOWN_LIMIT)
    return CardUse(node, uuid, tuple(sorted({use.name for use in sharers})), used, total, unread)


def _excess(
    card: CardUse,
    sharers: list[FractionUse],
    judged: Collection[FractionUse],
    figures: MemoryFigures | Unread,
) -> CardExcess | None:
    """Return what a card holds beyond its fractions' limits, or None if they account for its figure."""
    assert isinstance(figures, MemoryFigures)
    assert card.used_mib is not None
    suspects = [use for use in sharers if use.is_over or card.uuid not in use.held]
    names = tuple(sorted({use.name for use in suspects}))
    start = f"{card.node}: {card.uuid} holds {card.used_mib:,} MiB"
    if card.used_mib > DRIVER_MIB + sum(use.ceiling_mib or 0 for use in sharers):
        message = f"{start}, and is booked for at most {card.limits_mib:,} MiB by {some(card.fractions)}"
        return CardExcess(card.node, (card.uuid,), message, names)

    # An idle neighbour's unused share hides a pod that is over its own. Where one page has the card and the pods,
    # and so shows them at the same moment, a pod that has a figure counts with that and not with its limit.
    own = {use.uid: figures.by_pod.get(use.name, {}).get(card.uuid) for use in sharers}
    counted_mib = sum(filter(None, own.values()))
    uncounted = [use for use in sharers if own[use.uid] is None]
    limits_mib = sum(use.limit_mib or 0 for use in uncounted)
    allowance_mib = DRIVER_MIB + sum(use.allowance_mib for use in sharers)
    is_suspected = any(own[use.uid] is None and use in judged for use in suspects)
    if not is_suspected or card.used_mib <= counted_mib + limits_mib + allowance_mib:
        return None
    message = (
        f"{start}; HAMi-core accounts for {counted_mib:,} MiB of that, and has no account of "
        f"{some(use.name for use in uncounted)}, booked for at most {limits_mib:,} MiB"
    )
    return CardExcess(card.node, (card.uuid,), message, names)


def _cards_booked_elsewhere(booked: Iterable[Tree], shared_groups: set[str]) -> float:
    """Return how many cards, other than the shared ones, the pods may rightly use."""
    total = 0.0
    for pod in booked:
        if pods.is_reservation(pod) and pods.groups_of(pod)[0] in shared_groups:
            continue
        request = read_gpu_request(pod)
        total += sum(each.amount for each in request.devices if each.kind is not DeviceKind.OTHER)
        if request.claims:  # A pod does not show how many devices its claims are for.
            return math.inf
    return total


def _unbooked(node: str, unshared: Mapping[str, int], booked: float) -> CardExcess | None:
    """Return the excess if more unshared cards are in use than pods have requested. Pods do not show which they got."""
    busy = {uuid: mib for uuid, mib in sorted(unshared.items()) if mib > DRIVER_MIB + CONTEXT_MIB}
    if len(busy) <= booked:
        return None
    held = some(f"{uuid} holds {mib:,} MiB" for uuid, mib in busy.items())
    message = f"{node}: {held} with no fraction booked there, and pods have requested {count(int(booked), 'whole GPU')}"
    return CardExcess(node, tuple(busy), message)
