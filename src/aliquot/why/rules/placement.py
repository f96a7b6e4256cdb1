"""These rules find why no node takes a pod. The cause is what stops it at the nodes that pass the most filters."""

import re
from dataclasses import replace

from aliquot.cluster import nodes, pods
from aliquot.kube import kinds
from aliquot.model.finding import Finding
from aliquot.model.gpu_request import DeviceKind
from aliquot.upstream import kai_messages, kube_messages
from aliquot.upstream.dra import GPU_DRA_DRIVER
from aliquot.upstream.node_labels import GPU_RESOURCE, SHARED_SUFFIX
from aliquot.upstream.pod_keys import NO_NODE
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import did_you_mean, some
from aliquot.why import closed_nodes, fit, node_chain, node_sources, selection
from aliquot.why.findings import Stage, rule
from aliquot.why.pod_context import PodContext
from aliquot.why.rules import shards
from aliquot.why.rules.binding import label_missing
from aliquot.why.snapshot import ANYWHERE


@rule("no-matching-node", Stage.WAITING)
def no_matching_node(context: PodContext) -> Finding | None:
    if any(each.admits(context.terms) for each in node_sources.gpu_sources(context)):
        return None
    evidence = _stopped(context, fit.unselected, kube_messages.AFFINITY_MISMATCH)
    if not evidence and _stopped(context, fit.without_gpus) and any(map(nodes.is_gpu_node, context.nodes)):
        evidence = fit.fit_of(context).summary()
    if evidence is None:
        return None
    pools = [f"{each} cannot start such a node." for each in node_sources.gpu_sources(context)[:3]]
    return Finding(
        f"No {'GPU ' if context.request.wants_gpu else ''}node matches the pod's selector, "
        f"{selection.describe_terms(context.terms)}.",
        "Correct the pod's nodeSelector or node affinity, or label the nodes that it is meant for.",
        details=(*_near_labels(context), *pools, *evidence),
    )


@rule("no-gpu-node", Stage.WAITING)
def no_gpu_node(context: PodContext) -> Finding | None:
    if any(each.admits(context.terms) for each in node_sources.gpu_sources(context)):
        return None
    evidence = _stopped(context, fit.without_gpus)
    if evidence is None and not context.scheduler_says(kai_messages.NO_GPU_NODE):
        return None
    if context.stack.dra_gpus or any(map(nodes.is_gpu_node, context.snapshot.seen(kinds.NODE))):
        return None
    return Finding(
        "No node is known to have a GPU.",
        "Add a GPU node. If there is one, the GPU Operator has not found it: declare its taints in aliquot_pools.",
        details=tuple(evidence or context.scheduler_evidence),
    )


@rule("nodes-in-other-shard", Stage.WAITING)
def nodes_in_other_shard(context: PodContext) -> Finding | None:
    if (evidence := _stopped(context, fit.other_shard)) is None:
        return None
    return Finding(
        f"The pod is {shards.place(context.shard)}, and every node that could take it is not. "
        "A scheduling shard sees only the nodes of its own node pool.",
        f"Give the pod, its queue and those nodes the same value of the label {context.stack.shard_label}.",
        details=tuple(evidence),
    )


@rule("nodes-unavailable", Stage.WAITING)
def nodes_unavailable(context: PodContext) -> Finding | None:
    if (evidence := _stopped(context, fit.unavailable, kube_messages.CORDONED)) is None:
        return None
    return Finding(
        "Every node that could take the pod is cordoned or not healthy.",
        "Uncordon or repair one of them.",
        details=tuple(evidence),
    )


@rule("taint-not-tolerated", Stage.WAITING)
def taint_not_tolerated(context: PodContext) -> Finding | None:
    sources = [each for each in node_sources.gpu_sources(context) if each.admits(context.terms)]
    evidence = _stopped(context, fit.tainted, kube_messages.UNTOLERATED_TAINT)
    taints = []
    if evidence is not None and (nearest := context.attempt(lambda: fit.fit_of(context).nearest, None)):
        node = context.snapshot.peek(kinds.NODE, nearest[0])
        taints = selection.untolerated(context.pod, dig(node, "spec.taints", []))
        taints = [each for each in taints if node and each != closed_nodes.admission_taint(context, node)]
    elif evidence is None:
        if not sources or node_sources.matching_sources(context) or fit.fit_of(context).candidates:
            return None
        taints = selection.untolerated(context.pod, sources[0].taints)
        evidence = [f"{sources[0]} has the taint {', '.join(map(selection.describe_taint, taints))}."]
    if lasting := [each["key"] for each in taints if each["key"] in context.stack.admission_keys]:
        return Finding(
            f"The admission taint {lasting[0]} is set in a way that keeps the pod off for good.",
            f"Ask the cluster's operators to set {lasting[0]} with the effect NoSchedule, and in a NodePool among its "
            "startupTaints. Do not tolerate it: the pod could run with no cap.",
            details=tuple(evidence),
        )
    entries = [f"{{key: {each['key']}, operator: Exists, effect: {each['effect']}}}" for each in taints]
    return Finding(
        "The pod does not tolerate the taint of the nodes that could take it. KAI adds no toleration.",
        f"Add to spec.tolerations: {', '.join(entries) or 'an entry for that taint, unless it closes unproved nodes'}.",
        details=tuple(evidence),
    )


