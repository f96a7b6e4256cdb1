"""A check ends with an outcome, and leaves a result for the report."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import ClassVar, Self

from aliquot.cluster.causes import NodeCause
from aliquot.errors import AliquotError, InputError
from aliquot.kube import ApiError, UnreachableError
from aliquot.model.finding import Finding
from aliquot.util.trees import Tree
from aliquot.util.wording import some


class Outcome(StrEnum):
    """An outcome says what a check showed of its claim."""

    PASSED = "passed"
    FAILED = "failed"
    UNTESTED = "untested"
    NOT_APPLICABLE = "not_applicable"
    KNOWN_LIMIT = "known_limit"


WORST_FIRST = (Outcome.FAILED, Outcome.UNTESTED, Outcome.KNOWN_LIMIT, Outcome.PASSED, Outcome.NOT_APPLICABLE)
INTERRUPTION = Finding("the run was interrupted", "Run it again.")

_FAULTS_NAMED = 4
_NEXT_STEP_BY_STATUS = {
    401: "Renew the credentials in the cluster's kubeconfig.",
    403: "Grant the rights of the chart gpu-conformance to the kubeconfig's user.",
}


class CheckEnded(Exception):
    """Raising this ends a check with an outcome other than `passed`. Its text is both of its arguments."""

    outcome: ClassVar[Outcome]
    cause: NodeCause | None = None

    def __init__(self, message: object = "", next_step: str = "") -> None:
        self.finding = Finding(str(message), next_step)
        super().__init__(f"{str(message).removesuffix('.')}. {next_step}" if next_step else message)

    @classmethod
    def because(cls, consequence: str, cause: "CheckEnded") -> Self:
        """Return an exception that names the consequence and its cause, and has the cause's next step."""
        return cls(f"{consequence}: {cause.finding.message}", cause.finding.next_step)

    def blame(self, cause: NodeCause) -> None:
        """Make a cause's fix the next step. The finding gets the cause's id, and its commands as details."""
        seen, next_step = self.finding.message, f"Cause: {cause.title}. {cause.fix}"
        self.finding = Finding(
            seen, next_step, id=cause.id, details=tuple(each.line for each in cause.commands)
        )
        self.cause, self.args = cause, (f"{seen.removesuffix('.')}. {next_step}",)


class Failed(CheckEnded):
    """The claim was observed not to hold."""

    outcome = Outcome.FAILED


class CapNotHolding(Failed):
    """A container got more memory than its limit. The record of proofs keeps this as a failure of the node."""


class Untested(CheckEnded):
    """The claim applies but could not be tried."""

    outcome = Outcome.UNTESTED


class NoFreeGpu(Untested):
    """The node has too few free GPUs for the check, which may still run on another node."""

    def __init__(self, message: str, next_step: str = "Free a GPU, or run at a quieter hour.") -> None:
        super().__init__(message, next_step)


class NotPlaced(NoFreeGpu):
    """KAI refused a pod for which the suite had seen room. If that goes on, the cause is not a busy cluster."""


class RoomTaken(Untested):
    """Something else was using the memory that the suite had booked beside tenants. Another try may find it free."""


class NotApplicable(CheckEnded):
    """The declared cluster has no such feature, or the check is opt-in and off."""

    outcome = Outcome.NOT_APPLICABLE


class KnownLimit(CheckEnded):
    """The claim was measured and does not hold, as upstream's documentation or source shows."""

    outcome = Outcome.KNOWN_LIMIT


