"""These rules tell a container that reached its own limit of GPU memory from one that found the card full.

Both enforcers make CUDA report the limit as the GPU's total, so a framework's message alone misleads its reader.
"""

import math
import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial

from aliquot.cluster import caps, nodes, pods
from aliquot.cluster.caps.limits import keyed_mib
from aliquot.cluster.gpu_requests import read_gpu_request, read_short_limit
from aliquot.cluster.memory_use.comparison import CONTEXT_MIB, limit_mib
from aliquot.kube import kinds
from aliquot.model.finding import Finding, Level
from aliquot.model.modes import Mode
from aliquot.upstream import kube_messages, pod_keys
from aliquot.upstream import out_of_memory as messages
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import some
from aliquot.why.findings import Stage, quoted, rule
from aliquot.why.pod_context import PodContext, per_context
from aliquot.why.refusals import MemoryRefusal, crashes, is_in_crash_loop, refusals_in

_STEP_MIB = 256
_USUAL_BUDGET = 0.7
"""JAX takes 75% of CUDA's total for its pool, and TensorFlow nearly all. A smaller pool has another cause."""


class _Bound(Enum):
    """What kept the memory from the container."""

    OWN_LIMIT = auto()
    CARD = auto()
    PROGRAM = auto()
    """A budget that the program sets itself."""
    UNKNOWN = auto()


@dataclass(frozen=True)
class _Shortage:
    """One container's lack of GPU memory."""

    status: Tree
    bound: _Bound
    limit: int | None
    """The pod's cap in MiB, if it has one and that is known."""
    needed: float | None
    """The least that the container would have held, had it not been refused."""
    evidence: tuple[str, ...]
    refusal: MemoryRefusal | None = None


@rule("gpu-memory-limit", Stage.PLACED)
def reached_own_limit(context: PodContext) -> Finding | None:
    if not (found := shortage_of(context)) or found.bound is not _Bound.OWN_LIMIT:
        return None
    limit = f" of {_mib(found.limit)}" if found.limit else ""
    return _finding(context, found, f"reached its own GPU memory limit{limit}", _how_to_raise(context, found))


@rule("gpu-card-full", Stage.PLACED)
def card_was_full(context: PodContext) -> Finding | None:
    if not (found := shortage_of(context)) or found.bound is not _Bound.CARD:
        return None
    card = _card_mib(context) or (found.refusal.total if found.refusal and not _mode(context) else None)
    request, limit = context.request, found.limit
    booked = _booked(context)
    if found.refusal is None:
        what = "was killed, most likely to give a neighbour back the GPU memory that it had borrowed"
    else:
        what = "ran out of GPU memory because the card was full" + (
            ", and not at its own limit" if limit else ""
        )
    if card and (found.needed or 0) > card and not _is_from(found, messages.VLLM_STARTUP):
        fix = f"It needs more than the card's {_mib(card)}: use a larger GPU, or less memory."
    elif booked and limit and limit > booked and (found.needed or limit) > booked:
        fix = f"Only its request of {_mib(booked)} is guaranteed. {_set_size(context, found.needed or limit, False)}"
    elif _mode(context):
        fix = (
            "A higher limit would not help. Ask the cluster's operators to run `aliquot usage` and `aliquot conform` "
            f"for {context.node_name}: a neighbour may have no cap, or the card's shares may leave the driver no room."
        )
    elif request.is_fraction or _is_on_a_slice(context):
        fix = (
            "Nothing caps the pods on that card. Have each program keep to its share, or ask the cluster's operators "
            "for fractions in a mode with an enforcer."
        )
    else:
        fix = "The pod has the whole card, so use less memory in all its processes together, or a larger GPU."
    return _finding(context, found, what, fix, *_neighbours(context))


@rule("gpu-out-of-memory", Stage.PLACED)
def out_of_memory(context: PodContext) -> Finding | None:
    if not (found := shortage_of(context)) or found.bound in (_Bound.OWN_LIMIT, _Bound.CARD):
        return None
    if found.bound is _Bound.PROGRAM:
        assert found.refusal
        budget = f" of {_mib(found.refusal.budget)}" if found.refusal.budget else ""
        return _finding(
            context,
            found,
            f"ran out of the GPU memory budget{budget} that {found.refusal.author} itself keeps to",
            "Raise that budget in the program, or use less. It may be a share of what was free when the program began.",
        )
    return _finding(
        context,
        found,
        "ran out of GPU memory, and its log does not show whether it was at its own limit or the card was full",
        f"Compare its use with its limit in `aliquot usage`. If it comes near: {_how_to_raise(context, found)}",
        *_neighbours(context),
    )


@per_context
def shortage_of(context: PodContext) -> _Shortage | None:
    """Return the first container's lack of GPU memory that its log or its state shows."""
    if not (context.request.wants_gpu or context.request.claims) or objects.is_deleting(context.pod):
        return None
    for status, ended in crashes(context.pod):
        if not may_have_lacked_memory(context.pod, status, ended):
            continue
        log = context.attempt(partial(context.snapshot.log, context.pod, status["name"]), "")
        if refusals := refusals_in(log) or refusals_in(ended.get("message", "")):
            return _assess(context, status, refusals)
        if found := _reclaimed(context, status, ended):
            return found
    return None