@rule("gpus-not-offered", Stage.WAITING)
def not_offered(context: PodContext) -> Finding | None:
    if (evidence := _stopped(context, fit.not_offered)) is None:
        return None
    nearest = set(fit.fit_of(context).nearest)
    found = (
        _under_another_name(context, [node for node in context.nodes if objects.name(node) in nearest])
        or _unknown_resource(context)
        or _broken_chain(context, "offer no GPU")
        or Finding(
            "The GPU nodes that could take the pod do not offer what it asks for.",
            "Check the driver and the device plugin on those nodes. Their pods must tolerate the nodes' taints.",
        )
    )
    return replace(found, details=(*found.details, *evidence))


@rule("gpus-missing", Stage.WAITING, final=True)
def gpus_missing(context: PodContext) -> Finding | None:
    if not any(map(nodes.offers_devices, node_chain.broken_nodes(context))):
        return None
    evidence = _stopped(context, fit.too_small) or _stopped(context, fit.gpus_taken)
    if not (evidence and (found := _broken_chain(context, "offer fewer GPUs than they have"))):
        return None
    return replace(found, details=(*found.details, *evidence))


@rule("node-takes-no-fractions", Stage.WAITING)
def takes_no_fractions(context: PodContext) -> Finding | None:
    if (evidence := _stopped(context, fit.unfit_for_fractions, kai_messages.NOT_READY_FOR_FRACTIONS)) is None:
        return None
    return Finding(
        "KAI puts no fraction on the nodes that could take the pod.",
        "Check mpsd and fractiond there, which need driver 615 or later, or select a pool without MIG.",
        details=tuple(evidence),
    )


@rule("gpu-memory-label-missing", Stage.WAITING)
def memory_label_missing(context: PodContext) -> Finding | None:
    if (evidence := _stopped(context, fit.unlabelled)) is None:
        return None
    return label_missing(
        "KAI assumes that each GPU has 100 MiB, so a request for memory never fits", evidence
    )


@rule("request-too-large", Stage.WAITING)
def too_large(context: PodContext) -> Finding | None:
    evidence = _stopped(context, fit.too_small)
    if context.scheduler_says(kai_messages.LARGER_THAN_ANY_NODE) and not context.snapshot.seen(kinds.NODE):
        evidence = context.scheduler_evidence
    if evidence is None:
        return None
    asking = [
        each["name"]
        for each in objects.containers(context.pod)
        if pods.requests_gpus({"spec": {"containers": [each]}})
    ]
    if len(asking) > 1:
        evidence = [
            *evidence,
            f"The requests of its containers {some(asking)} add up, since they cannot share a GPU.",
        ]
    return Finding(
        "The pod asks for more than any node that could take it has, even when idle.",
        "Ask for less, or add a larger node. A pod's GPUs are all on one node, and gpu-memory is of one GPU.",
        details=tuple(evidence),
    )


@rule("gpus-full", Stage.WAITING)
def gpus_full(context: PodContext) -> Finding | None:
    if (evidence := _stopped(context, fit.gpus_taken)) is None:
        return None
    return Finding(
        f"No node that could take the pod has {context.request} free.",
        "Wait for other pods to end, ask for less, or add GPUs. Within its queue's quota, a pod can reclaim GPUs "
        "from queues that are above theirs: see `aliquot queues`.",
        details=tuple(evidence),
    )


@rule("node-full", Stage.WAITING)
def node_full(context: PodContext) -> Finding | None:
    if (evidence := _stopped(context, fit.otherwise_full)) is None:
        return None
    return Finding(
        "The nodes that could take the pod are short of CPU, memory or pod slots.",
        "Lower the pod's requests, or move pods that need no GPU off those nodes.",
        details=tuple(evidence),
    )


@rule("gang-does-not-fit", Stage.WAITING, last_resort=True)
def gang_does_not_fit(context: PodContext) -> Finding | None:
    if not context.scheduler_says(kai_messages.GANG_DOES_NOT_FIT):
        return None
    return Finding(
        "There is room for some pods of the pod's gang, but they start all together or not at all.",
        "Wait for other pods to end, lower the gang's minimum, or add GPUs.",
        details=tuple(context.scheduler_evidence),
    )


