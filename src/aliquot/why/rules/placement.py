"""No node takes the pod. The cause is what stops it at the nodes that come nearest."""

import re

from aliquot.cluster import nodes
from aliquot.kube import kinds
from aliquot.upstream.node_labels import GPU_RESOURCE
from aliquot.util import objects
from aliquot.util.trees import dig
from aliquot.util.wording import did_you_mean, some
from aliquot.why import fit, node_sources, selection
from aliquot.why.findings import Finding, Stage, rule
from aliquot.why.pod_context import NO_NODE, PodContext
from aliquot.why.rules.binding import label_missing
from aliquot.why.snapshot import ANYWHERE, Scope

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/scheduler/api/common_info/pod_errors.go
_REASONS = re.compile(r"\d+ node(?:\(s\))? ")


@rule("no-matching-node", Stage.WAITING)
def no_matching_node(case: PodContext) -> Finding | None:
    if any(each.admits(case.terms) for each in node_sources.supplies(case)):
        return None
    # Source: kubernetes/kubernetes@v1.29.0 pkg/scheduler/framework/plugins/nodeaffinity/node_affinity.go
    evidence = _stopped(case, fit.unselected, "didn't match Pod's node affinity")
    if evidence is None and _stopped(case, fit.without_gpus) and any(map(nodes.is_gpu_node, case.nodes)):
        evidence = fit.fit_of(case).account()
    if evidence is None:
        return None
    pools = [f"{each} cannot start such a node." for each in node_sources.supplies(case)[:3]]
    return Finding(
        f"No {'GPU ' if case.request.wants_gpu else ''}node matches the pod's selector, "
        f"{selection.describe_terms(case.terms)}.",
        [*_near_labels(case), *pools, *evidence],
        "Correct the pod's nodeSelector or node affinity, or label the nodes that it is meant for.",
    )


@rule("no-gpu-node", Stage.WAITING)
def no_gpu_node(case: PodContext) -> Finding | None:
    if any(each.admits(case.terms) for each in node_sources.supplies(case)):
        return None
    evidence = _stopped(case, fit.without_gpus)
    # Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/scheduler/k8s_internal/predicates/maxNodeResources.go
    if evidence is None and not re.search(r"No node in the \S+ node-pool has GPU", case.said):
        return None
    if any(map(nodes.is_gpu_node, case.snapshot.seen(kinds.NODE))):
        return None
    return Finding(
        "No node is known to have a GPU.",
        evidence or case.testimony,
        "Add a GPU node. If there is one, the GPU Operator has not found it: declare its taints in aliquot_pools.",
    )


@rule("nodes-unavailable", Stage.WAITING)
def nodes_unavailable(case: PodContext) -> Finding | None:
    # Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/scheduler/scheduler_util/scheduler_utils.go
    # Source: kubernetes/kubernetes@v1.29.0 pkg/scheduler/framework/plugins/nodeunschedulable/node_unschedulable.go
    if (evidence := _stopped(case, fit.unavailable, "unschedulable")) is None:
        return None
    return Finding(
        "Every node that could take the pod is cordoned or not healthy.",
        evidence,
        "Uncordon or repair one of them.",
    )


@rule("taint-not-tolerated", Stage.WAITING)
def taint_not_tolerated(case: PodContext) -> Finding | None:
    sources = [each for each in node_sources.supplies(case) if each.admits(case.terms)]
    # Source: kubernetes/kubernetes@v1.29.0 pkg/scheduler/framework/plugins/tainttoleration/taint_toleration.go
    evidence = _stopped(case, fit.tainted, "untolerated taint")
    taints = []
    if evidence is not None and (nearest := case.attempt(lambda: fit.fit_of(case).nearest, None)):
        node = case.snapshot.peek(kinds.NODE, nearest[0])
        taints = selection.untolerated(case.pod, dig(node, "spec.taints", []))
    elif evidence is None:
        if not sources or node_sources.willing(case) or fit.fit_of(case).candidates:
            return None
        taints = selection.untolerated(case.pod, sources[0].taints)
        evidence = [f"{sources[0]} has the taint {', '.join(map(selection.describe_taint, taints))}."]
    entries = [f"{{key: {each['key']}, operator: Exists, effect: {each['effect']}}}" for each in taints]
    return Finding(
        "The pod does not tolerate the taint of the nodes that could take it. KAI adds no toleration.",
        evidence,
        f"Add to spec.tolerations: {', '.join(entries) or 'an entry for that taint'}.",
    )


@rule("gpus-not-offered", Stage.WAITING)
def not_offered(case: PodContext) -> Finding | None:
    if (evidence := _stopped(case, fit.not_offered)) is None:
        return None
    offered = {
        name
        for node in case.nodes
        for name, each in dig(node, "status.allocatable", {}).items()
        if each != "0"
    }
    unknown = [
        name for name in case.request.resources if "/" in name and name not in (*offered, GPU_RESOURCE)
    ]
    if unknown:
        extended = [name for name in offered if "/" in name]
        return Finding(
            f"The pod asks for {unknown[0]}, which no node offers.{did_you_mean(unknown[0], extended)}",
            evidence,
            f"Ask for a resource that exists: {some(extended) or GPU_RESOURCE}. A part of a GPU is asked for "
            "with the annotation gpu-fraction or gpu-memory.",
        )
    return Finding(
        "The GPU nodes that could take the pod do not offer what it asks for.",
        evidence,
        "Check the driver and the device plugin on those nodes. The GPU Operator's pods must tolerate their taints.",
    )


