"""Defines the part of a tenants' card that two small fractions have booked."""

from collections import Counter
from dataclasses import dataclass

from aliquot.suite.cluster.occupancy import SharedGpu
from aliquot.suite.gpu.booked_card import BookedCard
from aliquot.suite.gpu.card_room import RoomGauge
from aliquot.suite.gpu.small_fractions import MARGIN_MIB, SmallFractions
from aliquot.suite.outcomes import NoFreeGpu, RoomTaken, Untested
from aliquot.suite.pods.probes import ProbePod
from aliquot.util.trees import Tree


@dataclass(kw_only=True)
class SmallCard(BookedCard):
    """Here `a` is the prober and `b` its guard. Together they may allocate `sizes.tried_mib`, and run no kernel."""

    sizes: SmallFractions
    gauge: RoomGauge
    times_taken: Counter[str | None]
    """How often the room was found taken, for each card of the node. `was_full` adds to it."""

    is_beside_tenants = True
    overshoot_mib = MARGIN_MIB

    @property
    def evidence(self) -> Tree:
        return super().evidence | {"beside_tenants": True}

    def booking(self) -> SharedGpu:
        """Return the card as KAI has booked it now. Raise Untested if a pod has ended or a tenant may need the room."""
        group = self._group()
        if objection := self.gauge.room_on(group).objection():
            raise NoFreeGpu(f"{self.node}: the suite left the card that it had booked, since {objection}.")
        return group

    def confirm_room(self, pod: ProbePod) -> None:
        """Raise RoomTaken if the pod, which has just opened the card, has less free than the sizes count on."""
        total_mib, free_mib = pod.device["total_mib"], pod.device["free_mib"]
        if free_mib < min(total_mib, self.share_mib(pod)) - self.sizes.context_mib:
            raise self.was_full(
                f"{self.node}: CUDA tells {pod} that only {free_mib:,} of {total_mib:,} MiB are free. Either the "
                f"card is full, or a context takes more than the {self.sizes.context_mib:,} MiB booked for it."
            )

    def was_full(self, seen: str) -> Untested:
        self.times_taken[self.b.group] += 1
        return RoomTaken(seen, f"Look for a tenant of {self.uuid} that holds more than its share.")

    def share_mib(self, pod: ProbePod) -> int:
        return self.sizes.prober_limit_mib if pod is self.a else self.sizes.guard_limit_mib

    def limit_mib(self, pod: ProbePod, asked_mib: int | None = None) -> int:
        """Return the limit to hold the pod to. It is never above the one for which the guard has booked."""
        return min(super().limit_mib(pod, asked_mib), self.share_mib(pod))

    def usable_mib(self, limit_mib: int, processes: int = 1) -> int:
        usable_mib = min(limit_mib - processes * self.sizes.context_mib, self.sizes.tried_mib)
        return max(usable_mib, MARGIN_MIB)
