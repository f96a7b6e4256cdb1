"""Lays a node's pods out on its cards, and gives each the figure that was measured for it. It reads nothing."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from aliquot.cluster.memory_use.figures import MemoryFigures, NodeReading, Unread, UnreadCause
from aliquot.upstream.exporters import DCGM_EXPORTER
from aliquot.usage.bookings import BookedNode, BookingKind, PodBooking

Figure = int | Unread
"""An amount in MiB, or why there is none."""


class CardState(StrEnum):
    """How a card is given out. Scripts depend on these values."""

    SHARED = "shared"
    WHOLE = "whole"
    SLICED = "time-sliced"
    IDLE = "idle"


@dataclass(frozen=True)
class CardShare:
    """One pod's part of one card."""

    pod: PodBooking
    booked_mib: int
    used: Figure


@dataclass
class CardLayout:
    """A card with its pods. All cards of a time-sliced node are one, since nothing shows which a pod is on."""

    node: BookedNode
    state: CardState
    uuid: str | None
    driver: Figure
    """All that is in use on it, by the driver's count."""
    shares: list[CardShare] = field(default_factory=list)
    gpus: int = 1
    """The number of cards that it stands for. It is 0 for a booking that the node has no card left for."""

    @property
    def capacity_mib(self) -> int:
        return self.gpus * self.node.card_mib

    @property
    def booked_mib(self) -> int:
        return sum(share.booked_mib for share in self.shares)

    @property
    def free_mib(self) -> int:
        return max(0, self.capacity_mib - self.booked_mib)

    @property
    def used(self) -> Figure:
        """What its pods hold. The driver's figure stands in if a pod has none of its own."""
        if not self.shares:
            return self.driver if isinstance(self.driver, Unread) else 0
        of_pods = total(share.used for share in self.shares)
        return self.driver if isinstance(of_pods, Unread) else of_pods


def total(figures: Iterable[Figure]) -> Figure:
    """Return the sum, or the first reason why a part of it is missing."""
    mib = 0
    for figure in figures:
        if isinstance(figure, Unread):
            return figure
        mib += figure
    return mib


def lay_out(node: BookedNode, reading: NodeReading) -> list[CardLayout]:
    """Return the node's cards: the shared ones, the whole ones and then the idle ones."""
    shared = list(_shared_cards(node, reading))
    if node.slices > 1:
        return [_sliced_cards(node, reading.of_cards, shared)]
    cards = [*shared, *_unshared_cards(node, reading.of_cards, shared)]
    for surplus in cards[node.cards :]:
        surplus.gpus = 0
    return cards


def _of_card(figures: MemoryFigures | Unread, uuid: str | None) -> Figure:
    if isinstance(figures, Unread):
        return figures
    if not figures.by_card or (uuid and uuid not in figures.by_card):
        return Unread(UnreadCause.NO_SAMPLE, figures.exporter)
    return figures.by_card[uuid] if uuid else Unread(UnreadCause.NO_HOLDER, DCGM_EXPORTER)


def _shared_cards(node: BookedNode, reading: NodeReading) -> Iterator[CardLayout]:
    sharers = defaultdict(list)
    for pod in node.pods:
        for group in pod.groups:
            sharers[group].append(pod)
    for group, pods in sorted(sharers.items()):
        uuid = node.reserved.get(group) or None
        shares = [CardShare(pod, pod.share_mib, _of_fraction(pod, uuid, reading.of_pods)) for pod in pods]
        driver = _of_card(reading.of_cards, uuid) if uuid else Unread(UnreadCause.UNKNOWN_CARD)
        yield CardLayout(node, CardState.SHARED, uuid, driver, shares)


def _of_fraction(pod: PodBooking, uuid: str | None, figures: MemoryFigures | Unread) -> Figure:
    held: Mapping[str, int] = {}
    if isinstance(figures, MemoryFigures):
        held = figures.by_pod.get(pod.uid) or figures.by_pod.get(pod.full_name, {})
    if held and pod.devices == 1:
        return sum(held.values())
    if uuid and uuid in held:
        return held[uuid]
    if not pod.is_running:
        return Unread(UnreadCause.NOT_RUNNING)
    if isinstance(figures, Unread):
        return figures
    if pod.is_new:
        return Unread(UnreadCause.NEW_POD)
    return (
        Unread(UnreadCause.UNKNOWN_CARD)
        if held and not uuid
        else Unread(UnreadCause.NO_SAMPLE, figures.exporter)
    )


def _unshared_cards(
    node: BookedNode, figures: MemoryFigures | Unread, shared: list[CardLayout]
) -> list[CardLayout]:
    whole = [pod for pod in node.pods if pod.kind is BookingKind.WHOLE]
    idle = max(0, node.cards - len(shared) - sum(pod.devices for pod in whole))
    by_card, by_holder = ({}, {}) if isinstance(figures, Unread) else (figures.by_card, figures.by_holder)
    held = {pod.uid: found for pod in whole if len(found := by_holder.get(pod.full_name, {})) == pod.devices}
    others = sorted(by_card.keys() - {card.uuid for card in shared}.union(*held.values()))
    unnamed = [pod for pod in whole if pod.uid not in held]
    # Where the exporter names no pods, the other cards are known only if they must all be one pod's, or all idle.
    if len(unnamed) == 1 and not idle and len(others) == unnamed[0].devices:
        held[unnamed[0].uid] = {uuid: by_card[uuid] for uuid in others}

    cards, unknown = [], _of_card(figures, None)
    if by_card and unnamed and all(pod.is_new or not pod.is_running for pod in unnamed):
        unknown = Unread(UnreadCause.NEW_POD)
    for pod in whole:
        missing = unknown if pod.is_running else Unread(UnreadCause.NOT_RUNNING)
        own: list[tuple[str | None, Figure]] = [*sorted(held.get(pod.uid, {}).items())]
        for uuid, used in own or [(None, missing)] * pod.devices:
            driver = by_card[uuid] if uuid else missing
            cards.append(
                CardLayout(node, CardState.WHOLE, uuid, driver, [CardShare(pod, pod.share_mib, used)])
            )
    if not unnamed and len(others) == idle:
        return cards + [CardLayout(node, CardState.IDLE, uuid, by_card[uuid]) for uuid in others]
    return cards + [CardLayout(node, CardState.IDLE, None, unknown) for _ in range(idle)]


def _sliced_cards(node: BookedNode, figures: MemoryFigures | Unread, shared: list[CardLayout]) -> CardLayout:
    driver: Figure
    if isinstance(figures, Unread):
        driver = figures
    elif len(figures.by_card) == node.cards:
        driver = sum(figures.by_card.values())
    else:
        driver = Unread(UnreadCause.NO_SAMPLE, figures.exporter)
    shares = [share for card in shared for share in card.shares] + [
        CardShare(pod, pod.share_mib * pod.devices, Unread(UnreadCause.SLICED))
        for pod in node.pods
        if pod.kind is BookingKind.SLICE
    ]
    return CardLayout(node, CardState.SLICED if shares else CardState.IDLE, None, driver, shares, node.cards)
