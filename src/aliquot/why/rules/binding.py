"""These rules find why KAI's binder cannot put a pod on the chosen node. A fraction first needs a reservation pod."""

import re

from aliquot.cluster import pods
from aliquot.kube import kinds
from aliquot.kube.failures import WEBHOOK_DENIED, WEBHOOK_UNREACHABLE
from aliquot.model.finding import Finding, Level
from aliquot.upstream import kai_messages, kube_messages, thresholds
from aliquot.upstream.node_labels import MEMORY_LABEL
from aliquot.upstream.pod_keys import (
    CONFIG_MAP_ANNOTATION,
    CONFIG_MAP_QUOTAS,
    NO_SUCH_QUEUE,
    OVER_LIMIT,
    OVER_QUOTA,
)
from aliquot.util import objects, quantity, versions
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import count, some
from aliquot.why import fit, selection
from aliquot.why.findings import LONGEST_QUOTE, UNPLACED, Stage, duration, quote_event, quoted, rule
from aliquot.why.pod_context import PodContext
from aliquot.why.rules.kai import RESPONSE_TIME

_IN_PROGRESS = (None, kube_messages.CONTAINER_CREATING)


@rule("scaling-pod-blocks", Stage.BINDING)
def scaling_pod_blocks(context: PodContext) -> Finding | None:
    if not kai_messages.SCALING_UP.search(context.bind_failure):
        return None
    namespace = context.kai.scaling_namespace
    stuck = [pod for pod in context.list_or_empty(kinds.POD, namespace) if not dig(pod, "spec.nodeName")]
    return Finding(
        f"KAI's binder shares no further GPU anywhere while a scaling pod in {namespace} has no node.",
        "A scaling pod is named after the Pending fraction that it stands for. Unless a node is coming for that "
        "one, fix or delete it.",
        details=(
            *_binder_error(context),
            *(f"{objects.name(pod)} has waited {duration(context.snapshot.age(pod))}." for pod in stuck[:3]),
        ),
    )


@rule("config-map-quota", *UNPLACED, final=True)
def config_map_quota(context: PodContext) -> Finding | None:
    """Find a fraction for which the binder may not create the ConfigMaps through which it names the GPU."""
    if CONFIG_MAP_ANNOTATION not in objects.annotations(context.pod):
        return None
    for quota in context.snapshot.seen(kinds.RESOURCE_QUOTA, context.namespace):
        hard, used = (dig(quota, f"status.{key}", {}) for key in ("hard", "used"))
        for key in hard.keys() & set(CONFIG_MAP_QUOTAS):
            most, taken = quantity.parse(hard[key]), quantity.parse(used.get(key, "0"))
            # During a first bind, the pod's own ConfigMaps may be what has just filled the quota.
            if taken >= most and (not most or context.bind_failure or context.stage is Stage.WAITING):
                return Finding(
                    f"The ResourceQuota {objects.full_name(quota)} allows no further ConfigMap, and KAI's binder "
                    "creates two for each fraction.",
                    f"Raise {key} in that ResourceQuota, by two for each fraction that is to run in the namespace.",
                    details=(f"{key}: {taken} used of {most}", *_binder_error(context)),
                )
    return None


@rule("reservation-evicted", *UNPLACED, final=True)
def reservation_evicted(context: PodContext) -> Finding | None:
    if not context.request.is_fraction:
        return None
    version, snapshot = context.stack.version, context.snapshot
    events = [
        each
        for each in snapshot.seen(kinds.EVENT, context.kai.reservation_namespace)
        if each.get("reason") == kube_messages.TAINT_EVICTION
        and not kube_messages.EVICTION_CANCELLED.search(each.get("message", ""))
        and dig(each, "involvedObject.name", "?") in context.bind_failure.replace("/", " ").split()
    ]
    has_no_tolerations = versions.below(version, thresholds.KAI_RESERVATION_TOLERATIONS_BACKPORT)
    if not (events or has_no_tolerations):
        return None
    chosen = [context.bind_node] if context.bind_node else _nodes_with_room(context)
    taints = {name: _evicting_taints(snapshot.peek(kinds.NODE, name)) for name in chosen}
    if not (events or (taints and all(taints.values()))):
        return None
    listed = some({each for found in taints.values() for each in found})
    return Finding(
        f"{f'The taint {listed}' if listed else 'A NoExecute taint'} removes each reservation pod from "
        f"{some(chosen, 3) or 'the chosen node'}, so KAI cannot share a GPU there."
        + (f" KAI {version} gives that pod no tolerations." if has_no_tolerations else ""),
        "Change the taint's effect to NoSchedule, or "
        + (
            "have every fraction there tolerate it without tolerationSeconds."
            if version and not has_no_tolerations
            else f"run KAI {thresholds.KAI_RESERVATION_TOLERATIONS} or later, which copies the fraction's tolerations."
        ),
        details=(*map(quote_event, events[:1]), *_binder_error(context)),
    )