def may_have_lacked_memory(pod: Tree, status: Tree, ended: Tree) -> bool:
    """Return whether a failed container ran, could use a GPU, and was not killed for the host's memory."""
    request = read_gpu_request(pod)
    has_gpu = (
        status["name"] == request.container if request.is_fraction else request.wants_gpu or request.claims
    )
    return bool(has_gpu) and ended.get("reason") not in (
        messages.HOST_OUT_OF_MEMORY,
        *pod_keys.CANNOT_CREATE_REASONS,
    )


def _assess(context: PodContext, status: Tree, refusals: list[MemoryRefusal]) -> _Shortage:
    refusal, limit = refusals[0], _limit(context)
    by_hami = next((each for each in refusals if each.pattern is messages.HAMI_CORE), None)
    needed = None if refusal.wanted is None else refusal.wanted + (refusal.least_held or 0)
    if refusal.pattern is messages.VLLM_CACHE:  # the cache is only a part of what it holds
        needed = limit + refusal.wanted - (refusal.free or 0) if limit and refusal.wanted else None
    if by_hami and refusal.pattern not in (messages.VLLM_CACHE, messages.VLLM_STARTUP):
        bound, limit, needed = _Bound.OWN_LIMIT, round(by_hami.total or 0), by_hami.wanted
    else:
        is_capped = _is_capped(context, refusal, limit)
        limit = (limit or round(refusal.total or 0) or None) if is_capped else None
        bound = _bound(context, refusal, is_capped, limit, needed)
    figures = [
        f"{name} {_mib(amount)}"
        for name, amount in (
            ("its limit", limit),
            ("the card", _card_mib(context)),
            ("held", refusal.least_held),
            ("needed at least", needed),
        )
        if amount
    ]
    quotes = (quoted(each.author, each.words) for each in dict.fromkeys([refusal, by_hami or refusal]))
    evidence = (*quotes, *([f"In figures: {', '.join(figures)}."] if figures else []))
    return _Shortage(status, bound, limit, needed, evidence, refusal)


def _bound(
    context: PodContext, refusal: MemoryRefusal, is_capped: bool, limit: int | None, needed: float | None
) -> _Bound:
    if refusal.budget and needed and needed > refusal.budget:
        # PyTorch and CuPy name a budget only if the program has set one. XLA always has one.
        share = 1 if refusal.pattern in (messages.PYTORCH, messages.CUPY) else _USUAL_BUDGET
        if refusal.budget < share * (limit or refusal.total or _card_mib(context) or math.inf):
            return _Bound.PROGRAM
    if refusal.pattern is messages.VLLM_CACHE:
        return _Bound.OWN_LIMIT if is_capped else _Bound.PROGRAM
    if not is_capped:
        is_mode_known = refusal.total or context.stack.mode or not context.request.is_fraction
        return _Bound.CARD if is_mode_known else _Bound.UNKNOWN
    # HAMi-core counts only the container's own processes against what it calls free.
    is_free_its_own = _mode(context) is Mode.HAMI_CORE
    if refusal.pattern is messages.VLLM_STARTUP:  # it holds only its context so far
        is_taken = (refusal.total or 0) - (refusal.free or 0) > 2 * CONTEXT_MIB
        return _Bound.CARD if is_taken and not is_free_its_own else _Bound.OWN_LIMIT
    if needed is None or limit is None:
        return _Bound.UNKNOWN
    if refusal.free is not None and (refusal.wanted or 0) + _STEP_MIB < refusal.free:
        return _Bound.CARD  # CUDA had room under the limit, and still refused
    unseen = _STEP_MIB if refusal.held is not None else CONTEXT_MIB
    if needed + unseen > limit or needed > (refusal.budget or math.inf):
        return _Bound.OWN_LIMIT
    return _Bound.OWN_LIMIT if refusal.free is not None and is_free_its_own else _Bound.UNKNOWN


def _reclaimed(context: PodContext, status: Tree, ended: Tree) -> _Shortage | None:
    """Return the shortage of a container that may burst, and was killed with no other reason in sight."""
    limit, booked = _limit(context), _booked(context)
    if ended["exitCode"] != messages.KILLED_EXIT_CODE or not (
        limit and booked and limit > booked + _STEP_MIB
    ):
        return None
    is_explained = objects.holds(context.pod, "DisruptionTarget") or dig(context.pod, "status.reason")
    if is_explained or context.snapshot.events(context.pod, kube_messages.PROBE_FAILED):
        return None
    evidence = (
        f"It ended with exit code {ended['exitCode']}, and not for the host's memory. That is how mpsd reclaims.",
        f"In figures: its request {_mib(booked)}, its limit {_mib(limit)}.",
    )
    return _Shortage(status, _Bound.CARD, limit, None, evidence)


