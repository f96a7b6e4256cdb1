"""Where a pod would take a queue past a limit or a quota: worked out from the Queues, or else read from KAI's words."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

from aliquot.kube import kinds
from aliquot.model.queues import UNLIMITED, describe, to_kai_units
from aliquot.upstream.pod_keys import NON_PREEMPTIBLE, OVER_LIMIT, OVER_QUOTA
from aliquot.util import objects
from aliquot.util.trees import dig
from aliquot.why.live_queues import LiveQueue, ancestry, read_queues
from aliquot.why.pod_context import NO_NODE, PodContext, once
from aliquot.why.request import Request
from aliquot.why.snapshot import Scope

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 deployments/kai-scheduler/templates/priorityclasses/train.yaml
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 deployments/kai-scheduler/templates/priorityclasses/build-preemptible.yaml
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 deployments/kai-scheduler/templates/priorityclasses/build.yaml
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 deployments/kai-scheduler/templates/priorityclasses/inference.yaml
NON_PREEMPTIBLE_FROM = 100
_KAI_PRIORITIES = {"train": 50, "build-preemptible": 75, "build": 100, "inference": 125}
_ORDER = ("cpu", "memory", "gpu")
"""In which KAI checks them."""
_NUMBER = r"(\d+(?:\.\d+)?)"
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/scheduler/api/unschedule_info.go
_OVER_LIMIT = re.compile(
    rf"(?:^|: |\. |: \d+ )([^:.]+?) quota has reached the allowable limit of (GPUs|CPU|memory)[^.]*\. "
    rf"Limit is {_NUMBER} \w+, currently {_NUMBER} \w+ allocated and workload requested {_NUMBER}"
)
_OVER_QUOTA = re.compile(
    rf"Workload requested {_NUMBER} (GPUs|CPU|GB)[^,]*, but (.+?) quota is {_NUMBER} \w+, while {_NUMBER}"
)
_RESOURCES = {"GPUs": "gpu", "CPU": "cpu", "memory": "memory", "GB": "memory"}


@dataclass(frozen=True)
class QuotaViolation:
    bound: str
    """`limit` or `quota`."""
    queue: str
    is_own: bool | None
    """Whether that is the pod's queue and not one above it. None if only a display name is known."""
    resource: str
    allowed: Fraction
    used: Fraction
    wanted: Fraction
    """0 for a memory request when no card's size is known."""

    def amount(self, number: Fraction) -> str:
        return describe(self.resource, number)


@once
def tree_of(case: PodContext) -> dict[str, LiveQueue]:
    return read_queues(case.snapshot.seen(kinds.QUEUE))


def chain_of(case: PodContext) -> list[LiveQueue]:
    """The pod's queue and its ancestors, as far as they were seen."""
    return ancestry(case.queue_name, tree_of(case)) if case.is_for_kai else []


@once
def excesses(case: PodContext) -> list[QuotaViolation]:
    chain = case.attempt(lambda: chain_of(case), None) or []
    is_bound_by_quota = bool(chain) and case.attempt(lambda: is_non_preemptible(case), False)
    worked_out = [*_over(case, chain, "limit"), *(_over(case, chain, "quota") if is_bound_by_quota else ())]
    said = list(_as_said(case))
    if _has_reached_the_nodes(case) and not said:
        # KAI looks at nodes only once the queues have let a pod through, and their status may lag behind it.
        worked_out = [each for each in worked_out if each.wanted > each.allowed or not each.allowed]
    bounds = {each.bound for each in worked_out}
    return worked_out + [each for each in said if each.bound not in bounds]


def _has_reached_the_nodes(case: PodContext) -> bool:
    """Return whether KAI turned the pod down for its nodes, and not for its queues."""
    if case.has_reason(OVER_LIMIT, OVER_QUOTA):
        return False
    # KAI holds a request for memory to its queues node by node, so there the reason alone does not tell.
    # Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/scheduler/api/common_info/pod_errors.go
    return "node(s)" in case.said or (case.has_reason(NO_NODE) and not case.request.is_by_memory)