@dataclass
class CheckResult:
    """A check leaves its evidence and outcome here. It starts as `untested`, so silence is never a pass."""

    outcome: Outcome = Outcome.UNTESTED
    message: str = "the run ended before this check reached a conclusion"
    evidence: Tree = field(default_factory=dict)
    nodes: dict[str, "CheckResult"] = field(default_factory=dict)
    """The result on each node, if the check runs on nodes."""
    ceilings: list[Tree] = field(default_factory=list)
    """One entry for each try at a limit: the card, the two pods on it, and what each allocated."""
    bundle: Tree | None = None
    """The summary of the bundle that was saved before clean-up, if one was."""
    finding: Finding | None = None
    """What was seen and the next step, if the check ended without passing."""
    cause: NodeCause | None = None
    """The broken link behind a result on one node, if one was found."""

    def record(self, **evidence: object) -> None:
        """Keep figures for the report, whatever the outcome turns out to be."""
        self.evidence.update(evidence)

    def expect(self, holds: bool, otherwise: str, next_step: str = "") -> None:
        """Fail the check with the message `otherwise` unless the condition holds."""
        if not holds:
            raise Failed(otherwise, next_step)

    def expect_none(self, faults: Iterable[str], next_step: str = "") -> None:
        """Fail the check if there are faults. The message names the first few, and the evidence has all."""
        if found := list(faults):
            self.record(faults=found)
            more = f"; and {len(found) - _FAULTS_NAMED} more" if len(found) > _FAULTS_NAMED else ""
            raise Failed(f"{'; '.join(found[:_FAULTS_NAMED])}{more}.", next_step)

    def passed(self, message: str) -> None:
        """Record that the claim holds. The check goes on, and may still fail."""
        self.outcome, self.message, self.finding = Outcome.PASSED, message, None

    def not_tested(self, finding: Finding) -> None:
        """Record that something outside the check kept it from being tried."""
        self.outcome, self.message, self.finding = Outcome.UNTESTED, finding.message, finding

    def excuse(self) -> None:
        """Turn each failed or untested result into one that is not applicable, and keep its reason."""
        for each in (self, *self.nodes.values()):
            if each.outcome in (Outcome.FAILED, Outcome.UNTESTED):
                reason = each.finding.message if each.finding else each.message
                each.outcome, each.message = Outcome.NOT_APPLICABLE, f"not measured: {reason}"
                each.finding = each.cause = None
        if self.nodes:
            self.adopt_worst()

    def adopt_worst(self) -> None:
        """Take the outcome, message, finding and evidence of the first node that has the worst outcome."""
        self.outcome = min((each.outcome for each in self.nodes.values()), key=WORST_FIRST.index)
        first, *others = sorted(name for name, each in self.nodes.items() if each.outcome is self.outcome)
        worst = self.nodes[first]
        self.evidence, self.finding = worst.evidence, worst.finding
        self.message = worst.message + (f" (also on {some(others)})" if others else "")


def finding_of(error: AliquotError) -> Finding:
    """Return the finding for an error. Its type and its HTTP status decide the next step."""
    next_step = ""
    if isinstance(error, ApiError):
        next_step = _NEXT_STEP_BY_STATUS.get(error.status, "")
    elif isinstance(error, UnreachableError):
        next_step = "Check that the cluster is up, and that this machine can reach it and log in."
    elif isinstance(error, InputError):
        next_step = "Correct the options or the inventory. `aliquot validate` lists the inventory's errors."
    return Finding(str(error), next_step)


def conclude(result: CheckResult, body: Callable[[], object]) -> CheckEnded | None:
    """Run a check's body, write how it ended into the result, and return the exception that ended it, if any.

    A bug or an interrupt makes the result untested, and is raised again.
    """
    try:
        body()
        if result.outcome is Outcome.UNTESTED and not result.nodes:
            raise Untested("the check ended without a conclusion, which is a bug in the suite")
    except CheckEnded as ended:
        result.outcome, result.message, result.finding = ended.outcome, str(ended), ended.finding
        return ended
    except AliquotError as error:
        result.not_tested(finding_of(error))
    except BaseException as error:
        is_interrupt = isinstance(error, KeyboardInterrupt)
        result.not_tested(INTERRUPTION if is_interrupt else Finding(f"a bug: {error!r}"))
        raise
    return None
