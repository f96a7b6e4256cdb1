"""No node has room today. Is one coming, or will none?"""

import re
from datetime import timedelta

from aliquot import nodes, objects
from aliquot.kube import kinds
from aliquot.trees import Tree, dig
from aliquot.why import fit, selection, supply
from aliquot.why.case import Case
from aliquot.why.excess import excesses
from aliquot.why.findings import Finding, Stage, Weight, lasting, quoted, rule, told
from aliquot.why.shapes import amount
from aliquot.why.snapshot import last_seen
from aliquot.why.supply import POOL_LABEL, Supply
from aliquot.wording import some

BOOT = timedelta(minutes=15)
"""For a machine to start, join, and get its driver and device plugin."""
REACTION = timedelta(minutes=3)
"""For the scale adjuster, whose cool-down is a minute, and then the autoscaler, to act."""

_PROMISES = ("Nominated", "TriggeredScaleUp")
_REFUSALS = ("FailedScheduling", "NotTriggerScaleUp", "FailedScaleUp")
_STEPS = ("Launched", "Registered", "Initialized")
_STILL_BOOTING = (fit.without_gpus, fit.unavailable, fit.not_offered, fit.unfit_for_fractions, fit.unlabelled)
_NO_FIT = re.compile(r"no nodes with enough|node\(s\)|nodes are available|node-pool|gang scheduling")


def needs_a_node(case: Case) -> bool:
    """Whether lack of a node is what holds the pod, and not its queue."""
    if not case.request.wants_gpu or excesses(case) or "does not exist" in case.said:
        return False
    is_said = bool(_NO_FIT.search(case.said))
    return is_said or case.attempt(lambda: not fit.fit_of(case).has_room, bool(_signals(case)))


@rule("node-launch-failed", Stage.WAITING, final=True)
def launch_failed(case: Case) -> Finding | None:
    if not needs_a_node(case) or _arriving(case):
        return None
    names = [each.name for each in supply.willing(case)]
    evidence = [
        quoted(f"NodeClaim {objects.name(claim)}", f"{launch.get('reason')}: {launch.get('message', '')}")
        for claim in _claims(case)
        if _has_failed(launch := objects.condition(claim, "Launched"))
    ]
    evidence += [  # Karpenter deletes such a claim at once, and leaves only the event
        told(event)
        for event in case.snapshot.seen(kinds.EVENT)
        if event.get("reason") == "InsufficientCapacityError"
        and dig(event, "involvedObject.name", "").rpartition("-")[0] in names
        and case.snapshot.since(last_seen(event)) < BOOT
    ]
    evidence += [told(event) for event in _signals(case)[:1] if event["reason"] == "FailedScaleUp"]
    if not evidence:
        return None
    return Finding(
        "The autoscaler asked for a node, and the cloud did not start one.",
        [*evidence[:3], *_today(case)],
        "Raise the cloud's quota for that machine type, or allow more types and zones.",
    )


@rule("node-coming", Stage.WAITING, final=True)
def coming(case: Case) -> Finding | None:
    if not needs_a_node(case):
        return None
    evidence = _arriving(case)
    latest = next(iter(_signals(case)), None)
    is_promised = latest and latest["reason"] in _PROMISES and case.snapshot.since(last_seen(latest)) < BOOT
    if (
        latest
        and is_promised
        and (evidence or (not _overdue(case) and case.snapshot.age(case.pod) < 2 * BOOT))
    ):
        evidence.append(told(latest))
    if not evidence:
        return None
    claims, age = _claims(case), case.snapshot.age(case.pod)
    if age > 2 * BOOT and claims and not any(objects.holds(claim, "Registered") for claim in claims):
        return Finding(  # Karpenter replaces a machine that does not join, so its claims are always young
            f"A node is being started, but the pod has waited {lasting(age)}, so others may have failed to join.",
            evidence[:4],
            "Ask again in a few minutes. If the NodeClaim has a new name by then, read Karpenter's log.",
            Weight.WARNING,
        )
    return Finding(
        f"A node is coming. Up to {lasting(BOOT)} is normal while it boots and gets its driver.",
        evidence[:4],
        weight=Weight.NORMAL,
    )


