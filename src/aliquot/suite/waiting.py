"""Waits for objects by watching them, with a deadline, and reports what was last seen."""

import time
from collections.abc import Callable

from aliquot.kube import Cluster, Deadline
from aliquot.kube.kinds import Kind
from aliquot.suite.outcomes import Untested
from aliquot.util import objects
from aliquot.util.trees import Tree

Obstacle = Callable[[list[Tree]], str | None]
"""A function that describes what is still awaited, or returns None. It may also end the check by raising."""

_REWATCH_SECONDS = 0.2


class TimedOut(Untested):
    """A wait reached its deadline."""

    def __init__(self, what: str, seconds: float, last_seen: str, next_step: str = "") -> None:
        super().__init__(f"waited {seconds:g} s for {what}; last seen: {last_seen}", next_step)


def wait_for(
    cluster: Cluster,
    what: str,
    obstacle: Obstacle,
    kind: Kind,
    namespace: str | None = None,
    *,
    seconds: float,
    labels: str | None = None,
    fields: str | None = None,
) -> None:
    """Watch the matching objects until `obstacle` returns None for them, or raise TimedOut."""
    deadline = Deadline(seconds, cluster.retry_policy)
    while True:
        items, version = cluster.snapshot(kind, namespace, labels=labels, fields=fields)
        if (last_seen := obstacle(items)) is None:
            return
        if not (left := deadline.left()):
            raise TimedOut(what, seconds, last_seen)
        known = {objects.full_name(item): item for item in items}
        for event, item in cluster.watch(
            kind, namespace, seconds=left, since=version, labels=labels, fields=fields
        ):
            known[objects.full_name(item)] = item
            if event == "DELETED":
                del known[objects.full_name(item)]
            if obstacle(list(known.values())) is None:
                return
        time.sleep(min(_REWATCH_SECONDS, deadline.left()))  # a watch that keeps breaking must not spin
