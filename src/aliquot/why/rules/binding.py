"""These rules find why KAI's binder cannot put a pod on the chosen node. A fraction first needs a reservation pod."""

from aliquot.cluster import pods
from aliquot.kube import kinds
from aliquot.model.finding import Finding, Level
from aliquot.upstream import kai_messages, kube_messages
from aliquot.upstream.node_labels import MEMORY_LABEL
from aliquot.upstream.pod_keys import NO_SUCH_QUEUE, OVER_LIMIT, OVER_QUOTA
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import count, some
from aliquot.why import fit
from aliquot.why.findings import UNPLACED, Stage, duration, quoted, rule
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
        details=(f"{some(map(objects.name, failed), 3)}: {some(reasons)}", *_binder_error(context)),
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
    if not context.bind_request or context.snapshot.age(context.bind_request) > RESPONSE_TIME:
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
