"""Rules for a pod that no node has room for: whether a node is coming, and if not, why."""

import re
from datetime import timedelta

from aliquot.kube import kinds
from aliquot.upstream import karpenter
from aliquot.upstream.node_labels import GPU_RESOURCE
from aliquot.util import objects
from aliquot.util.trees import dig
from aliquot.util.wording import some
from aliquot.values.time_slicing import PROFILE_LABEL
from aliquot.why import fit, node_sources, scale_up
from aliquot.why.findings import Finding, Stage, Weight, lasting, rule, told
from aliquot.why.node_sources import NodeSource
from aliquot.why.pod_context import PodContext
from aliquot.why.quota_violations import excesses
from aliquot.why.scale_up import BOOT
from aliquot.why.snapshot import last_seen

REACTION = timedelta(minutes=3)
"""For the scale adjuster, whose cool-down is a minute, and then the autoscaler, to act."""

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/scheduler/api/common_info/pod_errors.go pkg/scheduler/actions/common/allocate.go
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/scheduler/k8s_internal/predicates/maxNodeResources.go
# Source: kubernetes/kubernetes@v1.34.1 pkg/scheduler/framework/types.go
_NO_FIT = re.compile(r"no nodes with enough|node\(s\)|nodes are available|node-pool|gang scheduling")
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/scheduler/cache/cluster_info/cluster_info.go
_NO_QUEUE = "does not exist"

_STUCK_ADVICE = {
    karpenter.RESOURCE_NOT_REGISTERED: "The node is up and the device plugin is not: check that the GPU Operator's "
    "pods tolerate the node's taints, which aliquot_pools must declare.",
    karpenter.STARTUP_TAINTS_EXIST: "Check the program that should remove that startup taint. Karpenter waits for it "
    "without end, and starts no other node for the pod.",
}


def needs_a_node(case: PodContext) -> bool:
    """Whether lack of a node is what holds the pod, and not its queue."""
    if not case.request.wants_gpu or excesses(case) or _NO_QUEUE in case.said:
        return False
    is_said = bool(_NO_FIT.search(case.said))
    return is_said or case.attempt(lambda: not fit.fit_of(case).has_room, bool(scale_up.latest_event(case)))


@rule("node-launch-failed", Stage.WAITING, final=True)
def launch_failed(case: PodContext) -> Finding | None:
    if not needs_a_node(case) or scale_up.arriving(case):
        return None
    evidence = scale_up.launch_failures(case)
    if (refusal := scale_up.refusal(case)) and refusal["reason"] == scale_up.FAILED_SCALE_UP:
        evidence.append(told(refusal))
    if not evidence:
        return None
    return Finding(
        "The autoscaler asked for a node, and the cloud did not start one.",
        [*evidence[:3], *_today(case)],
        "Act on the cloud's reason. For a lack of quota or capacity, raise the quota for that machine type, or "
        "allow more types and zones.",
    )


@rule("node-coming", Stage.WAITING, final=True)
def coming(case: PodContext) -> Finding | None:
    if not needs_a_node(case):
        return None
    evidence, age = scale_up.arriving(case), case.snapshot.age(case.pod)
    promise = scale_up.promise(case)
    if (
        promise
        and case.snapshot.since(last_seen(promise)) < BOOT
        and (evidence or (not scale_up.overdue(case) and age < 2 * BOOT))
    ):
        evidence.append(told(promise))
    if not evidence:
        return None
    # Karpenter replaces a machine that does not join, so its claims are always young.
    claims = scale_up.claims(case)
    if claims and not any(objects.holds(claim, karpenter.REGISTERED) for claim in claims):
        pools = {objects.labels(claim).get(karpenter.POOL_LABEL) for claim in claims}
        failures = [
            line
            for each in node_sources.willing(case)
            if each.name in pools
            for line in scale_up.failed_conditions(each, karpenter.NODE_REGISTRATION_HEALTHY)
        ]
        if failures or age > 2 * BOOT:
            doubt = f"the pod has waited {lasting(age)}, so others may have failed to join"
            return Finding(
                f"A node is being started, but {'earlier ones failed to join' if failures else doubt}.",
                [*failures, *evidence][:4],
                "Ask again in a few minutes. If the NodeClaim has a new name by then, read Karpenter's log.",
                Weight.WARNING,
            )
    return Finding(
        f"A node is coming. Up to {lasting(BOOT)} is normal while it boots and gets its driver.",
        evidence[:4],
        weight=Weight.NORMAL,
    )


