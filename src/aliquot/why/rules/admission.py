"""These rules are about nodes that could take a pod, but are closed until their cap is proved.

The node with the best prospects decides. A wait is called normal only while something is seen to work on that node.
"""

from dataclasses import dataclass
from datetime import timedelta
from enum import IntEnum, auto

from aliquot.cluster.node_admission import AdmissionReason, NodeAdmission
from aliquot.kube import kinds
from aliquot.model.finding import Finding, Level
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import some
from aliquot.why import closed_nodes, fit, scale_up
from aliquot.why.closed_nodes import AdmitterState, admitter_state
from aliquot.why.findings import Stage, duration, quoted, rule
from aliquot.why.pod_context import PodContext, per_context
from aliquot.why.rules.autoscaling import REACTION_TIME, needs_a_node
from aliquot.why.scale_up import BOOT_TIME

SIGN_OF_LIFE = timedelta(minutes=5)
"""For this long, a write of the node's condition shows that its writer is at work. A proof takes less."""

_NO_TOLERATION = "Do not tolerate the taint: the pod could run with no cap."
_AT_WORK = (AdmissionReason.PROVING, AdmissionReason.WAITING_FOR_STACK)
_BOOTING = {fit.without_gpus, fit.not_offered, fit.unfit_for_fractions, fit.unlabelled}
_UNKNOWN_WHILE_BOOTING = {fit.too_small, fit.gpus_taken}


class _Prospect(IntEnum):
    """How a closed node stands, the best first."""

    OPENING = auto()
    UNKNOWN = auto()
    STALLED = auto()
    FAILED = auto()
    QUARANTINED = auto()


@dataclass(frozen=True)
class _Closed:
    """One closed node that could otherwise take the pod."""

    state: NodeAdmission
    prospect: _Prospect
    evidence: tuple[str, ...]


@rule("node-being-proved", Stage.WAITING, final=True)
def being_proved(context: PodContext) -> Finding | None:
    if found := _best(context, _Prospect.OPENING):
        return Finding(
            f"{_subject(found)} being proved, and will take pods once that has passed. Up to "
            f"{duration(BOOT_TIME)} is normal while its stack starts.",
            level=Level.NOTE,
            details=_details(context, found),
        )
    if found := _best(context, _Prospect.UNKNOWN):
        return Finding(
            f"{_subject(found)} waiting for a proof, and it is not known whether anything will make one.",
            f"Ask again in a few minutes. {_NO_TOLERATION}",
            Level.WARNING,
            details=_details(context, found),
        )
    return None


@rule("node-not-admitted", Stage.WAITING, final=True)
def not_admitted(context: PodContext) -> Finding | None:
    if found := _best(context, _Prospect.STALLED):
        return Finding(
            f"{_subject(found)} closed until a proof passes, and that proof is making no progress.",
            "Ask the cluster's operators to act on the node's message, and to start the admitter or run "
            f"`aliquot nodes admit`. {_NO_TOLERATION}",
            details=_details(context, found),
        )
    named = [key for key in context.stack.admission_keys if key in context.scheduler_message]
    if named and context.attempt(lambda: fit.fit_of(context), None) is None:
        return Finding(
            f"The taint {named[0]} keeps the pod off a node until its cap is proved. The nodes were not seen, so it "
            "is not known whether that will happen.",
            f"If it lasts, ask the cluster's operators to run `aliquot nodes`. {_NO_TOLERATION}",
            Level.WARNING,
            details=tuple(context.scheduler_evidence),
        )
    return None


@rule("node-failed-proof", Stage.WAITING, final=True)
def failed_proof(context: PodContext) -> Finding | None:
    if not (found := _best(context, _Prospect.FAILED)):
        return None
    return Finding(
        f"{_subject(found)} closed after a failed proof, and will take no pod until repaired.",
        "Ask the cluster's operators to repair or delete the node. An autoscaler may go on counting on it, and "
        f"start no other. {_NO_TOLERATION}",
        details=_details(context, found),
    )


@rule("node-quarantined", Stage.WAITING, final=True)
def quarantined(context: PodContext) -> Finding | None:
    if not (found := _best(context, _Prospect.QUARANTINED)):
        return None
    return Finding(
        f"{_subject(found)} quarantined, and will not open without an operator.",
        f"Ask the cluster's operators to repair the node and run `aliquot nodes admit`. {_NO_TOLERATION}",
        details=_details(context, found),
    )


