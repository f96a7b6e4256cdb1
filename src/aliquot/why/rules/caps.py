"""These rules find a pod that can take GPU memory that is not booked for it. The audit uses the same judgement."""

from collections.abc import Sequence

from aliquot.cluster.caps import CapCause, CapFault, CapJudgement, is_helper, meant_container, next_step_for
from aliquot.model.finding import Finding, Level
from aliquot.upstream.node_labels import MEMORY_LABEL
from aliquot.upstream.pod_keys import CONTAINER_NAME_ANNOTATION, HAMI_LIMIT
from aliquot.util import objects
from aliquot.why.findings import Stage, rule
from aliquot.why.pod_context import PodContext, per_context
from aliquot.why.rules.binding import label_missing
from aliquot.why.rules.requests import ignored

_WITH_RULES_OF_THEIR_OWN = (CapCause.NOT_CDI, CapCause.WRONG_CONTAINER, CapCause.NO_REQUEST)


@per_context
def _judgement(context: PodContext) -> CapJudgement:
    judgement = context.stack.judge_cap(context.pod)
    if judgement.unread and not context.stack.caps_nothing:
        context.stack.note_unseen(f"the limit of {context.name}, which is in {judgement.unread}")
    return judgement


def _faults(context: PodContext, cause: CapCause) -> list[CapFault]:
    return [fault for fault in _judgement(context).faults if fault.cause is cause]


def _finding(message: str, faults: Sequence[CapFault], level: Level = Level.BLOCKER) -> Finding | None:
    details = tuple(f"It {fault.text}." for fault in faults)
    return Finding(message, next_step_for(faults), level, details=details) if faults else None


@rule("cdi-bypassed", Stage.PLACED)
def cdi_bypassed(context: PodContext) -> Finding | None:
    return _finding(
        "The pod's GPU was not passed as a CDI device, so NvFractions sets no memory limit on it.",
        _faults(context, CapCause.NOT_CDI),
    )


@rule("gpu-memory-label-missing", Stage.PLACED)
def unsized(context: PodContext) -> Finding | None:
    """Find a HamiCore pod that was not seen to have a limit, on a node that lacks the label that sizes one."""
    if not context.request.is_fraction or not context.stack.has_hami_limit(context.pod):
        return None
    judgement = _judgement(context)
    if judgement.limit_mib or not (node := context.node) or MEMORY_LABEL in objects.labels(node):
        return None
    doubt = f"The pod is capped only if the label was there when it was bound. Read {HAMI_LIMIT} inside it."
    return label_missing(
        f"KAI cannot work out a HamiCore memory cap on {context.node_name}, and starts a pod there without one",
        [f"It {fault.text}." for fault in _faults(context, CapCause.NO_LIMIT)] or [doubt],
    )


@rule("share-in-wrong-container", Stage.PLACED)
def wrong_container(context: PodContext) -> Finding | None:
    if not (context.is_for_kai and (meant := meant_container(context.pod))):
        return None
    first, judgement = objects.containers(context.pod)[0], _judgement(context)
    faults, warnings = (
        [f"It {each.text}." for each in found if each.cause is CapCause.WRONG_CONTAINER]
        for found in (judgement.faults, judgement.warnings)
    )
    helps = is_helper(context.pod, first)
    return Finding(
        f"The pod's share of a GPU went to {'the helper ' if helps else ''}{first['name']}, its first container, "
        f"and {meant['name']} has none.",
        f"Set the annotation {CONTAINER_NAME_ANNOTATION}: {meant['name']}, and create the pod again.",
        Level.BLOCKER if helps or faults else Level.WARNING,
        details=(*faults, *warnings),
    )


@rule("not-capped", Stage.PLACED)
def not_capped(context: PodContext) -> Finding | None:
    # A pod that KAI did not bind has no share to be capped at, which the rule `request-ignored` says.
    if context.stack.caps_nothing or ignored.check(context):
        return None
    explained = {*_WITH_RULES_OF_THEIR_OWN}
    if context.attempt(lambda: unsized.check(context), None):
        explained.add(CapCause.NO_LIMIT)
    return _finding(
        "The pod is not capped at the GPU memory that is booked for it.",
        [fault for fault in _judgement(context).faults if fault.cause not in explained],
    )


@rule("gpu-without-request", Stage.PLACED)
def without_request(context: PodContext) -> Finding | None:
    return _finding(
        "The pod takes GPUs that it did not request, with no limit, on a node where others share them.",
        _faults(context, CapCause.NO_REQUEST),
    )


@rule("cap-in-doubt", Stage.PLACED)
def in_doubt(context: PodContext) -> Finding | None:
    return _finding(
        "The pod may be able to take GPU memory that is not booked for it.",
        [each for each in _judgement(context).warnings if each.cause is not CapCause.WRONG_CONTAINER],
        Level.WARNING,
    )
