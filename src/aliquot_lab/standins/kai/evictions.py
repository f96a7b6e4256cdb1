"""The three ways in which a pending workload makes KAI evict others."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain

from aliquot_lab.standins.kai.fair_share import FairShares
from aliquot_lab.standins.kai.snapshot import Task
from aliquot_lab.standins.kai.trial import Bookings, Placement, Trial
from aliquot_lab.standins.kai.workloads import Workload

Victims = list[list[Task]]
"""Pods in the sets in which they must go."""


@dataclass(frozen=True)
class Eviction:
    """The pods to evict for a pending workload."""

    victims: list[Task]
    placements: list[Placement]
    why: str


def consolidate(bookings: Bookings, preemptor: Workload, others: list[Workload]) -> Eviction | None:
    """Choose preemptible pods that would fit elsewhere. Priority and quota play no part."""

    def all_fit_elsewhere(trial: Trial, victims: Victims) -> bool:
        return all(trial.attempt(victim) for victim in victims)

    why = "was preempted and rescheduled due to bin packing (resource consolidation) procedure"
    return _search(bookings, preemptor, others, all_fit_elsewhere, why) if preemptor.preemptible else None


def reclaim(bookings: Bookings, preemptor: Workload, others: list[Workload]) -> Eviction | None:
    """Choose pods to evict from queues that are above their fair share."""
    shares, gang = FairShares(bookings), preemptor.next_gang()
    if not shares.may_reclaim(gang):
        return None
    borrowers = [other for other in others if other.placed and shares.allow(gang, [other.placed[-1:]])]
    why = f"was preempted by workload {preemptor}."
    return _search(bookings, preemptor, borrowers, lambda _trial, victims: shares.allow(gang, victims), why)


def preempt(bookings: Bookings, preemptor: Workload, others: list[Workload]) -> Eviction | None:
    """Choose pods to evict that have a lower priority in the same queue."""
    lower = [
        other for other in others if other.queue == preemptor.queue and other.priority < preemptor.priority
    ]
    why = f"was preempted by higher priority workload {preemptor}"
    return _search(bookings, preemptor, lower, lambda _trial, _victims: True, why)


ACTIONS = {"consolidation": consolidate, "reclaim": reclaim, "preempt": preempt}


def _search(
    bookings: Bookings,
    preemptor: Workload,
    others: list[Workload],
    permits: Callable[[Trial, Victims], bool],
    why: str,
) -> Eviction | None:
    gang = preemptor.next_gang()

    def without(victims: Victims) -> Trial:
        return bookings.soon([task for victim in victims for task in victim])

    for victims in _scenarios(others):
        if not without(victims).attempt(gang):
            continue
        for victim in reversed(victims):
            if without(fewer := [other for other in victims if other is not victim]).attempt(gang):
                victims = fewer
        placements = (trial := without(victims)).place(gang)
        if permits(trial, victims):
            return Eviction([task for victim in victims for task in victim], placements, why)
    return None


def _scenarios(workloads: list[Workload]) -> Iterator[Victims]:
    """Yield sets of victims: one workload at a time, then ever more, lowest priority and newest first."""
    candidates = sorted(
        (each for each in reversed(workloads) if each.preemptible), key=lambda each: each.priority
    )
    by_workload = [each.eviction_steps() for each in candidates]
    for steps in (*by_workload, list(chain(*by_workload))):
        yield from (steps[:count] for count in range(1, len(steps) + 1))
