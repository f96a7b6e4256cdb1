"""This module finds the ways in which a pod that runs would not get what its author meant, with the rules of `why`."""

from dataclasses import replace

from aliquot.cluster import nodes
from aliquot.cluster.caps import next_step_for
from aliquot.cluster.fitness import overbooking_fault
from aliquot.fit import delivery, limits, rules
from aliquot.fit.planned_pod import PlannedPod
from aliquot.kube import kinds
from aliquot.model.finding import Finding
from aliquot.util.trees import Tree
from aliquot.why.diagnosis import run_rules
from aliquot.why.findings import Stage, rules_of
from aliquot.why.rules import caps, queues, requests, running, slicing

REQUEST_RULES = [*(each for each in rules_of(requests) if Stage.WAITING in each.stages), queues.label_ignored]
_PLACED_RULES = [
    *(each for each in rules_of(requests) if Stage.PLACED in each.stages and each not in REQUEST_RULES),
    slicing.double_sharing,
    slicing.slice_for_whole,
    rules.several_slices,
    running.runtime_class_needed,
    *rules_of(caps),
]


def near_misses(written: PlannedPod) -> list[Finding]:
    """Return what is wrong with the pod's request, and with what it gets on each kind of node that may take it."""
    found = run_rules(REQUEST_RULES, written)
    context = written.as_scheduled()
    found += run_rules([rules.setting_ignored], context)
    if context.request.is_fraction and context.stack.mode is None:
        context.stack.note_unseen("the pod's cap: KAI's mode was not seen")
        return found
    for node in _one_of_each_kind(context):
        found += run_rules(_PLACED_RULES, delivery.as_bound(context, node))
    # There is no pod to restart yet.
    return [
        replace(each, next_step=each.next_step.removesuffix(next_step_for([])).rstrip()) for each in found
    ]


def _one_of_each_kind(context: PlannedPod) -> list[Tree | None]:
    """Return a GPU node of each kind that could ever take the pod, or else None for a node that is not known."""
    found: dict[object, Tree | None] = {}
    for node in filter(nodes.is_gpu_node, context.snapshot.seen(kinds.NODE)):
        pool = nodes.pool_of(node, context.stack.pools)
        kind = (nodes.card_mib(node), nodes.replicas_on(node), overbooking_fault(node), pool and pool.name)
        if kind not in found and not limits.lasting_obstacle(context, node):
            found[kind] = node
    return list(found.values()) or [None]