def priority_class(case: PodContext) -> str | None:
    named = dig(case.seen_group, "spec.priorityClassName") or dig(case.pod, "spec.priorityClassName")
    return str(named) if named else None


def is_non_preemptible(case: PodContext) -> bool:
    if (group := case.group) is None:
        return False
    if chosen := dig(group, "spec.preemptibility"):
        return bool(chosen == NON_PREEMPTIBLE)
    if (name := priority_class(case)) is None:
        return False
    if name in _KAI_PRIORITIES and not case.snapshot.is_whole(kinds.PRIORITY_CLASS):
        value = dig(case.snapshot.peek(kinds.PRIORITY_CLASS, name), "value", _KAI_PRIORITIES[name])
    elif name == dig(case.pod, "spec.priorityClassName") and dig(case.pod, "spec.priority") is not None:
        value = case.pod["spec"]["priority"]
    else:
        value = dig(case.snapshot.find(kinds.PRIORITY_CLASS, name), "value", 0)
    return bool(value >= NON_PREEMPTIBLE_FROM)


def _over(case: PodContext, chain: list[LiveQueue], bound: str) -> Iterator[QuotaViolation]:
    wanted = _demand(case) if chain else {}
    for queue in chain:
        for resource in _ORDER:
            share = queue.shares[resource]
            allowed, used = (
                (share.limit, share.used) if bound == "limit" else (share.quota, share.non_preemptible)
            )
            is_unsized = resource == "gpu" and case.request.is_fraction and not wanted[resource]
            is_over = (
                used >= allowed if is_unsized else wanted[resource] and used + wanted[resource] > allowed
            )
            if allowed != UNLIMITED and is_over:
                yield QuotaViolation(
                    bound, queue.name, queue is chain[0], resource, allowed, used, wanted[resource]
                )


def _demand(case: PodContext) -> dict[str, Fraction]:
    """What must be allowed at once: the pod, and the rest of its gang's minimum."""
    others = [pod for pod in case.gang if objects.name(pod) != case.name]
    waiting = [pod for pod in others if not dig(pod, "spec.nodeName")]
    short = dig(case.seen_group, "spec.minMember", 1) - (len(others) - len(waiting)) - 1
    card = max(filter(None, map(case.stack.card_mib, case.snapshot.seen(kinds.NODE))), default=None)
    if case.request.is_by_memory and not case.snapshot.seen(kinds.NODE):
        case.not_seen[str(case.snapshot.lack(Scope("Node")))] = None
    total = dict.fromkeys(_ORDER, Fraction(0))
    for request in (case.request, *map(Request.of, waiting[: max(short, 0)])):
        portion = Fraction((math.ceil if request.is_by_memory else round)(request.share_of(card) * 100), 100)
        total["gpu"] += request.gpus + (portion * request.devices if portion <= 1 else 0)
        for resource in ("cpu", "memory"):
            total[resource] += request.resources.get(resource, 0) * to_kai_units(resource, "1")
    return total


def _as_said(case: PodContext) -> Iterator[QuotaViolation]:
    if match := _OVER_LIMIT.search(case.said):
        yield _heard(case, "limit", *match.groups())
    if match := _OVER_QUOTA.search(case.said):
        yield _heard(case, "quota", *match.group(3, 2, 4, 5, 1))


def _heard(case: PodContext, bound: str, *words: str) -> QuotaViolation:
    """KAI calls a queue by its display name, and counts in GPUs, cores and GB."""
    shown, unit, *numbers = words
    resource = _RESOURCES[unit]
    named = [
        dig(each, "details.queueDetails.name") for each in case.reasons if shown in each.get("message", "")
    ]
    named += [queue.name for queue in tree_of(case).values() if queue.display_name == shown]
    queue = next(filter(None, named), None)
    own = case.attempt(lambda: case.queue_name, objects.labels(case.pod).get(case.stack.queue_label))
    is_own = True if (queue or shown) == own else False if queue and own else None
    allowed, used, wanted = (Fraction(each) * (1 if resource == "gpu" else 1000) for each in numbers)
    return QuotaViolation(bound, queue or shown, is_own, resource, allowed, used, wanted)
