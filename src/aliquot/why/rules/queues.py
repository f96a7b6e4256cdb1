"""The pod's queue, or one above it, does not let it run."""

import re
from collections.abc import Callable
from difflib import SequenceMatcher

from aliquot.kube import kinds
from aliquot.upstream.object_names import DEFAULT_QUEUE
from aliquot.upstream.pod_keys import NO_SUCH_QUEUE
from aliquot.util import objects
from aliquot.util.trees import dig
from aliquot.util.wording import did_you_mean, some
from aliquot.why import fit
from aliquot.why.findings import Finding, Stage, Weight, rule
from aliquot.why.live_queues import NAMES
from aliquot.why.pod_context import PodContext
from aliquot.why.quota_violations import QuotaViolation, chain_of, excesses, priority_class, tree_of

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/scheduler/cache/cluster_info/cluster_info.go
_SAID_MISSING = re.compile(r"Queue '([^']*)' does not exist")


@rule("queue-parent-missing", Stage.WAITING)
def parent_missing(case: PodContext) -> Finding | None:
    chain = chain_of(case)
    if (
        not chain
        or not (parent := chain[-1].parent)
        or parent in tree_of(case)
        or not _is_missing(case, parent)
    ):
        return None
    case.assume_whole("Queues", case.snapshot.seen(kinds.QUEUE))
    is_sure = case.snapshot.is_from_kubectl or case.attempt(
        lambda: not case.snapshot.find(kinds.QUEUE, parent), False
    )
    which = "which" if is_sure else "and that or a queue above it"
    return Finding(
        f"Queue {chain[-1].name} names the parent {parent}, {which} does not exist. KAI ignores such a queue."
        + did_you_mean(parent, tree_of(case).keys() - {each.name for each in chain}),
        [f"The pod's queues: {' < '.join(each.name for each in chain)}", *case.testimony],
        f"Create the queue {parent}, or correct spec.parentQueue of {chain[-1].name}.",
    )


@rule("queue-missing", Stage.WAITING)
def missing(case: PodContext) -> Finding | None:
    said = _SAID_MISSING.search(case.said)
    if not case.is_for_kai or (name := said[1] if said else case.queue_name) in tree_of(case):
        return None
    if not _is_missing(case, name):
        return None
    leaves = [each.name for each in tree_of(case).values() if not each.children]
    if leaves and case.snapshot.is_from_kubectl:
        case.assume_whole("Queues", case.snapshot.seen(kinds.QUEUE))
        is_sure = True
    else:
        is_sure = case.attempt(lambda: case.snapshot.find(kinds.QUEUE, name) is None, False)
    return Finding(
        f"The pod's queue, {name}, does not exist{'' if is_sure else ', or a queue above it does not'}."
        + did_you_mean(name, leaves),
        [*case.testimony, *([f"Queues that take pods: {some(leaves)}"] if leaves else [])],
        f"Name another with the label {case.stack.queue_label}, or add {name} to aliquot_queues.",
    )


@rule("queue-cycle", Stage.WAITING, final=True)
def cycle(case: PodContext) -> Finding | None:
    chain = chain_of(case)
    if not chain or chain[-1].parent not in tree_of(case):
        return None
    return Finding(
        f"The parents of queue {chain[0].name} form a cycle, so it hangs from no root.",
        [" < ".join([*(each.name for each in chain), str(chain[-1].parent)])],
        f"Correct spec.parentQueue of {chain[-1].name}.",
    )


@rule("queue-not-leaf", Stage.WAITING)
def not_leaf(case: PodContext) -> Finding | None:
    if not (chain := chain_of(case)):
        return None
    name, tree = chain[0].name, tree_of(case)
    children = set(chain[0].children)
    if not case.snapshot.is_whole(kinds.QUEUE):
        children |= set(dig(case.snapshot.peek(kinds.QUEUE, name), "status.childQueues", []))
    if not children:
        return None
    leaves = [each for each in children if each not in tree or not tree[each].children]
    return Finding(
        f"Queue {name} has children, and KAI runs pods only in a queue that has none.",
        [f"Its children: {some(children)}", *case.testimony],
        f"Set the label {case.stack.queue_label} to a leaf{', such as ' + min(leaves) if leaves else ''}.",
    )


@rule("queue-limit-zero", Stage.WAITING)
def limit_zero(case: PodContext) -> Finding | None:
    if not (found := _limits(case, lambda each: each.allowed == 0)):
        return None
    first = found[0]
    return Finding(
        f"{_whose(first)} has a {NAMES[first.resource]} limit of 0, so no pod that asks for any can run in it. "
        "KAI reads a limit that is left out as 0.",
        [*map(_figures, found), *case.testimony],
        "Set "
        + ", and ".join(f"spec.resources.{each.resource}.limit of {each.queue}" for each in found)
        + " to a number, or to -1 for no limit. aliquot_queues writes all nine numbers for you.",
    )


