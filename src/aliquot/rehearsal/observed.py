"""These types hold what was seen during one change. Their fields are those of the stored record.

Every time is in seconds from the start of the rehearsal.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum

from aliquot.model.modes import Mode

Clock = Callable[[], float]


@dataclass
class Interval:
    """A span of time that concerns a stage, a role, a node or, with an empty `subject`, the whole cluster."""

    subject: str
    start: float
    end: float | None = None
    """This is None if it had not ended when the watch did."""
    detail: str = ""


class HolderOutcome(StrEnum):
    """What happened to a holder during a change."""

    SURVIVED = "survived"
    RESTARTED = "restarted"
    """Its container ended, so its GPU memory is gone."""
    EVICTED = "evicted"


class ProofResult(StrEnum):
    """Whether a holder's data, or its cap, held through a change."""

    HELD = "held"
    BROKEN = "broken"
    UNTESTED = "untested"
    NOT_APPLICABLE = "not_applicable"


@dataclass
class MemoryHolder:
    """A fraction pod that holds a pattern in GPU memory."""

    name: str
    node: str
    start: float
    held_mib: int
    is_told_its_share: bool
    """Whether CUDA reported its share as the total when it started. That suggests a cap, but proves none."""
    fate: HolderOutcome = HolderOutcome.SURVIVED
    lost: float | None = None
    data: ProofResult = ProofResult.NOT_APPLICABLE
    cap: ProofResult = ProofResult.NOT_APPLICABLE
    detail: str = ""


class NewPodResult(StrEnum):
    """How a new pod ended."""

    CAPPED = "capped"
    UNCAPPED = "uncapped"
    UNCLEAR = "unclear"
    """It was refused far below its limit, so the card may have been full."""
    FAILED = "failed"
    """It got no working GPU, or was killed."""
    EVICTED = "evicted"
    STRANDED = "stranded"
    """It never ran, although younger pods did."""
    WITHDRAWN = "withdrawn"
    """The rehearsal deleted it before it could run."""


@dataclass
class NewPod:
    """A fraction pod that starts during the change, tries to allocate past its limit, and ends."""

    name: str
    created: float
    node: str = ""
    bound: float | None = None
    ended: float | None = None
    result: NewPodResult | None = None
    allocated_mib: int | None = None
    detail: str = ""

    @property
    def has_run(self) -> bool:
        ran = (NewPodResult.CAPPED, NewPodResult.UNCAPPED, NewPodResult.UNCLEAR, NewPodResult.FAILED)
        return self.result in ran


@dataclass
class Transition:
    """One leg of a rehearsal, which is the upgrade or the return, with all that was seen during it."""

    name: str
    modes: tuple[Mode, Mode]
    """The sharing modes before and after."""
    start: float
    end: float = 0
    site: Interval | None = None
    """The run of site.yml. Its detail is the error, if it failed."""
    announced: dict[str, str] = field(default_factory=dict)
    """The plan's entries, by key of `aliquot_allow` or by the component whose release changes."""
    roles: list[Interval] = field(default_factory=list)
    has_canaries: bool = False
    has_recovered: bool = False
    """Whether new pods were treated as the mode demands once site.yml had ended."""
    holders: list[MemoryHolder] = field(default_factory=list)
    newcomers: list[NewPod] = field(default_factory=list)
    limit_mib: int = 0
    """The GPU memory that each new pod requests."""
    driver_restarts: list[Interval] = field(default_factory=list)
    gaps: dict[str, list[Interval]] = field(
        default_factory=lambda: {"admission": [], "scheduling": [], "enforcement": []}
    )
    lost_queues: list[str] = field(default_factory=list)


class Outages:
    """Turns repeated observations of some subjects into the intervals during which each was down."""

    def __init__(self, intervals: list[Interval], clock: Clock) -> None:
        self._intervals, self._clock = intervals, clock
        self._open: dict[str, Interval] = {}

    def note(self, subject: str, problem: str | None, since: float | None = None) -> None:
        """Record that the subject is down with this problem, or up if there is none."""
        if problem and subject not in self._open:
            self._open[subject] = Interval(subject, self._clock() if since is None else since, detail=problem)
            self._intervals.append(self._open[subject])
        elif not problem and subject in self._open:
            self._open.pop(subject).end = self._clock()
