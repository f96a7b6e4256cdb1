"""How a check ends, and what it leaves for the report."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import ClassVar

from aliquot.util.trees import Tree
from aliquot.util.wording import some


class Outcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    UNTESTED = "untested"
    NOT_APPLICABLE = "not_applicable"
    KNOWN_LIMIT = "known_limit"


_FAULTS_NAMED = 4
WORST_FIRST = (Outcome.FAILED, Outcome.UNTESTED, Outcome.KNOWN_LIMIT, Outcome.PASSED, Outcome.NOT_APPLICABLE)


class CheckEnded(Exception):
    """Ends a check with any outcome but `passed`."""

    outcome: ClassVar[Outcome]


class Failed(CheckEnded):
    """The claim was observed not to hold."""

    outcome = Outcome.FAILED


class Untested(CheckEnded):
    """The claim applies but could not be tried."""

    outcome = Outcome.UNTESTED


class NoFreeGpu(Untested):
    """A node's last free GPU went to a tenant. Another node may still do."""


class NotApplicable(CheckEnded):
    """The declared cluster has no such feature, or the check is opt-in and off."""

    outcome = Outcome.NOT_APPLICABLE


class KnownLimit(CheckEnded):
    """The claim was measured and does not hold, as upstream's documentation or source shows."""

    outcome = Outcome.KNOWN_LIMIT


@dataclass
class CheckResult:
    """One check's result. It stays `untested` until the check says otherwise, so silence is never a pass."""

    outcome: Outcome = Outcome.UNTESTED
    message: str = "the run ended before this check reached a conclusion"
    evidence: Tree = field(default_factory=dict)
    nodes: dict[str, "CheckResult"] = field(default_factory=dict)
    """For a check that runs on nodes, the result on each."""
    ceilings: list[Tree] = field(default_factory=list)
    """Each try at a limit: the card, the two pods on it, and what each got."""
    bundle: Tree | None = None
    """What was saved of the cluster before clean-up."""

    def record(self, **evidence: object) -> None:
        """Keep figures for the report, whatever the outcome turns out to be."""
        self.evidence.update(evidence)

    def expect(self, holds: bool, otherwise: str) -> None:
        if not holds:
            raise Failed(otherwise)

    def expect_none(self, faults: Iterable[str], advice: str = "") -> None:
        """Fail with the first few faults, and keep all of them as evidence."""
        if found := list(faults):
            self.record(faults=found)
            more = f"; and {len(found) - _FAULTS_NAMED} more" if len(found) > _FAULTS_NAMED else ""
            raise Failed(f"{'; '.join(found[:_FAULTS_NAMED])}{more}. {advice}".strip())

    def passed(self, message: str) -> None:
        self.outcome, self.message = Outcome.PASSED, message

    def adopt_worst(self) -> None:
        """Conclude from the nodes' results. The evidence is that of the first node with the worst outcome."""
        self.outcome = min((each.outcome for each in self.nodes.values()), key=WORST_FIRST.index)
        deciding = [each for _, each in sorted(self.nodes.items()) if each.outcome is self.outcome]
        self.evidence, self.message = deciding[0].evidence, deciding[0].message
        if others := [
            name for name, each in self.nodes.items() if each in deciding and each is not deciding[0]
        ]:
            self.message += f" (also on {some(others)})"