def _mode(context: PodContext) -> Mode | None:
    """Return the mode that caps the pod, which the pod shows even to a user who may not read KAI's Config."""
    if not context.request.is_fraction:
        return None
    if caps.has_devices_annotation(context.pod):
        return Mode.NV_FRACTIONS
    return Mode.HAMI_CORE if context.stack.has_hami_limit(context.pod) else None


def _card_mib(context: PodContext) -> int | None:
    node = context.snapshot.peek(kinds.NODE, context.node_name or "")
    return nodes.card_mib(node) if node else None


def _is_on_a_slice(context: PodContext) -> bool:
    node = context.snapshot.peek(kinds.NODE, context.node_name or "")
    return bool(node and nodes.replicas_on(node) > 1)


def _booked(context: PodContext) -> int | None:
    return keyed_mib(context.pod, "request") or context.request.booked_mib(_card_mib(context) or 0)


def _limit(context: PodContext) -> int | None:
    return limit_mib(context.pod, _card_mib(context), mode) if (mode := _mode(context)) else None


def _is_capped(context: PodContext, refusal: MemoryRefusal, limit: int | None) -> bool:
    """Return whether a cap was in force. Under one, CUDA's total is not above the limit."""
    saw_more = limit and refusal.total and refusal.total > limit + CONTEXT_MIB
    return _mode(context) is not None and not saw_more


def _how_to_raise(context: PodContext, found: _Shortage) -> str:
    if _is_from(found, messages.VLLM_STARTUP):
        return "Lower --gpu-memory-utilization. It is a share of the limit, in which CUDA's context must fit too."
    hint = " Or lower --max-model-len." if _is_from(found, messages.VLLM_CACHE) else " Or use less memory."
    needed = found.needed and max(found.needed, found.limit or 0)
    if needed and found.refusal and found.refusal.budget and found.limit:  # the pool is a share of the limit
        needed = max(needed, (found.needed or 0) * found.limit / found.refusal.budget)
    return _set_size(context, needed, True) + hint


def _set_size(context: PodContext, needed: float | None, is_limit: bool) -> str:
    """Return the advice to raise the annotation that sets the pod's limit, or else its request."""
    key, card = _size_key(context, is_limit), _card_mib(context)
    if not needed:
        return f"Raise the annotation {key}."
    mib = math.ceil((needed + (CONTEXT_MIB if is_limit else 0)) / _STEP_MIB) * _STEP_MIB
    if card and mib > 0.99 * card:
        return f"Ask for a whole GPU in place of {key}, and for a larger one if {_mib(card)} is too little."
    if key not in (pod_keys.FRACTION_ANNOTATION, pod_keys.FRACTION_LIMIT_ANNOTATION):
        value = str(mib) if key == pod_keys.MEMORY_ANNOTATION else f"{mib}Mi"
    elif card:
        value = f"{math.ceil(100 * mib / card) / 100:g}"
    else:
        return f"Raise the annotation {key}, to give at least {_mib(mib)}."
    return f'Set the annotation {key}: "{value}" or more, since the program may go on to need more.'


def _size_key(context: PodContext, is_limit: bool) -> str:
    """Return the annotation that the pod's author wrote. KAI derives the container's own keys from the others."""
    request, short = context.request, read_short_limit(context.pod)
    own = f"{pod_keys.NV_FRACTIONS_PREFIX}{request.container}."
    if is_limit and _mode(context) is Mode.NV_FRACTIONS and request.limit_mib:
        return short.key if short else own + pod_keys.LIMIT_SUFFIX
    keys = (pod_keys.FRACTION_ANNOTATION, pod_keys.MEMORY_ANNOTATION)
    return next((key for key in keys if key in request.annotations), own + pod_keys.REQUEST_SUFFIX)


def _neighbours(context: PodContext) -> list[str]:
    groups = set(pods.groups_of(context.pod))
    others = [
        objects.full_name(pod)
        for pod in context.stack.occupants.get(context.node_name or "", [])
        if groups & set(pods.groups_of(pod)) and not pods.is_reservation(pod)
        if objects.full_name(pod) != objects.full_name(context.pod)
    ]
    return [f"Its card is now also booked by {some(others, 5)}."] if others else []


def _finding(context: PodContext, found: _Shortage, what: str, fix: str, *more: str) -> Finding:
    has_recovered = found.status.get("ready") and not is_in_crash_loop(context.snapshot, found.status)
    return Finding(
        f"The container {found.status['name']} {what}.{' It has restarted since.' if has_recovered else ''}",
        fix,
        Level.WARNING if has_recovered else Level.BLOCKER,
        details=(*found.evidence, *more),
    )


def _is_from(found: _Shortage, pattern: re.Pattern[str]) -> bool:
    return found.refusal is not None and found.refusal.pattern is pattern


def _mib(amount: float) -> str:
    return f"{round(amount):,} MiB"
