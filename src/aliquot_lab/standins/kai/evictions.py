"""The three ways in which a pending workload makes KAI evict others."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain

from aliquot_lab.standins.kai.fair_share import FairShares
from aliquot_lab.standins.kai.snapshot import Task
from aliquot_lab.standins.kai.trial import Books, Placement, Trial
from aliquot_lab.standins.kai.workloads import Workload

Victims = list[list[Task]]
"""Pods in the sets in which they must go."""


@dataclass(frozen=True)
class Eviction:
    victims: list[Task]
    placements: list[Placement]
    why: str


def consolidate(books: Books, asker: Workload, others: list[Workload]) -> Eviction | None:
    """Repack. Priority and quota play no part, so the humblest pod can move any preemptible one."""

    def all_fit_elsewhere(trial: Trial, victims: Victims) -> bool:
        return all(trial.attempt(victim) for victim in victims)

    why = "was preempted and rescheduled due to bin packing (resource consolidation) procedure"
    return _search(books, asker, others, all_fit_elsewhere, why) if asker.preemptible else None


def reclaim(books: Books, asker: Workload, others: list[Workload]) -> Eviction | None:
    """Take back from queues that are above their share."""
    shares, gang = FairShares(books), asker.next_gang()
    if not shares.may_reclaim(gang):
        return None
    borrowers = [other for other in others if other.placed and shares.allow(gang, [other.placed[-1:]])]
    why = f"was preempted by workload {asker}."
    return _search(books, asker, borrowers, lambda _trial, victims: shares.allow(gang, victims), why)


def preempt(books: Books, asker: Workload, others: list[Workload]) -> Eviction | None:
    """Displace work of lower priority in the same queue."""
    lower = [other for other in others if other.queue == asker.queue and other.priority < asker.priority]
    why = f"was preempted by higher priority workload {asker}"
    return _search(books, asker, lower, lambda _trial, _victims: True, why)


ACTIONS = {"consolidation": consolidate, "reclaim": reclaim, "preempt": preempt}


def _search(
    books: Books, asker: Workload, others: list[Workload], permits: Callable[[Trial, Victims], bool], why: str
) -> Eviction | None:
    gang = asker.next_gang()

    def without(victims: Victims) -> Trial:
        return books.soon([task for victim in victims for task in victim])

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
    """One workload at a time, and then more and more of them: the lowest priority and the newest first."""
    candidates = sorted(
        (each for each in reversed(workloads) if each.preemptible), key=lambda each: each.priority
    )
    by_workload = [each.eviction_steps() for each in candidates]
    for steps in (*by_workload, list(chain(*by_workload))):
        yield from (steps[:count] for count in range(1, len(steps) + 1))