@rule("node-takes-no-fractions", Stage.WAITING)
def takes_no_fractions(case: PodContext) -> Finding | None:
    if (evidence := _stopped(case, fit.unfit_for_fractions, fit.NOT_READY_FOR_FRACTIONS)) is None:
        return None
    return Finding(
        "KAI puts no fraction on the nodes that could take the pod.",
        evidence,
        "Check mpsd and fractiond there, which need driver 615 or later, or select a pool without MIG.",
    )


@rule("gpu-memory-label-missing", Stage.WAITING)
def memory_label_missing(case: PodContext) -> Finding | None:
    if (evidence := _stopped(case, fit.unlabelled)) is None:
        return None
    return label_missing("KAI takes each GPU to have 100 MiB, so a request for memory never fits", evidence)


@rule("request-too-large", Stage.WAITING)
def too_large(case: PodContext) -> Finding | None:
    evidence = _stopped(case, fit.too_small)
    # Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/scheduler/k8s_internal/predicates/maxNodeResources.go
    if evidence is None and "topped at" in case.said and not case.snapshot.seen(kinds.NODE):
        evidence = case.testimony
    if evidence is None:
        return None
    return Finding(
        "The pod asks for more than any node that could take it has, even when idle.",
        evidence,
        "Ask for less, or add a larger node. A pod's GPUs are all on one node, and gpu-memory is of one GPU.",
    )


@rule("gpus-full", Stage.WAITING)
def gpus_full(case: PodContext) -> Finding | None:
    if (evidence := _stopped(case, fit.gpus_taken)) is None:
        return None
    return Finding(
        f"No node that could take the pod has {case.request} free.",
        evidence,
        "Wait for other pods to end, ask for less, or add GPUs. Within its queue's quota, a pod can reclaim GPUs "
        "from queues that are above theirs: see `aliquot queues`.",
    )


@rule("node-full", Stage.WAITING)
def node_full(case: PodContext) -> Finding | None:
    if (evidence := _stopped(case, fit.otherwise_full)) is None:
        return None
    return Finding(
        "The nodes that could take the pod are short of CPU, memory or pod slots.",
        evidence,
        "Lower the pod's requests, or move pods that need no GPU off those nodes.",
    )


@rule("gang-does-not-fit", Stage.WAITING, last_resort=True)
def gang_does_not_fit(case: PodContext) -> Finding | None:
    # Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/scheduler/actions/common/allocate.go
    if "required for gang scheduling" not in case.said:
        return None
    return Finding(
        "There is room for some pods of the pod's gang, but they start all together or not at all.",
        case.testimony,
        "Wait for other pods to end, lower the gang's minimum, or add GPUs.",
    )


@rule("no-node-fits", Stage.WAITING, last_resort=True)
def no_node_fits(case: PodContext) -> Finding | None:
    """The scheduler has reasons, and they cannot be told apart or are not modelled here."""
    if not case.snapshot.is_whole(kinds.POD, ANYWHERE):
        case.not_seen[str(case.snapshot.lack(Scope("Pod", ANYWHERE)))] = None
    # Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/scheduler/api/common_info/pod_errors.go
    # Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/scheduler/k8s_internal/predicates/maxNodeResources.go
    # Source: kubernetes/kubernetes@v1.29.0 pkg/scheduler/framework/types.go
    # Source: kubernetes/kubernetes@v1.29.0 pkg/scheduler/framework/plugins/volumebinding/volume_binding.go
    if not case.has_reason(NO_NODE) and not re.search(
        r"no nodes with enough|node\(s\)|nodes are available|node-pool|[Vv]olume ?[Cc]laim", case.said
    ):
        return None
    return Finding(
        "The scheduler finds no node for the pod.",
        case.testimony,
        "Act on the scheduler's reasons. It counts a node that has no GPU among those with too few.",
    )


def _stopped(case: PodContext, hurdle: fit.Hurdle, words: str | None = None) -> list[str] | None:
    """Evidence that a hurdle stops the pod. Without the nodes, only the scheduler's sole reason will do."""
    found = case.attempt(lambda: fit.fit_of(case), None)
    if found is None:
        # Source: kubernetes/kubernetes@v1.29.0 pkg/scheduler/framework/plugins/defaultpreemption/default_preemption.go
        reasons = {each.strip(" .") for each in _REASONS.split(case.said.partition("preemption:")[0])[1:]}
        return case.testimony if words and reasons and all(words in each for each in reasons) else None
    if found.has_room or not found.stops_at(hurdle):
        return None
    case.assume_whole("Nodes", case.nodes)
    return [*found.account(hurdle), *case.testimony]


def _near_labels(case: PodContext) -> list[str]:
    """For each requirement that no node meets, what the nodes have in its place."""
    seen, lines = case.snapshot.seen(kinds.NODE), []
    labelled = [objects.labels(node) for node in seen] + [
        dict(each.labels) for each in node_sources.supplies(case)
    ]
    for wanted in (each for term in case.terms for each in term) if seen else ():
        key = wanted["key"]
        if any(objects.satisfies(selection.label_of(node, key), wanted) for node in seen):
            continue
        if values := {labels[key] for labels in labelled if key in labels}:
            lines.append(f"The values of {key} in use: {some(values, 5)}")
        else:
            hint = did_you_mean(key, {each for labels in labelled for each in labels}, 0.8)
            lines.append(f"No node has the label {key}.{hint}")
    return lines[:3]