@rule("reservation-refused", Stage.BINDING, final=True)
def reservation_refused(context: PodContext) -> Finding | None:
    failure = context.bind_failure
    is_refused = any(
        re.search(each, failure) for each in (kube_messages.FORBIDDEN, WEBHOOK_DENIED, WEBHOOK_UNREACHABLE)
    )
    if not (is_refused and kai_messages.RESERVING.search(failure)):
        return None
    namespace = context.kai.reservation_namespace
    return Finding(
        f"The API server refuses the reservation pod that KAI needs in {namespace} to share a GPU.",
        f"Exempt {namespace} from that quota or policy, or create the object that it names.",
        details=(quoted("KAI's binder", failure[-LONGEST_QUOTE:]),),
    )


@rule("reservation-no-gpu", *UNPLACED)
def reservation_sees_no_gpu(context: PodContext) -> Finding | None:
    for pod in filter(_has_crashed, _reservations(context)):
        log = context.snapshot.logs.get(objects.full_name(pod), "")
        output = f"{log}\n{_exit_of(pod).get('message', '')}"
        lines = [line for line in output.splitlines() if kai_messages.NO_NVML.search(line)]
        runtime_class = dig(pod, "spec.runtimeClassName")
        if lines or (not runtime_class and not output.strip() and _needs_a_class(context)):
            return Finding(
                f"The reservation pod {objects.full_name(pod)} cannot see its GPU on {dig(pod, 'spec.nodeName')}, "
                "so KAI cannot share that GPU.",
                "Check the driver and the container toolkit on that node."
                if (runtime_class or "").startswith("nvidia")
                else "Set binder.runtimeClassName: nvidia in KAI's values, as site.yml does when CDI is off. "
                "binder.resourceReservation.runtimeClassName does nothing.",
                details=(
                    quoted("Its log", lines[-1])
                    if lines
                    else "It crashes, CDI is off, and nvidia is not the default runtime.",
                    f"Its runtime class is {runtime_class}." if runtime_class else "It has no runtime class.",
                    *_binder_error(context),
                ),
            )
    return None


@rule("reservation-pods-failed", *UNPLACED)
def failed_reservations(context: PodContext) -> Finding | None:
    failed = [pod for pod in _reservations(context) if dig(pod, "status.phase") == "Failed"]
    if not failed:
        return None
    reasons = {dig(pod, "status.reason") or _exit_of(pod).get("reason") or "no reason" for pod in failed}
    namespace = context.kai.reservation_namespace
    return Finding(
        f"{count(len(failed), 'reservation pod')} on {some({dig(pod, 'spec.nodeName', '') for pod in failed}, 3)} "
        f"failed, and KAI does not replace one while it is there.",
        f"Run `kubectl delete pods -n {namespace} --field-selector=status.phase=Failed`. If they come back, check "
        "the device plugin on that node.",
        details=(
            f"{some(map(objects.name, failed), 3)}: {some(reasons)}",
            *[quoted("Its status", words) for pod in failed if (words := dig(pod, "status.message"))][:1],
            *_binder_error(context),
        ),
    )


