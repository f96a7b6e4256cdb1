"""Steers a prober and its guard onto one card that is safe to use, although KAI alone chooses the card.

A pod that lands elsewhere stays, and never touches its GPU. It takes up the room that drew it there, so that KAI
chooses differently for the next one.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from aliquot.suite.gpu.card_room import CardRoom, why_no_room
from aliquot.suite.gpu.small_fractions import SmallFractions
from aliquot.suite.outcomes import NoFreeGpu

_MOST_PODS_FOR_A_GPU = 4


class Part(StrEnum):
    """What a small fraction is for. The value is the start of its pod's name."""

    PROBER = "prober"
    GUARD = "guard"
    PLACEHOLDER = "placeholder"


class Placed(NamedTuple):
    """A small fraction that KAI has bound, with KAI's id for its card."""

    part: Part
    group: str


@dataclass(frozen=True)
class SmallBooking:
    """This books small fractions on one node. It submits only what fits in room that it has just seen free."""

    node: str
    gpu_count: int
    sizes: SmallFractions
    read_rooms: Callable[[], Mapping[str, CardRoom]]
    place: Callable[[Part, int], str]
    """It binds a fraction of so many MiB on the node, and returns KAI's id for its card."""

    def book(self, *running: Placed) -> tuple[int, int]:
        """Place pods until a safe card has a prober and a guard. Return their positions among the placed pods.

        The pods that are `running` already come first in that order.
        """
        placed = list(running)
        rooms = self.read_rooms()
        while not (pair := self._pair_among(placed, rooms)):
            part, mib = self._next_pod(placed, rooms)
            if len(placed) >= _MOST_PODS_FOR_A_GPU * (self.gpu_count + 1):
                raise NoFreeGpu(f"{self.node}: KAI keeps placing the suite's pods on different GPUs.")
            placed.append(Placed(part, self.place(part, mib)))
            rooms = self.read_rooms()
        return pair

    def _pair_among(self, placed: list[Placed], rooms: Mapping[str, CardRoom]) -> tuple[int, int] | None:
        for group, room in rooms.items():
            prober, guard = Placed(Part.PROBER, group), Placed(Part.GUARD, group)
            if prober in placed and guard in placed and not room.objection():
                return placed.index(prober), placed.index(guard)
        return None

    def _next_pod(self, placed: list[Placed], rooms: Mapping[str, CardRoom]) -> tuple[Part, int]:
        """Return the pod to submit next, and its size. Raise NoFreeGpu if no card can take the pair."""
        sizes = {Part.GUARD: self.sizes.guard_mib, Part.PROBER: self.sizes.prober_mib}
        lacking = {group: [part for part in sizes if Placed(part, group) not in placed] for group in rooms}
        hopeful = {
            group: parts
            for group, parts in lacking.items()
            if not rooms[group].objection(sum(sizes[part] for part in parts))
        }
        if not hopeful:
            raise NoFreeGpu(f"{self.node}: {why_no_room(dict(rooms), self.sizes.booked_mib)}.")

        # KAI would go on choosing a card that is of no use, so one pod takes away what makes it the first choice.
        if placed and (last := placed[-1]).part in sizes and last.group in rooms.keys() - hopeful.keys():
            rest_mib, best_mib = (
                rooms[last.group].unbooked_mib,
                max(rooms[each].unbooked_mib for each in hopeful),
            )
            is_packing = rest_mib + sizes[last.part] < best_mib
            mib = rest_mib if is_packing else rest_mib - best_mib + 1
            if mib >= self.sizes.prober_mib:
                return Part.PLACEHOLDER, mib

        # The guard goes first, being the larger. Where KAI spreads, guards also level the cards in fewer pods.
        needs_only_prober = [Part.PROBER] in hopeful.values() and [Part.GUARD] not in hopeful.values()
        part = Part.PROBER if needs_only_prober else Part.GUARD
        return part, sizes[part]
