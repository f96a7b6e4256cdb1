"""Defines the options and the results of admission, and decides which nodes need a proof and when."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from aliquot.cluster.node_admission import AdmissionReason, admission_of, has_taint, known_keys
from aliquot.cluster.record import AdmissionRecord, layout_of
from aliquot.model import exit_codes
from aliquot.model.finding import Finding
from aliquot.model.spec import Spec
from aliquot.suite.timeouts import Timeouts
from aliquot.util import objects
from aliquot.util.trees import Tree

GONE = "Gone"
"""The outcome of a node that left the cluster before it was admitted."""

_RETRY_SECONDS = {AdmissionReason.PROOF_FAILED: (60, 1800), AdmissionReason.UNTESTED: (2, 300)}
"""The first and the longest pause before a node is tried again, by how its last try ended."""
_COPY = "Give the admitter the inventory's value."
_FINDINGS = (AdmissionReason.PROOF_FAILED, AdmissionReason.QUARANTINED)


@dataclass(frozen=True)
class AdmitOptions:
    """These are the options of one run of `aliquot nodes admit`."""

    nodes: tuple[str, ...] = ()
    """Only these nodes are admitted, if any is named."""
    parallel: int = 8
    timeout: float = 900
    """For how many seconds a single run waits for a node's stack, or for another admitter to leave the node."""
    timeouts: Timeouts = field(default_factory=Timeouts)
    condition_only: bool = False
    """Another controller manages the taint, and goes by the condition."""
    ends_quarantines: bool = True
    """A single run also proves the nodes that were quarantined before it began. A watch never does."""


@dataclass(frozen=True)
class AdmissionResult:
    """How admission has ended for one node, or where it stands."""

    node: str
    reason: AdmissionReason | None
    """It is None if the node has left the cluster."""
    finding: Finding
    lacks_room: bool = False
    """Whether it is untested only because its tenants leave no room for the probes."""

    @property
    def is_open(self) -> bool:
        return self.reason is AdmissionReason.PROVED

    @property
    def outcome(self) -> str:
        return self.reason.value if self.reason else GONE

    @property
    def text(self) -> str:
        """Return what was seen and the next step, as the node's condition has them."""
        seen = self.finding.message.removeprefix(f"{self.node}: ").removesuffix(".")
        return f"{seen}. {self.finding.next_step}".rstrip()


def needs_proof(node: Tree, key: str, *, condition_only: bool) -> bool:
    """Return whether the node is closed, and so waits for a proof. An earlier proof never excuses a taint."""
    state = admission_of(node, key)
    if objects.is_deleting(node):
        return False
    if not condition_only:
        return state.tainted
    # The other controller follows the condition with a delay, in both directions.
    return state.reason is not AdmissionReason.PROVED and (state.tainted or state.reason is not None)


def outdated_variables(spec: Spec, recorded: AdmissionRecord | None, nodes: Iterable[Tree]) -> dict[str, str]:
    """Return each variable that differs from the cluster's, with the evidence and the next step."""
    key, found = spec.node_admission_taint, {}
    for node in nodes:
        for other in known_keys(recorded.taint if recorded else key):
            if other != key and has_taint(node, other):
                found["aliquot_node_admission_taint"] = (
                    f"is {key}, but some nodes are closed with {other}. "
                    "Give the admitter and the nodes' templates the inventory's key."
                )
    if recorded and recorded.taint != key:
        found["aliquot_node_admission_taint"] = (
            f"is {key}, but site.yml last ran with {recorded.taint}. {_COPY}"
        )
    if recorded and layout_of(spec.pools) not in recorded.layouts:
        found["aliquot_pools"] = f"has other names, kinds or selectors than site.yml last ran with. {_COPY}"
    return found


def retry_seconds(reason: AdmissionReason, times_running: int) -> float:
    """Return the pause after a node's tries have ended in this way so many times running. It doubles each time."""
    first, longest = _RETRY_SECONDS[reason]
    return min(longest, first << min(times_running - 1, 16))


def exit_code(results: list[AdmissionResult]) -> int:
    """Return 1 if a node failed or stays quarantined, or else 10 if one could not be tried, or else 0."""
    if any(each.reason in _FINDINGS for each in results):
        return exit_codes.FINDING
    return exit_codes.UNKNOWN if any(each.reason and not each.is_open for each in results) else exit_codes.OK