@rule("node-stuck", Stage.WAITING, final=True)
def stuck(case: Case) -> Finding | None:
    if not (needs_a_node(case) and (overdue := _overdue(case))):
        return None
    return Finding(
        f"A node was started for such pods, and after {lasting(case.snapshot.age(overdue[0]))} it is not ready.",
        [*(_progress(case, claim) for claim in overdue[:3]), *_today(case)],
        "Read `kubectl describe nodeclaim`. ResourceNotRegistered means that the node is up and the device plugin is "
        "not: check that the GPU Operator's pods tolerate the node's taints.",
    )


@rule("no-scale-adjuster", Stage.WAITING, final=True)
def no_scale_adjuster(case: Case) -> Finding | None:
    if not (case.request.is_fraction and needs_a_node(case) and (willing := supply.willing(case))):
        return None
    if (config := case.stack.config) is None or dig(config, "spec.nodeScaleAdjuster.service.enabled"):
        return None
    return Finding(
        f"No node will come. {willing[0]} could start one, but an autoscaler cannot see a fraction, and KAI's scale "
        "adjuster, which asks in its place, is off.",
        _today(case),
        "Mark the fractional pool autoscaled in aliquot_pools, or set global.clusterAutoscaling=true in KAI's values.",
    )


@rule("node-pool-limit", Stage.WAITING, final=True)
def pool_limit(case: Case) -> Finding | None:
    if not needs_a_node(case):
        return None
    spent = [_spent(each) for each in supply.willing(case)]
    said = [
        event
        for event in _signals(case)[:1]
        if re.search("exceed limits|limits .*exceeded|max node group size", event.get("message", ""))
    ]
    if not (said or (spent and all(spent))):
        return None
    return Finding(
        "No node will come: the pools that could take the pod are at their limits.",
        [*filter(None, spent), *map(told, said), *_today(case)],
        "Raise the NodePool's spec.limits or the node group's maximum, or wait for other pods to end.",
    )


@rule("node-expected", Stage.WAITING, final=True)
def expected(case: Case) -> Finding | None:
    if not (willing := _could_act(case)) or _signals(case):
        return None
    if case.snapshot.is_from_kubectl or case.snapshot.age(case.pod) > REACTION:
        return None
    return Finding(
        f"No node has room yet, and {willing[0]} can start one. It may take {lasting(REACTION)} to begin.",
        _today(case),
        weight=Weight.NORMAL,
    )


@rule("autoscaler-idle", Stage.WAITING)
def idle(case: Case) -> Finding | None:
    if not (willing := _could_act(case)):
        return None
    refusals = [event for event in _signals(case)[:1] if event["reason"] in _REFUSALS]
    if not refusals:  # silence counts only where an answer would have been seen
        if willing[0].node_pool:
            case.snapshot.every(kinds.NODE_CLAIM)
        case.snapshot.every(
            kinds.EVENT, case.stack.scaling_namespace if case.request.is_fraction else case.namespace
        )
    if not refusals and case.snapshot.age(case.pod) <= REACTION:
        return None
    unready = [
        quoted(str(each), ready.get("message") or ready.get("reason", "not Ready"))
        for each in willing
        if (ready := objects.condition(each.node_pool or {}, "Ready")).get("status") == "False"
    ]
    adjuster = ", and that of KAI's node-scale-adjuster" if case.request.is_fraction else ""
    return Finding(
        f"{some(map(str, willing), 3)} could take the pod, but no node is being started.",
        [*map(told, refusals), *unready, *_today(case)],
        f"Read the autoscaler's log{adjuster}.",
    )


def _could_act(case: Case) -> list[Supply]:
    """The pools that would take the pod, if something asks them to."""
    willing = supply.willing(case) if needs_a_node(case) else []
    return willing if willing and (not case.request.is_fraction or case.stack.config) else []


