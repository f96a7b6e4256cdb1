"""These functions read what an autoscaler has done for a pod from its events, NodeClaims and NodePools."""

import re
from datetime import timedelta
from fractions import Fraction

from aliquot.cluster import nodes
from aliquot.kube import kinds
from aliquot.upstream import karpenter, kube_messages
from aliquot.upstream.karpenter import POOL_LABEL
from aliquot.upstream.node_labels import GPU_RESOURCE, NVIDIA_PREFIX
from aliquot.upstream.object_names import DEFAULT_SCHEDULER
from aliquot.util import objects, quantity
from aliquot.util.trees import Tree, dig
from aliquot.why import fit, node_sources, selection
from aliquot.why.findings import duration, quote_event, quoted
from aliquot.why.node_sources import NodeSource
from aliquot.why.pod_context import PodContext, per_context
from aliquot.why.snapshot import Scope, last_seen

BOOT_TIME = timedelta(minutes=15)
"""The time for a machine to start, join, and get its driver and device plugin."""

NOMINATIONS = (karpenter.NOMINATED, kube_messages.TRIGGERED_SCALE_UP)
REFUSALS = (karpenter.FAILED_SCHEDULING, kube_messages.NOT_TRIGGER_SCALE_UP, kube_messages.FAILED_SCALE_UP)

_ONE_BATCH = timedelta(seconds=5)
"""Karpenter refuses some pods of a batch just before it creates the NodeClaims for the others."""
_STILL_BOOTING = (fit.without_gpus, fit.unavailable, fit.not_offered, fit.unfit_for_fractions, fit.unlabelled)


@per_context
def latest_event(context: PodContext) -> Tree | None:
    """Return the autoscaler's latest event about the pod, or about the scaling pod that KAI made for a fraction."""
    subject = context.snapshot.peek(
        kinds.POD, f"{context.namespace}-{context.name}", context.kai.scaling_namespace
    )
    subject = subject or context.pod
    scheduler = dig(subject, "spec.schedulerName", DEFAULT_SCHEDULER)
    events = context.snapshot.events(subject, *NOMINATIONS, *REFUSALS)
    return next((event for event in events if not _is_from(scheduler, event)), None)


def _is_from(scheduler: str, event: Tree) -> bool:
    """Return whether the scheduler wrote an event. It shares the reason FailedScheduling with Karpenter."""
    paths = ("reportingComponent", "reportingController", "source.component")
    if writer := next(filter(None, (dig(event, path) for path in paths)), None):
        return bool(writer == scheduler)
    # A saved snapshot may lack the writer.
    return bool(kube_messages.NO_NODE_FITS.search(event.get("message", "")))


def refusal(context: PodContext) -> Tree | None:
    """Return the latest event if it says that no node will be started."""
    event = latest_event(context)
    return event if event and event["reason"] in REFUSALS else None


def nomination(context: PodContext) -> Tree | None:
    """Return the latest event if it says that a node with GPUs is being started, and that may still be so."""
    event = latest_event(context)
    if not event or event["reason"] not in NOMINATIONS:
        return None
    message = event.get("message", "")
    if named := karpenter.NOMINATED_CLAIM.search(message):
        claim = context.snapshot.peek(kinds.NODE_CLAIM, named[1])
        if claim or context.snapshot.is_complete(kinds.NODE_CLAIM):
            return event if claim and _is_unfinished(claim) else None
    # To Karpenter a fraction needs no GPU, so it nominates one for a node whose cards are all taken.
    is_on_fraction = (
        context.request.is_fraction and dig(event, "involvedObject.namespace") == context.namespace
    )
    may_be_for_a_node = event["reason"] == karpenter.NOMINATED and not named
    return (
        None if is_on_fraction and (may_be_for_a_node or karpenter.NOMINATED_NODE.search(message)) else event
    )


@per_context
def claims(context: PodContext) -> list[Tree]:
    """Return the unfinished NodeClaims of the pools that would take the pod."""
    names = [each.name for each in node_sources.matching_sources(context) if POOL_LABEL in each.labels]
    return [
        claim
        for claim in (context.list_or_empty(kinds.NODE_CLAIM) if names else [])
        if objects.labels(claim).get(POOL_LABEL) in names
        and _is_unfinished(claim)
        and NodeSource("", objects.labels(claim), ()).admits(_known_terms(context, claim))
    ]


def _is_unfinished(claim: Tree) -> bool:
    is_over = objects.holds(claim, karpenter.INITIALIZED) or objects.is_deleting(claim)
    return not (is_over or _has_no_gpu(claim))


