"""These types say which fractions lack a cap, why one is left alone, and what became of it."""

from dataclasses import dataclass, field
from enum import StrEnum

from aliquot.cluster.caps import CapFault
from aliquot.model import exit_codes
from aliquot.model.finding import Finding
from aliquot.util import objects
from aliquot.util.trees import Tree


class ExposureKind(StrEnum):
    """How a fraction is known to lack its cap."""

    UNCAPPED = "uncapped"
    """Its Pod object shows it."""
    OVER_LIMIT = "over_limit"
    """It holds more than its limit."""
    SEEN_UNCAPPED = "seen_uncapped"
    """The record of proofs has a sighting of this run of its container."""
    STARTED_BEFORE_REPAIR = "started_before_repair"
    """It started after the last good proof of a node that then failed."""


@dataclass(frozen=True)
class Exposure:
    """The evidence that a fraction lacks its cap."""

    kind: ExposureKind
    text: str
    """What was seen, as the rest of a sentence that begins with the pod's name."""
    faults: tuple[CapFault, ...] = ()


class HoldCode(StrEnum):
    """Why a listed pod is not evicted. Scripts depend on these values."""

    TERMINATING = "terminating"
    CLUSTER_CHANGING = "cluster_changing"
    STACK_NOT_READY = "stack_not_ready"
    UNREAD = "unread"
    NODE_BROKEN = "node_broken"
    BROKEN_NODE_OPEN = "broken_node_open"
    TEMPLATE = "template"
    ADMISSION = "admission"
    NO_PLACE = "no_place"
    BUDGET = "budget"
    # Naming the pod lifts those below.
    MAY_BE_CAPPED = "may_be_capped"
    NO_CONTROLLER = "no_controller"
    OTHER_CONTROLLER = "other_controller"
    GANG = "gang"
    PROTECTED = "protected"
    WORKLOAD_UNSETTLED = "workload_unsettled"
    NODE_CLOSED = "node_closed"


@dataclass(frozen=True)
class RestartHold:
    """A reason to leave a pod alone, with the next step."""

    code: HoldCode
    message: str
    next_step: str = ""


class RestartState(StrEnum):
    """What became of a listed pod."""

    RESTARTABLE = "restartable"
    """Nothing holds it back, and it has not been evicted."""
    HELD = "held"
    EVICTED = "evicted"
    """It was evicted, and no capped replacement was seen."""
    RESTARTED = "restarted"
    REMOVED = "removed"
    """It was named, has no controller, and is gone for good."""
    RESOLVED = "resolved"
    """It ended, or got its cap, before its turn."""


@dataclass
class ListedFraction:
    """A running fraction that lacks its cap."""

    pod: Tree
    exposure: Exposure
    state: RestartState = RestartState.RESTARTABLE
    hold: RestartHold | None = None
    replacement: str | None = None
    """The namespace/name of the pod that was seen to take its place."""

    @property
    def name(self) -> str:
        return objects.full_name(self.pod)

    @property
    def node(self) -> str:
        return str(self.pod["spec"]["nodeName"])

    def hold_back(self, hold: RestartHold) -> None:
        self.state, self.hold = RestartState.HELD, hold


@dataclass
class RestartResult:
    """All that one run found and did. It is true at any moment, so an interrupted run can print it."""

    cluster: str
    fractions: list[ListedFraction] = field(default_factory=list)
    stop: Finding | None = None
    """Why the evictions ended early."""
    problems: list[Finding] = field(default_factory=list)
    """What could not be read, so that the list may be incomplete."""
    notes: list[str] = field(default_factory=list)

    @property
    def exit_code(self) -> int:
        settled = (RestartState.RESTARTED, RestartState.REMOVED, RestartState.RESOLVED)
        if any(each.state not in settled for each in self.fractions):
            return exit_codes.FINDING
        return exit_codes.UNKNOWN if self.problems or self.stop else exit_codes.OK