@rule("queue-limit", Stage.WAITING)
def limit(case: PodContext) -> Finding | None:
    found = _limits(case, lambda each: each.allowed != 0 and each.is_own is not False)
    return _over_limit(case, found) if found else None


@rule("parent-queue-limit", Stage.WAITING)
def parent_limit(case: PodContext) -> Finding | None:
    found = _limits(case, lambda each: each.allowed != 0 and each.is_own is False)
    return _over_limit(case, found) if found else None


@rule("queue-quota", Stage.WAITING)
def quota(case: PodContext) -> Finding | None:
    if not (found := [each for each in excesses(case) if each.bound == "quota"]):
        return None
    first, named = found[0], priority_class(case)
    origin = " KAI gives that to a Deployment's pods by default." if named == "inference" else ""
    return Finding(
        f"The pod is not preemptible, so it must fit within quota even beside idle GPUs. {_whose(first)} has a "
        f"{NAMES[first.resource]} quota of {first.amount(first.allowed)}.",
        [
            *map(_figures, found),
            *([f"Its priority class is {named}.{origin}"] if named else []),
            *case.testimony,
        ],
        f"Raise the quota of {' and '.join(dict.fromkeys(each.queue for each in found))}, "
        "use a queue that has quota, or let the pod be evicted when others need the "
        "room: label it kai.scheduler/preemptibility=preemptible.",
    )


@rule("queue-label-ignored", Stage.WAITING, Stage.PLACED)
def label_ignored(case: PodContext) -> Finding | None:
    key = case.stack.queue_label
    for item in (case.pod, *case.owners) if case.is_for_kai else ():
        for place, written in (("label", objects.labels(item)), ("annotation", objects.annotations(item))):
            for each, value in written.items():
                # Source: kai-scheduler/KAI-Scheduler@v0.17.0 docs/migrationguides/v0.6.0/values.yaml
                is_near = each in ("queue", "runai/queue") or SequenceMatcher(None, each, key).ratio() > 0.85
                if is_near and (place, each) != ("label", key) and case.queue_name == DEFAULT_QUEUE != value:
                    is_blocked = case.stage is Stage.WAITING and excesses(case)
                    return Finding(
                        f"KAI does not read the {place} {each}, so the pod is in {DEFAULT_QUEUE} and not in {value}.",
                        fix=f"Set the label {key}={value}.",
                        weight=Weight.CAUSE if is_blocked else Weight.WARNING,
                    )
    return None


def _is_missing(case: PodContext, name: str) -> bool:
    """By the API server, or else by KAI, which says the same of a queue whose parent is missing."""
    if case.has_reason(NO_SUCH_QUEUE) or _SAID_MISSING.search(case.said):
        return True
    return case.snapshot.find(kinds.QUEUE, name) is None


def _limits(case: PodContext, chosen: Callable[[QuotaViolation], bool]) -> list[QuotaViolation]:
    found = [each for each in excesses(case) if each.bound == "limit" and chosen(each)]
    return [each for each in found if not _is_an_echo(case, each)]


def _is_an_echo(case: PodContext, excess: QuotaViolation) -> bool:
    """KAI sizes a request for more memory than a card has, or than an unlabelled one has, as several GPUs."""
    return (
        excess.resource == "gpu"
        and case.request.is_by_memory
        and excess.allowed != 0
        and excess.wanted > case.request.devices * len(case.gang)
        and case.attempt(lambda: not fit.fit_of(case).has_room, False)
    )


def _over_limit(case: PodContext, found: list[QuotaViolation]) -> Finding:
    first = found[0]
    wait = "" if first.wanted > first.allowed else " or wait for its other pods to end,"
    return Finding(
        f"{_whose(first)} would pass its {NAMES[first.resource]} limit of {first.amount(first.allowed)}.",
        [*map(_figures, found), *case.testimony],
        f"Raise the limit of {first.queue}{_to(first)},{wait} or ask for less.",
    )


def _whose(excess: QuotaViolation) -> str:
    place = {True: "", False: ", which is above the pod's own,", None: ", the pod's own or one above it,"}
    return f"Queue {excess.queue}{place[excess.is_own]}"


def _to(excess: QuotaViolation) -> str:
    return f" to at least {excess.amount(excess.used + excess.wanted)}" if excess.wanted else ""


def _figures(excess: QuotaViolation) -> str:
    by = " by non-preemptible pods" if excess.bound == "quota" else ""
    wanted = excess.amount(excess.wanted) if excess.wanted else "a part of a GPU"
    return (
        f"{excess.queue}: {NAMES[excess.resource]} {excess.bound} {excess.amount(excess.allowed)}, "
        f"{excess.amount(excess.used)} in use{by}, {wanted} asked for"
    )