def _signals(case: Case) -> list[Tree]:
    """The autoscaler's events, the latest first. For a fraction they are on the pod that KAI made in its place."""
    stand_in = case.snapshot.peek(kinds.POD, f"{case.namespace}-{case.name}", case.stack.scaling_namespace)
    events = case.snapshot.events(stand_in or case.pod, *_PROMISES, *_REFUSALS)
    return [event for event in events if "nodes are available" not in event.get("message", "")]


def _claims(case: Case) -> list[Tree]:
    """The unfinished NodeClaims of the pools that would take the pod."""
    names = [each.name for each in supply.willing(case) if POOL_LABEL in each.labels]
    claims = case.listed(kinds.NODE_CLAIM) if names else []
    return [
        claim
        for claim in claims
        if objects.labels(claim).get(POOL_LABEL) in names
        and not (objects.holds(claim, "Initialized") or objects.is_deleting(claim))
        and Supply("", objects.labels(claim), ()).admits(_known_terms(case, claim))
    ]


def _known_terms(case: Case, claim: Tree) -> list[list[Tree]]:
    return [[each for each in term if each["key"] in objects.labels(claim)] for term in case.terms]


def _has_failed(launch: Tree) -> bool:
    return launch.get("status") == "False" or bool(
        re.search("Fail|Error|Insuff|Quota", launch.get("reason", ""))
    )


def _overdue(case: Case) -> list[Tree]:
    return [claim for claim in _claims(case) if case.snapshot.age(claim) >= BOOT]


def _arriving(case: Case) -> list[str]:
    """Young NodeClaims, and young nodes of an autoscaled pool that only lack what booting brings."""
    found = [
        _progress(case, claim)
        for claim in _claims(case)
        if case.snapshot.age(claim) < BOOT and not _has_failed(objects.condition(claim, "Launched"))
    ]
    pools = {each.name for each in supply.willing(case)}
    are_pools_unseen = not pools and not case.snapshot.seen(kinds.NODE_POOL)
    for node in filter(nodes.is_gpu_node if are_pools_unseen else None, case.snapshot.seen(kinds.NODE)):
        pool = objects.labels(node).get(POOL_LABEL) or getattr(case.stack.pool_of(node), "name", None)
        is_young = dig(node, "metadata.creationTimestamp") and case.snapshot.age(node) < BOOT
        if (
            (pool in pools or (are_pools_unseen and POOL_LABEL in objects.labels(node)))
            and is_young
            and selection.selects(case.terms, node)
            and not objects.is_deleting(node)
        ):
            lack = next(filter(None, (hurdle(case, node) for hurdle in _STILL_BOOTING)), None)
            if lack and not dig(node, "spec.unschedulable"):
                found.append(
                    f"Node {objects.name(node)} joined {lasting(case.snapshot.age(node))} ago: {lack} so far"
                )
    return found


def _progress(case: Case, claim: Tree) -> str:
    step = next(each for each in _STEPS if not objects.holds(claim, each))
    condition = objects.condition(claim, step)
    why = " ".join(filter(None, map(condition.get, ("reason", "message"))))
    state = f"{lasting(case.snapshot.age(claim))} old, not yet {step}{f' ({why})' if why else ''}"
    return quoted(f"NodeClaim {objects.name(claim)}", state)


def _spent(source: Supply) -> str | None:
    used = dig(source.node_pool, "status.resources", {})
    for name, limit in dig(source.node_pool, "spec.limits", {}).items():
        is_relevant = name in ("cpu", "memory", "nodes", nodes.GPU_RESOURCE)
        if is_relevant and amount(used.get(name, "0")) >= amount(limit):
            return f"{source} has {used.get(name, 0)} {name}, and a limit of {limit}."
    return None


def _today(case: Case) -> list[str]:
    return case.attempt(lambda: fit.fit_of(case).account(most=3), case.testimony)
