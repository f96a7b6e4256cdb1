"""These are the values that a prediction consists of."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum

from aliquot.fit.limits import ModelLimit
from aliquot.fit.workloads import PlannedWorkload
from aliquot.model import exit_codes
from aliquot.model.finding import Finding, Level
from aliquot.model.modes import Mode


class FitOutcome(StrEnum):
    """What would become of a workload's pods. Of several outcomes, a later one outweighs an earlier."""

    START = "start"
    NEW_NODE = "new-node"
    WAIT = "wait"
    UNKNOWN = "unknown"
    NEVER = "never"
    """Not all its pods would run, until someone changes the manifest or the cluster."""

    @classmethod
    def worst(cls, outcomes: Iterable["FitOutcome"]) -> "FitOutcome":
        return max(outcomes, key=list(cls).index)


class FitRequirement(StrEnum):
    """What must hold for the exit code 0. Each includes that no problem was found."""

    ADMITTED = "admitted"
    RUNS = "runs"
    NOW = "now"


@dataclass(frozen=True)
class PodPrediction:
    """What the pods of one template would get."""

    role: str
    count: int
    asks: str
    containers: tuple[str, ...]
    """The containers that get a GPU or a part of one."""
    is_fraction: bool
    limits: tuple[ModelLimit, ...]
    queue: str | None
    """This is None under another scheduler than KAI."""
    is_preemptible: bool | None


@dataclass
class WorkloadPrediction:
    """What would become of one workload."""

    workload: PlannedWorkload
    outcome: FitOutcome = FitOutcome.UNKNOWN
    is_admitted: bool | None = None
    """Whether the API server took the dry runs, or None if they were not all made."""
    queue_allows: FitOutcome | None = None
    """What the queues alone would make of it: START, WAIT, NEVER or UNKNOWN. It is None if it is in no queue."""
    pods: list[PodPrediction] = field(default_factory=list)
    total: int = 0
    gang: int = 1
    start_now: int | None = None
    """How many of its pods would start on the nodes that there are, if that is known."""
    replaces: int = 0
    """The running pods of an earlier version, whose room is counted as free."""
    findings: list[Finding] = field(default_factory=list)
    """A BLOCKER is a problem, and a NOTE says why it would wait or get a new node."""
    undecided: list[str] = field(default_factory=list)
    """The reasons why the outcome is not known."""

    def of_level(self, level: Level) -> list[Finding]:
        return [each for each in self.findings if each.level is level]

    def add(self, found: Iterable[Finding | None]) -> None:
        """Add findings, one for each id. A problem takes the place of a lesser finding."""
        by_id = {each.id: each for each in self.findings}
        for finding in filter(None, found):
            kept = by_id.get(finding.id)
            if kept is None or (finding.level is Level.BLOCKER and kept.level is not Level.BLOCKER):
                by_id[finding.id] = finding
        self.findings = list(by_id.values())

    def exit_code(self, required: FitRequirement) -> int:
        is_late = required is FitRequirement.NOW and self.outcome in (FitOutcome.NEW_NODE, FitOutcome.WAIT)
        if is_late or self.outcome is FitOutcome.NEVER or self.of_level(Level.BLOCKER):
            return exit_codes.FINDING
        is_known = (
            self.is_admitted
            if required is FitRequirement.ADMITTED
            else self.outcome is not FitOutcome.UNKNOWN
        )
        return exit_codes.OK if is_known else exit_codes.UNKNOWN


@dataclass(frozen=True)
class Prediction:
    """What would become of a manifest, what could not be seen, and what was assumed."""

    workloads: list[WorkloadPrediction]
    mode: Mode | None
    not_seen: tuple[str, ...]
    assumed: tuple[str, ...]
    unjudged: tuple[str, ...] = ()
    """The objects that ask for a GPU and have no pod template."""

    @property
    def outcome(self) -> FitOutcome:
        return FitOutcome.worst(
            [*(each.outcome for each in self.workloads), *(FitOutcome.UNKNOWN for _ in self.unjudged)]
        )

    def exit_code(self, required: FitRequirement = FitRequirement.RUNS) -> int:
        codes = {each.exit_code(required) for each in self.workloads}
        codes |= {exit_codes.UNKNOWN for _ in self.unjudged}
        return exit_codes.FINDING if exit_codes.FINDING in codes else max(codes)