def _has_no_gpu(claim: Tree) -> bool:
    """Return whether the provider has launched the claim as a machine with no GPU."""
    resources = dig(claim, "status.allocatable", {})
    return bool(resources) and not any(name.startswith(NVIDIA_PREFIX) for name in resources)


def _known_terms(context: PodContext, claim: Tree) -> list[list[Tree]]:
    return [[each for each in term if each["key"] in objects.labels(claim)] for term in context.terms]


def _is_for_other_pods(context: PodContext, item: Tree) -> bool:
    """Return whether Karpenter knew of this NodeClaim or Node when it refused the pod."""
    event = refusal(context)
    if not event or event["reason"] != karpenter.FAILED_SCHEDULING:
        return False
    return context.snapshot.age(item) + _ONE_BATCH >= context.snapshot.since(last_seen(event))


def _has_failed_to_launch(claim: Tree) -> bool:
    """Return whether a launch was tried and failed. The condition then stays Unknown, with the provider's reason."""
    launch = objects.condition(claim, karpenter.LAUNCHED)
    was_tried = launch.get("reason", "") not in ("", karpenter.AWAITING_RECONCILIATION)
    return launch.get("status") == "False" or (launch.get("status") == "Unknown" and was_tried)


def launch_failures(context: PodContext) -> list[str]:
    """Describe the recent launches that failed in the pools that would take the pod."""
    found = [
        quoted(f"NodeClaim {objects.name(claim)}", f"{launch.get('reason')}: {launch.get('message', '')}")
        for claim in claims(context)
        if _has_failed_to_launch(claim) and (launch := objects.condition(claim, karpenter.LAUNCHED))
    ]
    # Karpenter deletes a claim that finds no capacity, and leaves only the event. A later launch outdates that.
    if Scope(kinds.NODE_CLAIM.kind) in context.snapshot.refused:
        return found
    outdated_after = {each.name: BOOT_TIME for each in node_sources.matching_sources(context)}
    for claim in context.snapshot.seen(kinds.NODE_CLAIM):
        pool = objects.labels(claim).get(POOL_LABEL, "")
        if pool in outdated_after and objects.holds(claim, karpenter.LAUNCHED):
            outdated_after[pool] = min(outdated_after[pool], context.snapshot.age(claim))
    for event in context.snapshot.seen(kinds.EVENT):
        if event.get("reason") == karpenter.INSUFFICIENT_CAPACITY:
            pool = dig(event, "involvedObject.name", "").rpartition("-")[0]
            if pool in outdated_after and context.snapshot.since(last_seen(event)) <= outdated_after[pool]:
                found.append(quote_event(event))
    return found


def overdue(context: PodContext) -> list[Tree]:
    """Return the NodeClaims that should have been ready by now."""
    return [claim for claim in claims(context) if context.snapshot.age(claim) >= BOOT_TIME]


def young_claims(context: PodContext) -> list[Tree]:
    """Return the NodeClaims that are on their way for the pod."""
    return [
        claim
        for claim in claims(context)
        if context.snapshot.age(claim) < BOOT_TIME
        and not (_has_failed_to_launch(claim) or _is_for_other_pods(context, claim))
    ]


def arriving(context: PodContext) -> list[str]:
    """Describe young NodeClaims, and young nodes of an autoscaled pool that only lack what booting brings."""
    found = [progress(context, claim) for claim in young_claims(context)]
    pools = {each.name for each in node_sources.matching_sources(context)}
    are_pools_unseen = not pools and not context.snapshot.seen(kinds.NODE_POOL)
    claim_of = {dig(claim, "status.nodeName"): claim for claim in context.snapshot.seen(kinds.NODE_CLAIM)}
    for node in filter(nodes.is_gpu_node if are_pools_unseen else None, context.snapshot.seen(kinds.NODE)):
        pool = objects.labels(node).get(POOL_LABEL) or getattr(
            nodes.pool_of(node, context.stack.pools), "name", None
        )
        is_young = dig(node, "metadata.creationTimestamp") and context.snapshot.age(node) < BOOT_TIME
        origin = claim_of.get(objects.name(node), node)
        if (
            (pool in pools or (are_pools_unseen and POOL_LABEL in objects.labels(node)))
            and is_young
            and selection.selects(context.terms, node)
            and not (objects.is_deleting(node) or dig(node, "spec.unschedulable"))
            and not ((origin is not node and _has_no_gpu(origin)) or _is_for_other_pods(context, origin))
            and (
                lack := next(
                    filter(None, (node_filter(context, node) for node_filter in _STILL_BOOTING)), None
                )
            )
        ):
            found.append(
                f"Node {objects.name(node)} joined {duration(context.snapshot.age(node))} ago: {lack} so far"
            )
    return found


