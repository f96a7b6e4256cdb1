"""This rule is about quotas that a queue's ancestors cannot honour.

KAI starts a non-preemptible pod only if it is within the quota and the limit of its queue and of every ancestor, in
each resource. `inventory.queue_tree` compares a declared queue with its own children. This looks further up.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from fractions import Fraction
from graphlib import TopologicalSorter

from aliquot.deploy.preflight.rule import PreflightContext, rule
from aliquot.model.finding import Finding, Level
from aliquot.model.queues import RESOURCES, UNLIMITED, Queue, Share, describe
from aliquot.model.spec import KAI_SCHEDULER, TENANCY, Spec
from aliquot.upstream.chart_values import DEFAULT_QUEUE_VALUES
from aliquot.upstream.object_names import DEFAULT_PARENT_QUEUE, DEFAULT_QUEUE
from aliquot.util import quantity
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import some

_WAIT = "so non-preemptible pods would wait beside free GPUs"


def _offline(spec: Spec) -> Iterator[Finding]:
    return _unmet_guarantees(spec, {})


@rule(roles=[TENANCY], offline=_offline)
def queue_guarantee(context: PreflightContext) -> Iterator[Finding]:
    """Every ancestor of a queue with a GPU quota can honour it, KAI's two default queues included."""
    return _unmet_guarantees(context.spec, context.facts.queues if context.spec.queues else {})


def _unmet_guarantees(spec: Spec, live: Mapping[str, Tree]) -> Iterator[Finding]:
    declared = {queue.name: queue for queue in spec.queues}
    queues = {name: _default_queue(name, spec, live) for name in DEFAULT_QUEUE_VALUES} | declared
    children = defaultdict(list)
    for queue in queues.values():
        children[queue.parent].append(queue.name)
    # This has each queue that is promised GPUs, with how many. One with an unlimited quota passes on what is below it.
    promised: dict[str, Fraction] = {}
    for name in TopologicalSorter({name: children[name] for name in queues}).static_order():
        queue, below = queues[name], [each for each in children[name] if each in promised]
        needed, quota = sum((promised[each] for each in below), Fraction(0)), queue.shares["gpu"].quota
        if quota > 0 or (quota == UNLIMITED and (below or not children[name])):
            promised[name] = needed if quota == UNLIMITED else quota
        lacks = [
            f"only {describe(resource, bound)} for their {describe(resource, needed)}"
            if bound
            else f"a {resource} quota or limit of 0"
            for resource in (RESOURCES if below else ())
            if (bound := _bound(queue.shares[resource])) is not None
            and (bound == 0 or (resource == "gpu" and bound < needed))
            and not (name in declared and _is_reported_with_the_tree(queue, resource, children[name], queues))
        ]
        if lacks:
            is_assumed = name not in declared and name not in live
            yield Finding(
                f"the GPU quotas in {some(below)} cannot be honoured: the parent {name} has "
                f"{' and '.join(lacks)}{', unless you have raised that' * is_assumed}, {_WAIT}",
                f"Raise that in {queue.where}." if name in declared else _leave(name),
                Level.WARNING,
                objects=(name,),
            )


def _leave(default: str) -> str:
    return f"Give them a parent of your own, or none, or declare {default} with enough quota."


def _bound(share: Share) -> Fraction | None:
    """Return the most that non-preemptible pods can get under a share, or None if nothing bounds it."""
    return min((each for each in share if each != UNLIMITED), default=None)


def _is_reported_with_the_tree(
    queue: Queue, resource: str, children: list[str], queues: Mapping[str, Queue]
) -> bool:
    quota, limit = queue.shares[resource]
    direct = sum(max(queues[name].shares[resource].quota, Fraction(0)) for name in children)
    return limit == 0 or quota > limit > 0 or (quota != UNLIMITED and direct > quota)


def _default_queue(name: str, spec: Spec, live: Mapping[str, Tree]) -> Queue:
    """Return one of KAI's default queues as it is on the cluster, or else as KAI's chart would create it."""
    chart = dig(spec.components[KAI_SCHEDULER].values, DEFAULT_QUEUE_VALUES[name])
    resources, unset_limit = (dig(live[name], "spec.resources"), 0) if name in live else (chart, UNLIMITED)

    def amount(key: str, unset: Fraction | int) -> Fraction:
        value = dig(resources, key)
        return quantity.parse(value) if type(value) in (int, float) else Fraction(unset)

    shares = {
        each: Share(amount(f"{each}.quota", 0), amount(f"{each}.limit", unset_limit)) for each in RESOURCES
    }
    is_child = name == DEFAULT_QUEUE and not any(
        each.name == DEFAULT_PARENT_QUEUE and each.parent for each in spec.queues
    )
    return Queue(name, DEFAULT_PARENT_QUEUE if is_child else None, shares, "KAI's chart", {})
