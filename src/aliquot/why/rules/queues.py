"""These rules find why the pod's queue, or one above it, does not let it run."""

from collections.abc import Callable
from difflib import SequenceMatcher

from aliquot.cluster import pods
from aliquot.kube import kinds
from aliquot.model.finding import Finding, Level
from aliquot.upstream import kai_messages
from aliquot.upstream.object_names import DEFAULT_QUEUE
from aliquot.upstream.pod_keys import DEPLOYMENT_PRIORITY_CLASS, NO_SUCH_QUEUE, OLD_QUEUE_LABEL
from aliquot.util import objects
from aliquot.util.trees import dig
from aliquot.util.wording import did_you_mean, some
from aliquot.why import fit
from aliquot.why.findings import Stage, rule
from aliquot.why.live_queues import NAMES
from aliquot.why.pod_context import PodContext
from aliquot.why.quota_violations import QuotaViolation, chain_of, priority_class, tree_of, violations_of


@rule("queue-parent-missing", Stage.WAITING)
def parent_missing(context: PodContext) -> Finding | None:
    chain = chain_of(context)
    if (
        not chain
        or not (parent := chain[-1].parent)
        or parent in tree_of(context)
        or not _is_missing(context, parent)
    ):
        return None
    context.assume_complete("Queues", context.snapshot.seen(kinds.QUEUE))
    is_sure = context.snapshot.is_from_kubectl or context.attempt(
        lambda: not context.snapshot.get(kinds.QUEUE, parent), False
    )
    which = "which" if is_sure else "and that or a queue above it"
    return Finding(
        f"Queue {chain[-1].name} names the parent {parent}, {which} does not exist. KAI ignores such a queue."
        + did_you_mean(parent, tree_of(context).keys() - {each.name for each in chain}),
        f"Create the queue {parent}, or correct spec.parentQueue of {chain[-1].name}.",
        details=(f"The pod's queues: {' < '.join(each.name for each in chain)}", *context.scheduler_evidence),
    )


@rule("queue-missing", Stage.WAITING)
def missing(context: PodContext) -> Finding | None:
    named = kai_messages.QUEUE_MISSING.search(context.scheduler_message)
    if not context.is_for_kai or (name := named[1] if named else context.queue_name) in tree_of(context):
        return None
    if not _is_missing(context, name):
        return None
    leaves = [each.name for each in tree_of(context).values() if not each.children]
    if leaves and context.snapshot.is_from_kubectl:
        context.assume_complete("Queues", context.snapshot.seen(kinds.QUEUE))
        is_sure = True
    else:
        is_sure = context.attempt(lambda: not name or context.snapshot.get(kinds.QUEUE, name) is None, False)
    return Finding(
        f"The pod's queue, {name or 'whose name is empty'}, does not exist"
        f"{'' if is_sure else ', or a queue above it does not'}." + did_you_mean(name, leaves),
        f"Name another with the label {context.kai.queue_label}"
        + (f", or add {name} to aliquot_queues." if name else "."),
        details=(
            *context.scheduler_evidence,
            *([f"Queues that take pods: {some(leaves)}"] if leaves else []),
        ),
    )


@rule("queue-deleted", Stage.PLACED)
def deleted(context: PodContext) -> Finding | None:
    if not context.group_name or pods.has_ended(context.pod) or objects.is_deleting(context.pod):
        return None
    chain = chain_of(context)
    name = chain[-1].parent if chain else context.queue_name
    if not name or context.snapshot.get(kinds.QUEUE, name):
        return None
    which = f"The queue {name}, which is above the pod's own," if chain else f"The pod's queue, {name},"
    return Finding(
        f"{which} no longer exists. The pod keeps its node, but no replacement or further pod will be scheduled.",
        f"Add {name} to aliquot_queues again, or name another queue with the label {context.kai.queue_label}.",
    )


@rule("queue-cycle", Stage.WAITING, final=True)
def cycle(context: PodContext) -> Finding | None:
    chain = chain_of(context)
    if not chain or chain[-1].parent not in tree_of(context):
        return None
    return Finding(
        f"The parents of queue {chain[0].name} form a cycle, so it has no top-level queue.",
        f"Correct spec.parentQueue of {chain[-1].name}.",
        details=(" < ".join([*(each.name for each in chain), str(chain[-1].parent)]),),
    )


@rule("queue-not-leaf", Stage.WAITING)
def not_leaf(context: PodContext) -> Finding | None:
    if not (chain := chain_of(context)):
        return None
    name, tree = chain[0].name, tree_of(context)
    children = set(chain[0].children)
    if not context.snapshot.is_complete(kinds.QUEUE):
        children |= set(dig(context.snapshot.peek(kinds.QUEUE, name), "status.childQueues", []))
    if not children:
        return None
    leaves = [each for each in children if each not in tree or not tree[each].children]
    return Finding(
        f"Queue {name} has children, and KAI runs pods only in a queue that has none.",
        f"Set the label {context.kai.queue_label} to a leaf{', such as ' + min(leaves) if leaves else ''}.",
        details=(f"Its children: {some(children)}", *context.scheduler_evidence),
    )