def _best(context: PodContext, prospect: _Prospect) -> list[_Closed]:
    """Return the closed nodes with this prospect, unless a closed node has a better one or another node is coming."""
    closed = _closed_candidates(context)
    if not closed or min(each.prospect for each in closed) is not prospect:
        return []
    if prospect is not _Prospect.OPENING and _is_another_coming(context):
        return []
    return [each for each in closed if each.prospect is prospect]


@per_context
def _closed_candidates(context: PodContext) -> list[_Closed]:
    states = [(node, closed_nodes.state_of(context, node)) for node in context.snapshot.seen(kinds.NODE)]
    if not any(state for _, state in states) or (context.request.wants_gpu and not needs_a_node(context)):
        return []
    found = fit.fit_of(context)
    return [
        _assess(context, node, state)
        for node, state in states
        if state
        and not found.has_fitting_node
        and _could_take_pod(context, node, set(found.objections[state.node]))
    ]


def _could_take_pod(context: PodContext, node: Tree, objections: set[fit.NodeFilter]) -> bool:
    """Return whether nothing but admission, and what its stack has yet to bring, keeps the pod off the node."""
    excused = {fit.closed, *_BOOTING}
    if objections & {fit.without_gpus, fit.not_offered}:
        excused |= _UNKNOWN_WHILE_BOOTING
    if context.snapshot.age(node) >= BOOT_TIME:
        excused.remove(fit.without_gpus)
    elif not dig(node, "spec.unschedulable"):
        excused.add(fit.unavailable)
    return objections <= excused


def _assess(context: PodContext, node: Tree, state: NodeAdmission) -> _Closed:
    snapshot, author = context.snapshot, f"Node {state.node}"
    if state.reason is None:
        line = f"{author} joined {duration(snapshot.age(node))} ago, and nothing has begun to admit it."
    else:
        line = quoted(f"{author}, {state.reason} for {duration(snapshot.since(state.since))}", state.message)
    if state.reason is AdmissionReason.QUARANTINED:
        return _Closed(state, _Prospect.QUARANTINED, (line,))
    if state.reason is AdmissionReason.PROOF_FAILED:
        return _Closed(state, _Prospect.FAILED, (line,))
    if state.reason is AdmissionReason.UNTESTED:
        return _Closed(state, _Prospect.STALLED, (line,))
    # A node that has failed is tried again and again, and reads Proving during each try.
    turns = snapshot.events(node, AdmissionReason.PROOF_FAILED, AdmissionReason.PROVED, *_AT_WORK[1:])
    if (
        state.reason is AdmissionReason.PROVING
        and turns
        and turns[0]["reason"] == AdmissionReason.PROOF_FAILED
    ):
        return _Closed(
            state, _Prospect.FAILED, (quoted(f"{author}, last try", turns[0].get("message", "")), line)
        )
    admitter = admitter_state(context)
    return _Closed(state, _prospect_of_wait(context, node, state, admitter), (line, str(admitter)))


def _prospect_of_wait(
    context: PodContext, node: Tree, state: NodeAdmission, admitter: AdmitterState
) -> _Prospect:
    snapshot, is_begun = context.snapshot, state.reason in _AT_WORK
    waited = snapshot.since(state.since) if state.since else snapshot.age(node)
    if admitter is AdmitterState.DOWN or waited >= (BOOT_TIME if is_begun else REACTION_TIME):
        return _Prospect.STALLED
    has_sign_of_life = is_begun and state.heartbeat and snapshot.since(state.heartbeat) < SIGN_OF_LIFE
    if admitter is AdmitterState.UP or has_sign_of_life:
        return _Prospect.OPENING
    # Without the Deployment, a command or site.yml may still be waiting for the stack there.
    return _Prospect.UNKNOWN if is_begun or admitter is AdmitterState.NOT_SEEN else _Prospect.STALLED


def _is_another_coming(context: PodContext) -> bool:
    """Return whether Karpenter is starting a node for the pod besides those that are there and closed."""
    closed = {each.state.node for each in _closed_candidates(context)}
    return any(dig(claim, "status.nodeName") not in closed for claim in scale_up.young_claims(context))


def _subject(found: list[_Closed]) -> str:
    names = some((each.state.node for each in found), 3)
    return (
        f"Node {names} could take the pod, but is"
        if len(found) == 1
        else f"Nodes {names} could take the pod, but are"
    )


def _details(context: PodContext, found: list[_Closed]) -> tuple[str, ...]:
    lines = dict.fromkeys(line for each in found[:3] for line in each.evidence)
    return (*lines, *fit.fit_of(context).summary(most=3))
