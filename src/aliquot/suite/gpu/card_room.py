"""Works out how much room each shared card has beside its tenants, and which cards the suite must leave alone."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from aliquot.cluster.gpu_requests import read_gpu_request
from aliquot.cluster.pods import compute_mode
from aliquot.suite.cluster.occupancy import NodeOccupancy, SharedGpu
from aliquot.suite.gpu.small_fractions import bookable_mib, portion_limit_mib
from aliquot.suite.guarantees import ModeGuarantees
from aliquot.upstream.pod_keys import TIME_SLICING
from aliquot.util import objects
from aliquot.util.trees import Tree
from aliquot.util.wording import some

IsUncapped = Callable[[Tree], bool]
"""A function that tells whether a tenant's pod may have no cap."""


@dataclass(frozen=True)
class CardRoom:
    """This is what a shared card has left, in MiB, at one moment."""

    unbooked_mib: int
    """What KAI would still book on it."""
    beyond_reach_mib: int
    """What is left once the suite's pods have their shares and every tenant is at its limit. It may be negative."""
    bursting: tuple[str, ...] = ()
    """The tenants whose limits are above their shares."""
    hazard: str | None = None
    """Why the suite must not touch the card, however much room it has."""

    def objection(self, wanted_mib: int = 0) -> str | None:
        """Return why the suite may not use what it has booked on this card and `wanted_mib` more, or None."""
        if self.hazard:
            return self.hazard
        if wanted_mib > self.unbooked_mib:
            return f"only {self.unbooked_mib:,} MiB of it are not booked"
        if wanted_mib > self.beyond_reach_mib:
            return (
                f"{some(self.bursting, 2) or 'a tenant'} has a limit that reaches into the room that is left"
            )
        return None


@dataclass(frozen=True)
class RoomGauge:
    """A RoomGauge measures the room on the shared cards of one node, from its occupancy."""

    card_mib: int
    guarantees: ModeGuarantees
    is_uncapped: IsUncapped

    def room_on(self, gpu: SharedGpu) -> CardRoom:
        # A pod that KAI has yet to bind holds no memory, and the card is measured again before each allocation.
        booked_mib = reach_mib = math.ceil(gpu.portion_being_bound * self.card_mib)
        bursting, hazards = [], []
        for pod in gpu.pods:
            name, (share_mib, limit_mib) = objects.full_name(pod), self._share_and_limit(pod)
            booked_mib += share_mib
            if name in gpu.ours:
                reach_mib += share_mib
                continue
            reach_mib += limit_mib
            if limit_mib > share_mib:
                bursting.append(name)
            if not share_mib:
                hazards.append(f"the request of {name} cannot be read")
            elif compute_mode(pod) != TIME_SLICING:
                hazards.append(f"{name} has it in the compute mode {compute_mode(pod)}")
            elif not self.guarantees.caps_memory or self.is_uncapped(pod):
                hazards.append(f"{name} is not known to be capped, and may be using the room")
        if not (gpu.ours or gpu.tenants):
            hazards.append("KAI is releasing it")
        unbooked_mib = max(0, bookable_mib(self.card_mib) - booked_mib)
        return CardRoom(unbooked_mib, self.card_mib - reach_mib, tuple(bursting), next(iter(hazards), None))

    def rooms(self, occupancy: NodeOccupancy) -> dict[str, CardRoom]:
        """Return the room on each shared card, by KAI's id for it."""
        return {group: self.room_on(gpu) for group, gpu in occupancy.groups.items()}

    def _share_and_limit(self, pod: Tree) -> tuple[int, int]:
        request = read_gpu_request(pod)
        if not (asked_mib := request.booked_mib(self.card_mib)):
            return 0, 0
        # From v0.18 KAI counts a bound pod by the request that its binder wrote, which has the portion rounded.
        share_mib = max(asked_mib, math.ceil(request.container_request_mib or 0))
        if self.guarantees.lends_memory:
            return share_mib, max(share_mib, math.ceil(request.limit_mib or 0))
        if request.fraction:
            percent = math.floor(request.fraction * 100 + 0.5)
            return share_mib, max(share_mib, self.card_mib * percent // 100)
        return share_mib, portion_limit_mib(asked_mib, self.card_mib)


def why_no_room(rooms: dict[str, CardRoom], wanted_mib: int) -> str | None:
    """Return why no card of a node without an idle one has so many MiB beside its tenants, or None if one has."""
    if not rooms:
        return "every GPU is in use"
    if not all(room.objection(wanted_mib) for room in rooms.values()):
        return None
    roomiest = max(rooms.values(), key=lambda room: room.unbooked_mib)
    return (
        f"every GPU is in use, and none has {wanted_mib:,} MiB for small fractions. "
        f"On the least booked, {roomiest.objection(wanted_mib)}"
    )