@rule("no-node-fits", Stage.WAITING, last_resort=True)
def no_node_fits(context: PodContext) -> Finding | None:
    """Quote the scheduler when its reasons cannot be told apart, or no rule models them."""
    if not context.snapshot.is_complete(kinds.POD, ANYWHERE):
        context.stack.note_unseen(context.snapshot.not_seen_error("Pod", ANYWHERE))
    patterns = (kai_messages.NO_NODE_FITS, kube_messages.NO_NODE_FITS, kube_messages.VOLUME_CLAIM)
    if not (context.has_reason(NO_NODE) or context.scheduler_says(*patterns)):
        return None
    return Finding(
        "The scheduler finds no node for the pod.",
        "Fix what the scheduler reports. It counts a node that has no GPU among those with too few.",
        details=tuple(context.scheduler_evidence),
    )


def _under_another_name(context: PodContext, nearest: list[Tree]) -> Finding | None:
    """Return the finding for nodes that offer their GPUs, but not in the form that the pod asks for."""
    wanted = next(
        (each.resource for each in context.request.devices if each.kind is not DeviceKind.OTHER), None
    )
    if not context.request.wants_gpu or wanted not in (None, GPU_RESOURCE, GPU_RESOURCE + SHARED_SUFFIX):
        return None
    asks = f"The pod asks for {wanted or context.request}"
    for node in nearest:
        name, others = objects.name(node), node_chain.offered_otherwise(node)
        if nodes.allocatable_gpus(node) and wanted not in (None, GPU_RESOURCE, *others):
            return Finding(
                f"{asks}, and {name} offers its GPUs as {GPU_RESOURCE}.", f"Ask for {GPU_RESOURCE}."
            )
        if nodes.allocatable_gpus(node) or wanted in others:
            continue
        if others:
            is_sliced = min(others).endswith(SHARED_SUFFIX)
            undo = (
                "turn renameByDefault off in its time-slicing profile"
                if is_sliced
                else "change its MIG settings"
            )
            return Finding(
                f"{asks}, and {name} offers its GPUs as {some(others)}.",
                f"Ask for {min(others)}, or {undo}."
                if wanted
                else "Select a pool without time-slicing or MIG.",
            )
        if name in context.stack.dra_gpus:
            return Finding(
                f"{asks}, and {name} offers its GPUs only through DRA.",
                f"Ask with a ResourceClaim of the class {GPU_DRA_DRIVER}, or select nodes with the device plugin. "
                "KAI puts no fraction on a DRA node.",
            )
    return None


def _unknown_resource(context: PodContext) -> Finding | None:
    offered = {
        name
        for node in context.nodes
        for name, each in dig(node, "status.allocatable", {}).items()
        if each != "0" and "/" in name
    }
    unknown = [name for name in context.resources if "/" in name and name not in (*offered, GPU_RESOURCE)]
    if not unknown:
        return None
    return Finding(
        f"The pod asks for {unknown[0]}, which no node offers.{did_you_mean(unknown[0], offered)}",
        f"Ask for a resource that exists: {some(offered) or GPU_RESOURCE}. A part of a GPU is asked for "
        "with the annotation gpu-fraction or gpu-memory.",
    )


def _broken_chain(context: PodContext, effect: str) -> Finding | None:
    breaks = [
        found for node in node_chain.broken_nodes(context) if (found := node_chain.first_break(context, node))
    ]
    if not breaks:
        return None
    first, *others = breaks
    return Finding(
        f"The nodes that could take the pod {effect}. {first.message}",
        first.next_step,
        details=(*first.details, *(each.message for each in others)),
    )


def _stopped(
    context: PodContext, node_filter: fit.NodeFilter, pattern: re.Pattern[str] | None = None
) -> list[str] | None:
    """Return the evidence that a filter stops the pod, or None if it does not.

    If the nodes were not seen, every reason that the scheduler gives must match the pattern.
    """
    found = context.attempt(lambda: fit.fit_of(context), None)
    if found is None:
        message = context.scheduler_message.partition(kube_messages.BEFORE_PREEMPTION_REASONS)[0]
        reasons = kai_messages.BEFORE_EACH_REASON.split(message)[1:]
        is_sole_reason = pattern and reasons and all(map(pattern.search, reasons))
        return context.scheduler_evidence if is_sole_reason else None
    if found.has_fitting_node or not found.stops_at(node_filter):
        return None
    context.assume_complete("Nodes", context.nodes)
    return [*found.summary(node_filter), *context.scheduler_evidence]


def _near_labels(context: PodContext) -> list[str]:
    """Describe what the nodes have in place of each requirement that none of them meets."""
    seen, lines = context.snapshot.seen(kinds.NODE), []
    labelled = [*map(objects.labels, seen), *(each.labels for each in node_sources.gpu_sources(context))]
    for wanted in (each for term in context.terms for each in term) if seen else ():
        key = wanted["key"]
        if any(objects.satisfies(selection.label_of(node, key), wanted) for node in seen):
            continue
        if values := {labels[key] for labels in labelled if key in labels}:
            lines.append(f"The values of {key} in use: {some(values, 5)}")
        else:
            hint = did_you_mean(key, {each for labels in labelled for each in labels}, 0.8)
            lines.append(f"No node has the label {key}.{hint}")
    return lines[:3]