def next_step(claim: Tree) -> tuple[str, Tree]:
    """Return the first condition that an unfinished NodeClaim lacks: its type, and the condition if it is there."""
    step = next(each for each in karpenter.CLAIM_STEPS if not objects.holds(claim, each))
    return step, objects.condition(claim, step)


def progress(context: PodContext, claim: Tree) -> str:
    """Describe how far an unfinished NodeClaim has come."""
    step, condition = next_step(claim)
    why = " ".join(filter(None, map(condition.get, ("reason", "message"))))
    state = f"{duration(context.snapshot.age(claim))} old, not yet {step}{f' ({why})' if why else ''}"
    return quoted(f"NodeClaim {objects.name(claim)}", state)


def failed_conditions(source: NodeSource, *types: str) -> list[str]:
    """Describe those of these conditions that are False on a NodePool."""
    return [
        quoted(str(source), f"{kind} is False: {condition.get('reason', '')} {condition.get('message', '')}")
        for kind in types
        if (condition := objects.condition(source.node_pool or {}, kind)).get("status") == "False"
    ]


def faults(context: PodContext, source: NodeSource) -> list[str]:
    """Describe what keeps a NodePool from starting any node at all."""
    if source.node_pool is None:
        return []
    unready = failed_conditions(source, karpenter.VALIDATION_SUCCEEDED, karpenter.NODE_CLASS_READY)
    events = context.snapshot.events(source.node_pool, karpenter.NO_COMPATIBLE_INSTANCE_TYPES)
    # Karpenter repeats that event every minute while a pod waits.
    recent = [
        event for event in events[:1] if context.snapshot.since(last_seen(event)) < timedelta(minutes=3)
    ]
    return (unready or failed_conditions(source, "Ready")) + [
        f"{source}: {quote_event(event)}" for event in recent
    ]


def limits_reached(context: PodContext, source: NodeSource) -> list[str]:
    """Describe the limits that keep a NodePool from starting a node for the pod.

    Karpenter launches nothing once less than a whole node is left under a limit. Only it knows the sizes of nodes, so
    where the pod alone would fit, it takes its refusal to tell.
    """
    used, limits = (dig(source.node_pool, path, {}) for path in ("status.resources", "spec.limits"))
    needed = context.resources | {karpenter.NODES_RESOURCE: Fraction(1)}
    needed |= {GPU_RESOURCE: Fraction(context.request.device_count)} if context.request.is_fraction else {}
    left = {
        name: quantity.parse(limit) - quantity.parse(used.get(name, "0")) for name, limit in limits.items()
    }
    reached = [
        name
        for name in limits
        if (name in ("cpu", "memory") and left[name] <= 0) or (name in needed and left[name] < needed[name])
    ]
    if not reached and any(_is_limit(each) and _names(each, source) for each in _objections(context)):
        reached = list(limits)
    return [f"{source} has {used.get(name, 0)} {name}, and a limit of {limits[name]}." for name in reached]


def is_refused_for_limits(context: PodContext) -> bool:
    """Return whether limits are all that the autoscaler has against the pools that may suit the pod."""
    objections = [
        each for each in _objections(context) if _is_limit(each) or not karpenter.NOT_FOR_THE_POD.search(each)
    ]
    return bool(objections) and all(map(_is_limit, objections))


def _is_limit(objection: str) -> bool:
    return bool(karpenter.AT_LIMIT.search(objection) or kube_messages.GROUP_AT_MAXIMUM.search(objection))


def refusal_evidence(context: PodContext) -> list[str]:
    """Quote the autoscaler's refusal, starting with what it has against the pools that would take the pod."""
    if not (event := refusal(context)):
        return []

    def is_about_another_pool(objection: str) -> bool:
        if _is_limit(objection):
            return not any(_names(objection, each) for each in node_sources.matching_sources(context))
        return bool(karpenter.NOT_FOR_THE_POD.search(objection))

    ordered = sorted(_objections(context), key=is_about_another_pool)
    return [quote_event(event | {"message": karpenter.OBJECTION_SEPARATOR.join(ordered)})]


def _objections(context: PodContext) -> list[str]:
    return str(dig(refusal(context), "message", "")).split(karpenter.OBJECTION_SEPARATOR)


def _names(objection: str, source: NodeSource) -> bool:
    return source.name in re.findall(r"[a-z0-9.-]+", karpenter.AT_LIMIT.split(objection)[-1])