@rule("reservation-not-ready", Stage.BINDING, last_resort=True)
def reservation_not_ready(context: PodContext) -> Finding | None:
    troubled = [pod for pod in _reservations(context) if _exit_of(pod) or _waits_for(pod) not in _IN_PROGRESS]
    if not (troubled or kai_messages.RESERVATION_FAILED.search(context.bind_failure)):
        return None
    namespace = context.kai.reservation_namespace
    context.list_or_empty(kinds.POD, namespace)  # to say so if they were not seen
    is_classless = not troubled or not dig(troubled[0], "spec.runtimeClassName")
    advice = " If it cannot load NVML, set binder.runtimeClassName: nvidia in KAI's values."
    return Finding(
        f"The reservation pod on {context.bind_node or 'the chosen node'} does not report its GPU, so KAI cannot "
        "share that GPU.",
        f"Read its log and events in {namespace}; the binder replaces it every 40 s.{advice if is_classless else ''}",
        details=(
            *(f"{objects.full_name(pod)}: {pods.trouble(pod)}" for pod in troubled[:3]),
            *[quote_event(event) for pod in troubled for event in context.snapshot.events(pod)][:1],
            *_binder_error(context),
        ),
    )


@rule("gpu-memory-label-missing", Stage.BINDING)
def bind_lacks_label(context: PodContext) -> Finding | None:
    if not kai_messages.NO_MEMORY_LABEL.search(context.bind_failure):
        return None
    return label_missing(
        f"KAI cannot size the pod's fraction on {context.bind_node or 'the chosen node'}",
        _binder_error(context),
    )


@rule("bind-failed", Stage.BINDING, last_resort=True)
def bind_failed(context: PodContext) -> Finding | None:
    if not (context.bind_failure or dig(context.bind_request, "status.phase") == "Failed"):
        return None
    return Finding(
        f"KAI chose {context.bind_node or 'a node'}, and its binder failed to put the pod there.",
        f"Read `kubectl logs -n {context.kai.namespace} deployment/binder`.",
        details=tuple(_binder_error(context)),
    )


@rule("binding", Stage.BINDING, last_resort=True)
def binding(context: PodContext) -> Finding | None:
    began = dig(context.bind_request, "metadata.creationTimestamp")
    if not began or context.snapshot.since(began) > RESPONSE_TIME:
        return None
    return Finding(f"KAI has chosen {context.bind_node}, and is putting the pod there.", level=Level.NOTE)


def label_missing(effect: str, evidence: list[str]) -> Finding:
    """Return the finding for a node that lacks the label with its GPUs' memory."""
    return Finding(
        f"{effect}: the label {MEMORY_LABEL} is missing.",
        "Check gpu-feature-discovery on that node, which writes the label, or set it to the MiB of one GPU.",
        details=tuple(evidence),
    )


def _binder_error(context: PodContext) -> list[str]:
    return [quoted("KAI's binder", context.bind_failure)] if context.bind_failure else []


def _reservations(context: PodContext) -> list[Tree]:
    """Return the unready reservation pods on the chosen node or, between two tries, on any that fits the pod."""
    if not context.request.is_fraction:
        return []
    unready = list(filter(pods.trouble, context.snapshot.seen(kinds.POD, context.kai.reservation_namespace)))
    if context.bind_node:
        return [pod for pod in unready if dig(pod, "spec.nodeName") == context.bind_node]
    if not unready or context.has_reason(OVER_LIMIT, OVER_QUOTA, NO_SUCH_QUEUE):
        return []
    if context.scheduler_says(kai_messages.ABOUT_A_QUEUE):
        return []
    objections = fit.fit_of(context).objections
    return [pod for pod in unready if objections.get(dig(pod, "spec.nodeName")) == {}]


def _nodes_with_room(context: PodContext) -> list[str]:
    return [name for name, objections in fit.fit_of(context).objections.items() if not objections]


def _evicting_taints(node: Tree | None) -> list[str]:
    """Describe a node's NoExecute taints. A reservation pod names its node, so it passes by all other taints."""
    return [
        selection.describe_taint(each)
        for each in dig(node, "spec.taints", [])
        if each["effect"] == "NoExecute"
    ]


def _has_crashed(pod: Tree) -> bool:
    return bool(_exit_of(pod)) or _waits_for(pod) == kube_messages.CRASH_LOOP


def _exit_of(pod: Tree) -> Tree:
    status = pods.stuck_container(pod)
    ended: Tree = dig(status, "state.terminated") or dig(status, "lastState.terminated", {})
    return ended


def _waits_for(pod: Tree) -> str | None:
    reason: str | None = dig(pods.stuck_container(pod), "state.waiting.reason")
    return reason


def _needs_a_class(context: PodContext) -> bool:
    stack = context.stack
    return context.attempt(
        lambda: not stack.installed.has_cdi and stack.is_nvidia_the_default_runtime is False, False
    )
