"""The one loop that waits for a gate, and the words in which a gate says what is missing."""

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
    """One thing that a gate still waits for."""

    subject: str
    expected: str
    seen: str
    advice: str = ""
    suspects: tuple[Tree, ...] = field(default=(), compare=False)
    """Objects whose events, and pods whose logs, may tell why."""

    def __str__(self) -> str:
        return f"{self.subject}: expected {self.expected}; saw {self.seen}"


@dataclass
class GateContext:
    """One look at the cluster by a gate."""

    cluster: Cluster
    spec: Spec
    wiring: Wiring
    remarks: list[str] = field(default_factory=list)
    """What the user should know even if the gate opens, such as the nodes that it left out."""


Gate = Callable[[GateContext], Iterable[UnmetCondition]]


class GateTimeoutError(ClusterError):
    def __init__(self, unmet: list[UnmetCondition], patience: float) -> None:
        super().__init__(f"no progress for {patience:g} s")
        self.unmet = unmet


def wait_until_met(
    look: Callable[[], Iterable[UnmetCondition]],
    patience: float,
    server: RetryPolicy,
    tell: Callable[[list[UnmetCondition]], None] = lambda _: None,
) -> None:
    """Look until nothing is unmet. The deadline starts anew whenever a wait ends or takes a new form.

    A form that was seen before does not count, so a crash loop cannot keep the gate waiting for ever.
    """
    seen: set[UnmetCondition] = set()
    fewest = float("inf")
    progressed, deadline = time.monotonic(), Deadline(patience, server)
    while True:
        began = time.monotonic()
        unmet = list(look())
        if not unmet:
            return
        answered = time.monotonic()
        if len(unmet) < fewest or not seen.issuperset(unmet):
            seen.update(unmet)
            fewest, progressed = min(fewest, len(unmet)), answered
            deadline = Deadline(patience, server)
        elif not deadline.left():
            raise GateTimeoutError(unmet, patience)
        tell(unmet)
        # Ease off while nothing moves, and on a large cluster, where a look is costly.
        time.sleep(
            min(LONGEST_PAUSE, max(SHORTEST_PAUSE, (answered - progressed) / 20, 2 * (answered - began)))
        )