@rule("node-stuck", Stage.WAITING, final=True)
def stuck(case: PodContext) -> Finding | None:
    if not (needs_a_node(case) and (overdue := scale_up.overdue(case))):
        return None
    reason = scale_up.next_step(overdue[0])[1].get("reason", "")
    return Finding(
        f"A node was started for such pods, and after {lasting(case.snapshot.age(overdue[0]))} it is not ready.",
        [*(scale_up.progress(case, claim) for claim in overdue[:3]), *_today(case)],
        _STUCK_ADVICE.get(reason, f"Read `kubectl describe nodeclaim {objects.name(overdue[0])}`."),
    )


@rule("no-scale-adjuster", Stage.WAITING, final=True)
def no_scale_adjuster(case: PodContext) -> Finding | None:
    if not (case.request.is_fraction and needs_a_node(case) and (willing := node_sources.willing(case))):
        return None
    if (config := case.stack.config) is None or dig(config, "spec.nodeScaleAdjuster.service.enabled"):
        return None
    return Finding(
        f"No GPU node will come. {willing[0]} could start one, but an autoscaler cannot see a fraction, and KAI's "
        "scale adjuster, which asks in its place, is off.",
        _today(case),
        "Mark the fractional pool autoscaled in aliquot_pools, or set global.clusterAutoscaling=true in KAI's values.",
    )


@rule("node-pool-limit", Stage.WAITING, final=True)
def pool_limit(case: PodContext) -> Finding | None:
    if not needs_a_node(case):
        return None
    willing = node_sources.willing(case)
    reached = [scale_up.limits_reached(case, each) for each in willing]
    faults = [scale_up.faults(case, each) for each in willing]
    is_other_autoscalers = dig(scale_up.refusal(case), "reason") not in (None, karpenter.FAILED_SCHEDULING)
    if case.snapshot.seen(kinds.NODE_POOL) and (any(reached) or not is_other_autoscalers):
        # Karpenter's refusal mentions every NodePool that is at its limit, whether or not it would take the pod.
        if not (any(reached) and all(map(any, zip(reached, faults, strict=True)))):
            return None
        summary = "No node will come: the pools that could take the pod are at their limits."
    elif scale_up.is_refused_for_limits(case):
        summary = "The autoscaler starts no node for the pod, and says that a pool is at its limit."
    else:
        return None
    is_sliced = any(
        PROFILE_LABEL in each.labels and GPU_RESOURCE in dig(each.node_pool, "spec.limits", {})
        for each in willing
    )
    return Finding(
        summary,
        [
            *(line for lines in (*reached, *faults) for line in lines),
            *scale_up.refusal_evidence(case),
            *_today(case),
        ],
        "Raise the NodePool's spec.limits or the node group's maximum by a whole node, or wait for other pods to end."
        + (f" On a time-sliced NodePool, a limit of {GPU_RESOURCE} counts slices." if is_sliced else ""),
    )


@rule("node-expected", Stage.WAITING, final=True)
def expected(case: PodContext) -> Finding | None:
    able = [each for each in _could_act(case) if not scale_up.faults(case, each)]
    if not able or scale_up.refusal(case) or scale_up.promise(case):
        return None
    if case.snapshot.is_from_kubectl or case.snapshot.age(case.pod) > REACTION:
        return None
    return Finding(
        f"No node has room yet, and {able[0]} can start one. It may take {lasting(REACTION)} to begin.",
        _today(case),
        weight=Weight.NORMAL,
    )


@rule("autoscaler-idle", Stage.WAITING)
def idle(case: PodContext) -> Finding | None:
    if not (willing := _could_act(case)):
        return None
    refusal, faults = scale_up.refusal_evidence(case), [scale_up.faults(case, each) for each in willing]
    if not (refusal or all(faults)):  # silence counts only where an answer would have been seen
        if willing[0].node_pool:
            case.snapshot.every(kinds.NODE_CLAIM)
        case.snapshot.every(
            kinds.EVENT, case.stack.scaling_namespace if case.request.is_fraction else case.namespace
        )
        if case.snapshot.age(case.pod) <= REACTION:
            return None
    adjuster = ", and that of KAI's node-scale-adjuster" if case.request.is_fraction else ""
    return Finding(
        f"{some(map(str, willing), 3)} could take the pod, but no node is being started.",
        [*(line for lines in faults for line in lines), *refusal, *_today(case)],
        "Correct the NodePool, or the node class that it names."
        if all(faults)
        else f"Read the autoscaler's log{adjuster}.",
    )


def _could_act(case: PodContext) -> list[NodeSource]:
    """The pools that would take the pod, if something asks them to."""
    willing = node_sources.willing(case) if needs_a_node(case) else []
    return willing if willing and (not case.request.is_fraction or case.stack.config) else []


def _today(case: PodContext) -> list[str]:
    return case.attempt(lambda: fit.fit_of(case).account(most=3), case.testimony)
