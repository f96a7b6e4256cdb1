"""These rules find whether a node is coming for a pod that fits on none, and if not, why."""

from datetime import timedelta

from aliquot.kube import kinds
from aliquot.model.finding import Finding, Level
from aliquot.upstream import kai_messages, karpenter, kube_messages
from aliquot.upstream.node_labels import GPU_RESOURCE, PROFILE_LABEL
from aliquot.util import objects
from aliquot.util.trees import dig
from aliquot.util.wording import some
from aliquot.why import closed_nodes, fit, node_sources, scale_up
from aliquot.why.closed_nodes import AdmitterState
from aliquot.why.findings import Stage, duration, quote_event, rule
from aliquot.why.node_sources import NodeSource
from aliquot.why.pod_context import PodContext
from aliquot.why.quota_violations import violations_of
from aliquot.why.scale_up import BOOT_TIME
from aliquot.why.snapshot import last_seen

REACTION_TIME = timedelta(minutes=3)
"""The time for the scale adjuster, whose cool-down is a minute, and then the autoscaler, to act."""

_NO_FIT = (kai_messages.NO_NODE_FITS, kai_messages.GANG_DOES_NOT_FIT, kube_messages.NO_NODE_FITS)
_STUCK_ADVICE = {
    karpenter.RESOURCE_NOT_REGISTERED: "The node is up and the device plugin is not: check that the GPU Operator's "
    "pods tolerate the node's taints, which aliquot_pools must declare.",
    karpenter.STARTUP_TAINTS_EXIST: "Check the program that should remove that startup taint. Karpenter waits for it "
    "without end, and starts no other node for the pod.",
}


def needs_a_node(context: PodContext) -> bool:
    """Return whether the pod waits for lack of a node, and not because of its queue."""
    if not context.request.wants_gpu:
        return False
    if violations_of(context) or context.scheduler_says(kai_messages.QUEUE_MISSING):
        return False
    if context.scheduler_says(*_NO_FIT):
        return True
    has_event = bool(scale_up.latest_event(context))
    return context.attempt(lambda: not fit.fit_of(context).has_fitting_node, has_event)


@rule("node-launch-failed", Stage.WAITING, final=True)
def launch_failed(context: PodContext) -> Finding | None:
    if not needs_a_node(context) or scale_up.arriving(context):
        return None
    evidence = scale_up.launch_failures(context)
    if (refusal := scale_up.refusal(context)) and refusal["reason"] == kube_messages.FAILED_SCALE_UP:
        evidence.append(quote_event(refusal))
    if not evidence:
        return None
    return Finding(
        "The autoscaler asked for a node, and the cloud did not start one.",
        "Fix what the cloud reports. For a lack of quota or capacity, raise the quota for that machine type, or "
        "allow more types and zones.",
        details=(*evidence[:3], *_present_nodes(context)),
    )


@rule("node-coming", Stage.WAITING, final=True)
def coming(context: PodContext) -> Finding | None:
    if not needs_a_node(context):
        return None
    evidence, nomination, age = scale_up.arriving(context), scale_up.nomination(context), context.age
    if (
        nomination
        and context.snapshot.since(last_seen(nomination)) < BOOT_TIME
        and (evidence or (not scale_up.overdue(context) and age < 2 * BOOT_TIME))
    ):
        evidence.append(quote_event(nomination))
    if not evidence:
        return None
    # Karpenter replaces a machine that does not join, so its claims are always young.
    claims = scale_up.claims(context)
    if claims and not any(objects.holds(claim, karpenter.REGISTERED) for claim in claims):
        pools = {objects.labels(claim).get(karpenter.POOL_LABEL) for claim in claims}
        failures = [
            line
            for each in node_sources.matching_sources(context)
            if each.name in pools
            for line in scale_up.failed_conditions(each, karpenter.NODE_REGISTRATION_HEALTHY)
        ]
        if failures or age > 2 * BOOT_TIME:
            doubt = f"the pod has waited {duration(age)}, so others may have failed to join"
            return Finding(
                f"A node is being started, but {'earlier ones failed to join' if failures else doubt}.",
                "Ask again in a few minutes. If the NodeClaim has a new name by then, read Karpenter's log.",
                Level.WARNING,
                details=tuple([*failures, *evidence][:4]),
            )
    return _unless_admitted(context, "A node is coming") or Finding(
        f"A node is coming. Up to {duration(BOOT_TIME)} is normal while it boots and gets its driver.",
        level=Level.NOTE,
        details=tuple(evidence[:4]),
    )


@rule("node-stuck", Stage.WAITING, final=True)
def stuck(context: PodContext) -> Finding | None:
    if not (needs_a_node(context) and (overdue := scale_up.overdue(context))):
        return None
    reason = scale_up.next_step(overdue[0])[1].get("reason", "")
    return Finding(
        f"A node was started for such pods, and after {duration(context.snapshot.age(overdue[0]))} it is not ready.",
        _STUCK_ADVICE.get(reason, f"Read `kubectl describe nodeclaim {objects.name(overdue[0])}`."),
        details=(*(scale_up.progress(context, claim) for claim in overdue[:3]), *_present_nodes(context)),
    )


