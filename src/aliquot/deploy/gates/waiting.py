"""Defines what a gate takes and returns, and the one loop that waits for a gate to pass."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from aliquot.errors import ClusterError
from aliquot.kube import Cluster, Deadline, RetryPolicy
from aliquot.model.spec import Spec
from aliquot.util.trees import Tree
from aliquot.values.wiring import Wiring

SHORTEST_PAUSE = 0.1
LONGEST_PAUSE = 5.0


@dataclass(frozen=True)
class UnmetCondition:
    """Something that a gate still waits for: the object, what was expected, what was seen and the next step."""

    subject: str
    expected: str
    seen: str
    next_step: str = ""
    suspects: tuple[Tree, ...] = field(default=(), compare=False)
    """These objects' events, and these pods' logs, may show why the condition is unmet."""
    predicate: str = ""
    """What to say of the subject, such as "does not exist", where "expected ..., but found ..." would read badly."""

    def __str__(self) -> str:
        if self.predicate:
            return f"{self.subject} {self.predicate}"
        return f"{self.subject}: expected {self.expected}, but found {self.seen}"


def missing(subject: str, next_step: str = "") -> UnmetCondition:
    """Return the unmet condition for an object that does not exist."""
    return UnmetCondition(subject, "it to exist", "none", next_step, predicate="does not exist")


@dataclass
class GateContext:
    """The cluster that a gate checks, the state that it expects, and the remarks that it makes."""

    cluster: Cluster
    spec: Spec
    wiring: Wiring
    remarks: list[str] = field(default_factory=list)
    """These are shown to the user even if the gate passes. One names the nodes that it left out."""


Gate = Callable[[GateContext], Iterable[UnmetCondition]]


class GateTimeoutError(ClusterError):
    """A gate made no progress for its whole timeout."""

    def __init__(self, unmet: list[UnmetCondition], timeout: float) -> None:
        super().__init__(f"no progress for {timeout:g} s")
        self.unmet = unmet


def wait_until_met(
    check: Callable[[], Iterable[UnmetCondition]],
    timeout: float,
    retry_policy: RetryPolicy,
    on_waiting: Callable[[list[UnmetCondition]], None] = lambda _: None,
) -> None:
    """Call `check` until it returns nothing. The timeout starts again whenever a condition is met or changes.

    A condition that was seen before is no progress, so a crash loop cannot keep the gate waiting for ever.
    """
    seen: set[UnmetCondition] = set()
    fewest = float("inf")
    progressed, deadline = time.monotonic(), Deadline(timeout, retry_policy)
    while True:
        began = time.monotonic()
        unmet = list(check())
        if not unmet:
            return
        answered = time.monotonic()
        if len(unmet) < fewest or not seen.issuperset(unmet):
            seen.update(unmet)
            fewest, progressed = min(fewest, len(unmet)), answered
            deadline = Deadline(timeout, retry_policy)
        elif not deadline.left():
            raise GateTimeoutError(unmet, timeout)
        on_waiting(unmet)
        # Ease off while nothing moves, and on a large cluster, where a check is costly.
        time.sleep(
            min(LONGEST_PAUSE, max(SHORTEST_PAUSE, (answered - progressed) / 20, 2 * (answered - began)))
        )
