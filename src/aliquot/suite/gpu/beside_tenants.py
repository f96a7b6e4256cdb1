"""Puts small fractions on a node whose cards all have tenants, in the room that no tenant can reach."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from aliquot.suite.gpu.card_room import CardRoom, RoomGauge, why_no_room
from aliquot.suite.gpu.small_booking import Part, Placed, SmallBooking
from aliquot.suite.gpu.small_card import SmallCard
from aliquot.suite.gpu.small_fractions import SmallFractions, size_for, small
from aliquot.suite.outcomes import Failed, NoFreeGpu
from aliquot.suite.pods.probe_specs import NO_GPU, ProbeSpec
from aliquot.suite.pods.probes import CudaError, ProbePod
from aliquot.util.trees import Tree

if TYPE_CHECKING:
    from aliquot.suite.gpu.node_under_test import NodeUnderTest

_TRIES_ON_A_CARD = 2
"""A card whose room has been found taken this often is left alone for the rest of the check."""
_LACK_OF_MEMORY = (1, 2)
"""CUDA's errors for a context that does not fit: 2 from the driver, and 1 from HAMi-core's cuMemGetInfo."""


class BesideTenants:
    """This books and opens the small fractions of one node."""

    def __init__(self, node: "NodeUnderTest") -> None:
        self._node = node
        self._gauge = RoomGauge(node.card_mib, node.guarantees, self._is_uncapped)
        self._uncapped_by_uid: dict[str, bool] = {}
        self._times_taken: Counter[str | None] = Counter()
        self._pods: list[Tree] = []
        """The node's pods, as last seen."""

    def book(self, prober: ProbeSpec, processes: int) -> SmallCard:
        """Return a prober and its guard, running on one card that is safe to use. They have not touched it."""
        sizes = size_for(self._node.card_mib, self._node.guarantees, processes)
        return self._book(prober, sizes, self._read_rooms)

    def guard(self, prober: ProbePod, sizes: SmallFractions) -> SmallCard:
        """Return the card of a prober of these sizes that has opened it, with a new guard that has opened it too."""
        read_rooms = partial(self._rooms_for_guard, prober)
        room = read_rooms().get(prober.group or "")
        if objection := room.objection(sizes.guard_mib) if room else "KAI no longer books it":
            raise NoFreeGpu(
                f"{self._node.name}: the GPU of {prober} cannot take a guard of {sizes.guard_mib:,} MiB, "
                f"since {objection}."
            )
        card = self._book(NO_GPU, sizes, read_rooms, prober)
        card.b.device = _listed_device(card.b)
        if card.b.device:
            card.confirm_placement()
        self._open(card, card.b)
        return card

    def book_and_open(self, prober: ProbeSpec, processes: int) -> SmallCard:
        """Return a running prober and its guard. If they do not see the booked card, they have not opened any."""
        card = self.book(prober, processes)
        for pod in (card.a, card.b):
            pod.device = _listed_device(pod)
        if card.a.device and card.b.device and card.misplacement():
            return card
        for pod in sorted((card.a, card.b), key=lambda pod: bool(pod.device)):  # one with no GPU fails first
            self._open(card, pod)
        return card

    def book_and_open_guard(self, prober: ProbeSpec) -> SmallCard:
        """Return a prober that has not called CUDA, and a guard that has opened the card after seeing it alone."""
        card = self.book(prober, processes=1)
        # A list would be the prober's first CUDA call, so the guard's stands for both.
        card.a.device = card.b.device = _listed_device(card.b)
        if card.b.device:
            card.confirm_placement()
        self._open(card, card.b)
        return card

    def fraction(self, pods: int, devices: int) -> ProbeSpec:
        """Return the spec of a small fraction, if each of `devices` cards has room for `pods` of them."""
        node, rooms = self._node, self._read_rooms()
        mib = size_for(node.card_mib, node.guarantees).prober_mib
        if reason := why_no_room(rooms, pods * mib):
            raise NoFreeGpu(f"{node.name}: {reason}.")
        if sum(not room.objection(pods * mib) for room in rooms.values()) < devices:
            raise NoFreeGpu(f"{node.name}: fewer than {devices} of its GPUs have room for a small fraction.")
        node.need_room_for_probes(pods, beside=self._pods)
        return small(NO_GPU, "small", mib)

    def forget_taken_room(self) -> None:
        """Let a new check try the cards on which an earlier one found its memory in use."""
        self._times_taken.clear()

    def _book(
        self,
        prober: ProbeSpec,
        sizes: SmallFractions,
        read_rooms: Callable[[], dict[str, CardRoom]],
        *running_probers: ProbePod,
    ) -> SmallCard:
        node, asked_at, probes = self._node, time.monotonic(), list(running_probers)

        def place(part: Part, mib: int) -> str:
            node.need_room_for_probes(1, beside=self._pods)
            probes.append(probe := node.place(small(prober if part is Part.PROBER else NO_GPU, part, mib)))
            if probe.group is None:
                raise Failed(
                    f"{node.name}: {probe} was bound with no share of a GPU.", "Check KAI's sharing mode."
                )
            return probe.group

        booking = SmallBooking(node.name, node.gpu_count, sizes, read_rooms, place)
        running = [Placed(Part.PROBER, each.group or "") for each in running_probers]
        a, b = (probes[position] for position in booking.book(*running))
        node.remove(*(set(probes) - {a, b}))
        terms = node.name, node.card_mib, node.guarantees, node.occupancy, asked_at
        card = SmallCard(a, b, *terms, sizes=sizes, gauge=self._gauge, times_taken=self._times_taken)
        for pod in (a, b):
            pod.await_start()
        card.booking()  # which may have changed while an image was pulled
        return card

    def _open(self, card: SmallCard, pod: ProbePod) -> None:
        try:
            self._node.open(pod)
            card.confirm_room(pod)
        except CudaError as error:
            if error.cuda_error not in _LACK_OF_MEMORY or not card.a.device:
                raise
            raise card.was_full(error.finding.message) from None

    def _read_rooms(self) -> dict[str, CardRoom]:
        seen = self._node.occupancy()
        self._pods = seen.pods
        taken = "its unbooked memory was found to be in use"
        return {
            group: replace(room, hazard=taken) if self._times_taken[group] >= _TRIES_ON_A_CARD else room
            for group, room in self._gauge.rooms(seen).items()
        }

    def _rooms_for_guard(self, prober: ProbePod) -> dict[str, CardRoom]:
        return {
            group: room if group == prober.group else replace(room, hazard=f"{prober} is on another GPU")
            for group, room in self._read_rooms().items()
        }

    def _is_uncapped(self, pod: Tree) -> bool:
        """Return whether a tenant is known to have no cap, or has one that cannot be read."""
        if self._node.cluster_under_test.is_found_uncapped(pod):
            return True
        if (uid := pod["metadata"]["uid"]) not in self._uncapped_by_uid:
            (judgement,) = self._node.cluster_under_test.judge_caps([pod])
            self._uncapped_by_uid[uid] = judgement.is_uncapped or bool(judgement.unread)
        return self._uncapped_by_uid[uid]


def _listed_device(pod: ProbePod) -> Tree:
    """Return the first GPU that the pod sees, with the list of all, or {} if it sees none. It opens none of them."""
    devices = pod.step("devices")["devices"]
    return {**devices[0], "devices": devices} if devices else {}