@rule("no-scale-adjuster", Stage.WAITING, final=True)
def no_scale_adjuster(context: PodContext) -> Finding | None:
    sources = _pools_that_could_scale(context) if context.request.is_fraction else []
    if not sources or dig(context.installed.kai_config, "spec.nodeScaleAdjuster.service.enabled"):
        return None
    return Finding(
        f"No GPU node will come. {sources[0]} could start one, but an autoscaler cannot see a fraction, and KAI's "
        "scale adjuster, which asks in its place, is off.",
        "Mark the fractional pool autoscaled in aliquot_pools, or set global.clusterAutoscaling=true in KAI's values.",
        details=tuple(_present_nodes(context)),
    )


@rule("node-pool-limit", Stage.WAITING, final=True)
def pool_limit(context: PodContext) -> Finding | None:
    if not needs_a_node(context):
        return None
    sources = node_sources.matching_sources(context)
    reached = [scale_up.limits_reached(context, each) for each in sources]
    faults = [scale_up.faults(context, each) for each in sources]
    is_other_autoscalers = dig(scale_up.refusal(context), "reason") not in (None, karpenter.FAILED_SCHEDULING)
    if context.snapshot.seen(kinds.NODE_POOL) and (any(reached) or not is_other_autoscalers):
        # Karpenter's refusal mentions every NodePool that is at its limit, whether or not it would take the pod.
        if not (any(reached) and all(map(any, zip(reached, faults, strict=True)))):
            return None
        summary = "No node will come: the pools that could take the pod are at their limits."
    elif scale_up.is_refused_for_limits(context):
        summary = "The autoscaler starts no node for the pod, and says that a pool is at its limit."
    else:
        return None
    is_sliced = any(
        PROFILE_LABEL in each.labels and GPU_RESOURCE in dig(each.node_pool, "spec.limits", {})
        for each in sources
    )
    return Finding(
        summary,
        "Raise the NodePool's spec.limits or the node group's maximum by a whole node, or wait for other pods to end."
        + (f" On a time-sliced NodePool, a limit of {GPU_RESOURCE} counts slices." if is_sliced else ""),
        details=(
            *(line for lines in (*reached, *faults) for line in lines),
            *scale_up.refusal_evidence(context),
            *_present_nodes(context),
        ),
    )


@rule("node-expected", Stage.WAITING, final=True)
def expected(context: PodContext) -> Finding | None:
    able = [each for each in _pools_that_could_scale(context) if not scale_up.faults(context, each)]
    if not able or scale_up.refusal(context) or scale_up.nomination(context):
        return None
    if context.snapshot.is_from_kubectl or context.age > REACTION_TIME:
        return None
    return _unless_admitted(context, f"{able[0]} can start a node") or Finding(
        f"No node has room yet, and {able[0]} can start one. It may take {duration(REACTION_TIME)} to begin.",
        level=Level.NOTE,
        details=tuple(_present_nodes(context)),
    )


@rule("autoscaler-idle", Stage.WAITING)
def idle(context: PodContext) -> Finding | None:
    if not (sources := _pools_that_could_scale(context)):
        return None
    refusal, faults = scale_up.refusal_evidence(context), [scale_up.faults(context, each) for each in sources]
    if not (refusal or all(faults)):  # silence counts only where an answer would have been seen
        if sources[0].node_pool:
            context.snapshot.list(kinds.NODE_CLAIM)
        namespace = context.kai.scaling_namespace if context.request.is_fraction else context.namespace
        context.snapshot.list(kinds.EVENT, namespace)
        if context.age <= REACTION_TIME:
            return None
    adjuster = ", and that of KAI's node-scale-adjuster" if context.request.is_fraction else ""
    return Finding(
        f"{some(map(str, sources), 3)} could take the pod, but no node is being started.",
        "Correct the NodePool, or the node class that it names."
        if all(faults)
        else f"Read the autoscaler's log{adjuster}.",
        details=(*(line for lines in faults for line in lines), *refusal, *_present_nodes(context)),
    )


def _pools_that_could_scale(context: PodContext) -> list[NodeSource]:
    """Return the pools that would take the pod. For a fraction there are none unless KAI has a Config."""
    sources = node_sources.matching_sources(context) if needs_a_node(context) else []
    return sources if sources and (not context.request.is_fraction or context.installed.kai_config) else []


def _unless_admitted(context: PodContext, news: str) -> Finding | None:
    """Return the warning that stands in for a normal wait, if the new node will be closed and no admitter runs."""
    sources = node_sources.matching_sources(context)
    if not (sources and all(closed_nodes.is_born_closed(context, each.node_pool) for each in sources)):
        return None
    if (admitter := closed_nodes.admitter_state(context)) in (AdmitterState.UP, AdmitterState.NOT_SEEN):
        return None
    return Finding(
        f"{news}, but it will be closed until its cap is proved, and no admitter runs.",
        "Ask the cluster's operators to start the admitter, or to run `aliquot nodes admit` when the node is up.",
        Level.WARNING,
        details=(str(admitter),),
    )


def _present_nodes(context: PodContext) -> list[str]:
    return context.attempt(lambda: fit.fit_of(context).summary(most=3), context.scheduler_evidence)