@rule("queue-limit-zero", Stage.WAITING)
def limit_zero(context: PodContext) -> Finding | None:
    if not (found := _limits(context, lambda each: each.allowed == 0)):
        return None
    first = found[0]
    return Finding(
        f"{_whose(first)} has a {NAMES[first.resource]} limit of 0, so no pod that asks for any can run in it. "
        "KAI reads a limit that is left out as 0.",
        "Set "
        + ", and ".join(f"spec.resources.{each.resource}.limit of {each.queue}" for each in found)
        + " to a number, or to -1 for no limit. aliquot_queues sets every quota, limit and weight for you.",
        details=(*map(_figures, found), *context.scheduler_evidence),
    )


@rule("queue-limit", Stage.WAITING)
def limit(context: PodContext) -> Finding | None:
    found = _limits(context, lambda each: each.allowed != 0 and each.is_own is not False)
    return _over_limit(context, found) if found else None


@rule("parent-queue-limit", Stage.WAITING)
def parent_limit(context: PodContext) -> Finding | None:
    found = _limits(context, lambda each: each.allowed != 0 and each.is_own is False)
    return _over_limit(context, found) if found else None


@rule("queue-quota", Stage.WAITING)
def quota(context: PodContext) -> Finding | None:
    if not (found := [each for each in violations_of(context) if each.bound == "quota"]):
        return None
    first, named = found[0], priority_class(context)
    origin = (
        " KAI gives that to a Deployment's pods by default." if named == DEPLOYMENT_PRIORITY_CLASS else ""
    )
    return Finding(
        f"The pod is not preemptible, so it must fit within quota even beside idle GPUs. {_whose(first)} has a "
        f"{NAMES[first.resource]} quota of {first.amount(first.allowed)}.",
        f"Raise the quota of {' and '.join(dict.fromkeys(each.queue for each in found))}, "
        "use a queue that has quota, or let the pod be evicted when others need the "
        "room: label it kai.scheduler/preemptibility=preemptible.",
        details=(
            *map(_figures, found),
            *([f"Its priority class is {named}.{origin}"] if named else []),
            *context.scheduler_evidence,
        ),
    )


@rule("queue-label-ignored", Stage.WAITING, Stage.PLACED)
def label_ignored(context: PodContext) -> Finding | None:
    key = context.kai.queue_label
    for item in (context.pod, *context.owners) if context.is_for_kai else ():
        for place, written in (("label", objects.labels(item)), ("annotation", objects.annotations(item))):
            for each, value in written.items():
                is_near = (
                    each in ("queue", OLD_QUEUE_LABEL) or SequenceMatcher(None, each, key).ratio() > 0.85
                )
                if (
                    is_near
                    and (place, each) != ("label", key)
                    and context.queue_name == DEFAULT_QUEUE != value
                ):
                    is_blocked = context.stage is Stage.WAITING and violations_of(context)
                    return Finding(
                        f"KAI does not read the {place} {each}, so the pod is in {DEFAULT_QUEUE} and not in {value}.",
                        f"Set the label {key}={value}.",
                        Level.BLOCKER if is_blocked else Level.WARNING,
                    )
    return None


def _is_missing(context: PodContext, name: str) -> bool:
    """Return whether KAI or the API server reports the queue missing. KAI also does so if its parent is."""
    if context.has_reason(NO_SUCH_QUEUE) or kai_messages.QUEUE_MISSING.search(context.scheduler_message):
        return True
    return context.snapshot.get(kinds.QUEUE, name) is None


def _limits(context: PodContext, chosen: Callable[[QuotaViolation], bool]) -> list[QuotaViolation]:
    found = [each for each in violations_of(context) if each.bound == "limit" and chosen(each)]
    return [each for each in found if not _is_from_oversized_request(context, each)]


def _is_from_oversized_request(context: PodContext, violation: QuotaViolation) -> bool:
    """Return whether the violation only follows from a request for more memory than a card is known to have."""
    # KAI counts such a request as several GPUs.
    return (
        violation.resource == "gpu"
        and context.request.is_by_memory
        and violation.allowed != 0
        and violation.wanted > context.request.device_count * len(context.gang)
        and context.attempt(lambda: not fit.fit_of(context).has_fitting_node, False)
    )


def _over_limit(context: PodContext, found: list[QuotaViolation]) -> Finding:
    first = found[0]
    wait = "" if first.wanted > first.allowed else " or wait for its other pods to end,"
    return Finding(
        f"{_whose(first)} would pass its {NAMES[first.resource]} limit of {first.amount(first.allowed)}.",
        f"Raise the limit of {first.queue}{_to(first)},{wait} or ask for less.",
        details=(*map(_figures, found), *context.scheduler_evidence),
    )


def _whose(violation: QuotaViolation) -> str:
    place = {True: "", False: ", which is above the pod's own,", None: ", the pod's own or one above it,"}
    return f"Queue {violation.queue}{place[violation.is_own]}"


def _to(violation: QuotaViolation) -> str:
    return f" to at least {violation.amount(violation.used + violation.wanted)}" if violation.wanted else ""


def _figures(violation: QuotaViolation) -> str:
    by = " by non-preemptible pods" if violation.bound == "quota" else ""
    wanted = violation.amount(violation.wanted) if violation.wanted else "a part of a GPU"
    return (
        f"{violation.queue}: {NAMES[violation.resource]} {violation.bound} {violation.amount(violation.allowed)}, "
        f"{violation.amount(violation.used)} in use{by}, {wanted} asked for"
    )
