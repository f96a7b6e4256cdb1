"""These pure functions measure the time during which the cluster did not do its job."""

import math
from collections.abc import Iterable, Iterator, Sequence
from statistics import median

from aliquot.rehearsal.observed import Interval, NewPod

SHORTEST_GAP_SECONDS = 2.0
"""KAI's scheduler makes one pass a second, so a shorter wait is no outage."""
USUAL_WAITS = 3
"""On a slow cluster, a gap must also be this many times the median wait."""


def scheduling_gaps(
    new_pods: Sequence[NewPod], change_began: float, watch_ended: float
) -> Iterator[Interval]:
    """Yield the intervals in which an admitted pod waited and no pod was bound."""
    binds = sorted(each.bound for each in new_pods if each.bound is not None)
    usual = [each.bound - each.created for each in new_pods if each.bound is not None]
    shortest = max(SHORTEST_GAP_SECONDS, USUAL_WAITS * median(usual or [0]))
    for previous, following in zip([0, *binds], [*binds, math.inf], strict=True):
        # A pod that is passed over for good says nothing about the scheduler once a younger one is bound.
        waiting = [
            each.created
            for each in new_pods
            if each.created < following
            and (each.created >= previous if each.bound is None else each.bound >= following)
        ]
        start, end = max(previous, min(waiting, default=math.inf)), min(following, watch_ended)
        if end > change_began and end - start >= shortest:
            yield Interval(
                "", start, end if following <= watch_ended else None, "admitted pods stayed unbound"
            )


def total_seconds(spans: Iterable[Interval], until: float) -> float:
    """Return the time that at least one of the intervals covers. An open one lasts to `until`."""
    total, reached = 0.0, 0.0
    for span in sorted(spans, key=lambda span: span.start):
        end = until if span.end is None else span.end
        total += max(0, end - max(span.start, reached))
        reached = max(reached, end)
    return round(total, 1)
