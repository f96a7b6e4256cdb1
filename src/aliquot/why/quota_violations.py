"""This module finds where a pod would take a queue past a limit or a quota."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

from aliquot.cluster.gpu_requests import effective_requests, read_gpu_request
from aliquot.kube import kinds
from aliquot.model.queues import UNLIMITED, describe, to_kai_units
from aliquot.upstream import kai_messages, pod_keys
from aliquot.util import objects
from aliquot.util.trees import dig
from aliquot.why.live_queues import LiveQueue, ancestry, read_queues
from aliquot.why.pod_context import PodContext, per_context

_ORDER = ("cpu", "memory", "gpu")
"""KAI checks the resources in this order."""


@dataclass(frozen=True)
class QuotaViolation:
    """One resource of one queue that the pod would take past its limit or quota."""

    bound: str
    """This is `limit` or `quota`."""
    queue: str
    is_own: bool | None
    """Whether that is the pod's queue and not one above it. None if only a display name is known."""
    resource: str
    allowed: Fraction
    used: Fraction
    wanted: Fraction
    """This is 0 for a memory request when no card's size is known."""

    def amount(self, number: Fraction) -> str:
        return describe(self.resource, number)


@per_context
def tree_of(context: PodContext) -> dict[str, LiveQueue]:
    """Return the queues that were seen, by name."""
    return read_queues(context.snapshot.seen(kinds.QUEUE))


def chain_of(context: PodContext) -> list[LiveQueue]:
    """Return the pod's queue and its ancestors, as far as they were seen."""
    return ancestry(context.queue_name, tree_of(context)) if context.is_for_kai else []


@per_context
def violations_of(context: PodContext) -> list[QuotaViolation]:
    """Return the violations that the Queues show, and any other that KAI's message reports."""
    chain = context.attempt(lambda: chain_of(context), None) or []
    worked_out = list(_over(context, chain, "limit"))
    if bool(chain) and context.attempt(lambda: is_non_preemptible(context), False):
        worked_out += _over(context, chain, "quota")
    reported = [
        _from_message(context, bound, match)
        for bound, pattern in (("limit", kai_messages.OVER_LIMIT), ("quota", kai_messages.OVER_QUOTA))
        if (match := pattern.search(context.scheduler_message))
    ]
    if _has_reached_the_nodes(context) and not reported:
        # KAI looks at nodes only once the queues have let a pod through, and their status may lag behind it.
        worked_out = [each for each in worked_out if each.wanted > each.allowed or not each.allowed]
    bounds = {each.bound for each in worked_out}
    return worked_out + [each for each in reported if each.bound not in bounds]


def _has_reached_the_nodes(context: PodContext) -> bool:
    """Return whether KAI turned the pod down for its nodes, and not for its queues."""
    if context.has_reason(pod_keys.OVER_LIMIT, pod_keys.OVER_QUOTA):
        return False
    # KAI holds a request for memory to its queues node by node, so there the reason alone does not tell.
    return context.scheduler_says(kai_messages.NODE_COUNT) or (
        context.has_reason(pod_keys.NO_NODE) and not context.request.is_by_memory
    )


def priority_class(context: PodContext) -> str | None:
    named = dig(context.seen_group, "spec.priorityClassName") or dig(context.pod, "spec.priorityClassName")
    return str(named) if named else None


def is_non_preemptible(context: PodContext) -> bool:
    if (group := context.group) is None:
        return False
    if chosen := dig(group, "spec.preemptibility"):
        return bool(chosen == pod_keys.NON_PREEMPTIBLE)
    if (name := priority_class(context)) is None:
        return False
    if name in pod_keys.KAI_PRIORITIES and not context.snapshot.is_complete(kinds.PRIORITY_CLASS):
        value = dig(context.snapshot.peek(kinds.PRIORITY_CLASS, name), "value", pod_keys.KAI_PRIORITIES[name])
    elif name == dig(context.pod, "spec.priorityClassName") and dig(context.pod, "spec.priority") is not None:
        value = context.pod["spec"]["priority"]
    else:
        value = dig(context.snapshot.get(kinds.PRIORITY_CLASS, name), "value", 0)
    return bool(value >= pod_keys.NON_PREEMPTIBLE_FROM)


def _over(context: PodContext, chain: list[LiveQueue], bound: str) -> Iterator[QuotaViolation]:
    wanted = _demand(context) if chain else {}
    for queue in chain:
        for resource in _ORDER:
            share = queue.shares[resource]
            allowed, used = (
                (share.limit, share.used) if bound == "limit" else (share.quota, share.non_preemptible)
            )
            is_unsized = resource == "gpu" and context.request.is_fraction and not wanted[resource]
            is_over = (
                used >= allowed if is_unsized else wanted[resource] and used + wanted[resource] > allowed
            )
            if allowed != UNLIMITED and is_over:
                yield QuotaViolation(
                    bound, queue.name, queue is chain[0], resource, allowed, used, wanted[resource]
                )


def _demand(context: PodContext) -> dict[str, Fraction]:
    """Return what a queue must allow at once: the pod's requests, and those of the rest of its gang's minimum."""
    others = [pod for pod in context.gang if objects.name(pod) != context.name]
    waiting = [pod for pod in others if not dig(pod, "spec.nodeName")]
    short = dig(context.seen_group, "spec.minMember", 1) - (len(others) - len(waiting)) - 1
    card = context.stack.largest_card_mib
    if context.request.is_by_memory and not context.snapshot.seen(kinds.NODE):
        context.stack.note_unseen(context.snapshot.not_seen_error("Node"))
    total = dict.fromkeys(_ORDER, Fraction(0))
    for pod in (context.pod, *waiting[: max(short, 0)]):
        request, resources = read_gpu_request(pod), effective_requests(pod)
        portion = Fraction((math.ceil if request.is_by_memory else round)(request.share_of(card) * 100), 100)
        total["gpu"] += request.gpus + (portion * request.device_count if portion <= 1 else 0)
        for resource in ("cpu", "memory"):
            total[resource] += resources.get(resource, 0) * to_kai_units(resource, "1")
    return total


def _from_message(context: PodContext, bound: str, match: re.Match[str]) -> QuotaViolation:
    """Return the violation that KAI's message reports, with the queue's real name where that can be found."""
    shown, resource = match["queue"], kai_messages.RESOURCE_OF_UNIT[match["unit"]]
    named = [
        dig(each, "details.queueDetails.name") for each in context.reasons if shown in each.get("message", "")
    ]
    named += [queue.name for queue in tree_of(context).values() if queue.display_name == shown]
    queue = next(filter(None, named), None)
    labelled = objects.labels(context.pod).get(context.kai.queue_label)
    own = context.attempt(lambda: context.queue_name, labelled)
    is_own = True if (queue or shown) == own else False if queue and own else None
    scale = 1 if resource == "gpu" else 1000
    allowed, used, wanted = (Fraction(match[key]) * scale for key in ("allowed", "used", "wanted"))
    return QuotaViolation(bound, queue or shown, is_own, resource, allowed, used, wanted)
