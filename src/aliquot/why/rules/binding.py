"""KAI chose a node, and its binder cannot put the pod there. A fraction first needs a reservation pod."""

import re

from aliquot.cluster import pods
from aliquot.kube import kinds
from aliquot.upstream.node_labels import MEMORY_LABEL
from aliquot.upstream.pod_keys import NO_SUCH_QUEUE, OVER_LIMIT, OVER_QUOTA
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import count, some
from aliquot.why import fit
from aliquot.why.findings import UNPLACED, Finding, Stage, Weight, lasting, quoted, rule
from aliquot.why.pod_context import PodContext
from aliquot.why.rules.kai import PROMPT

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/resourcereservation/discovery/discovery.go
_NO_NVML = re.compile(r"NVML|libnvidia-ml", re.IGNORECASE)
# Source: kubernetes/kubernetes@v1.29.0 pkg/kubelet/kubelet_pods.go
_IN_PROGRESS = (None, "ContainerCreating")


@rule("scaling-pod-blocks", Stage.BINDING)
def scaling_pod_blocks(case: PodContext) -> Finding | None:
    # Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/binder/binding/resourcereservation/resource_reservation.go
    if "cluster is scaling up" not in case.bind_failure:
        return None
    namespace = case.stack.scaling_namespace
    stuck = [pod for pod in case.listed(kinds.POD, namespace) if not dig(pod, "spec.nodeName")]
    return Finding(
        f"KAI's binder shares no further GPU anywhere while a scaling pod in {namespace} has no node.",
        [
            *_complaint(case),
            *(f"{objects.name(pod)} has waited {lasting(case.snapshot.age(pod))}." for pod in stuck[:3]),
        ],
        "A scaling pod is named after the Pending fraction that it stands for. Unless a node is coming for that "
        "one, fix or delete it.",
    )


@rule("reservation-no-gpu", *UNPLACED)
def reservation_sees_no_gpu(case: PodContext) -> Finding | None:
    for pod in _crashed(case):
        words = f"{case.snapshot.logs.get(objects.full_name(pod), '')}\n{_exit_of(pod).get('message', '')}"
        lines = [line for line in words.splitlines() if _NO_NVML.search(line)]
        runtime_class = dig(pod, "spec.runtimeClassName")
        if lines or (not runtime_class and not words.strip() and _needs_a_class(case)):
            return Finding(
                f"The reservation pod {objects.full_name(pod)} cannot see its GPU on {dig(pod, 'spec.nodeName')}, "
                "so KAI cannot share that GPU.",
                [
                    quoted("Its log", lines[-1])
                    if lines
                    else "It crashes, CDI is off, and nvidia is not the default runtime.",
                    f"Its runtime class is {runtime_class}." if runtime_class else "It has no runtime class.",
                    *_complaint(case),
                ],
                "Check the driver and the container toolkit on that node."
                if (runtime_class or "").startswith("nvidia")
                else "Set binder.runtimeClassName: nvidia in KAI's values, as site.yml does when CDI is off. "
                "binder.resourceReservation.runtimeClassName does nothing.",
            )
    return None


@rule("reservation-pods-failed", *UNPLACED)
def failed_reservations(case: PodContext) -> Finding | None:
    failed = [pod for pod in _reservations(case) if dig(pod, "status.phase") == "Failed"]
    if not failed:
        return None
    reasons = {dig(pod, "status.reason") or _exit_of(pod).get("reason") or "no reason" for pod in failed}
    namespace = case.stack.reservation_namespace
    return Finding(
        f"{count(len(failed), 'reservation pod')} on {some({dig(pod, 'spec.nodeName', '') for pod in failed}, 3)} "
        f"failed, and KAI does not replace one while it is there.",
        [f"{some(map(objects.name, failed), 3)}: {some(reasons)}", *_complaint(case)],
        f"Run `kubectl delete pods -n {namespace} --field-selector=status.phase=Failed`. If they come back, check "
        "the device plugin on that node.",
    )


@rule("reservation-not-ready", Stage.BINDING, last_resort=True)
def reservation_not_ready(case: PodContext) -> Finding | None:
    troubled = [pod for pod in _reservations(case) if _exit_of(pod) or _waits_for(pod) not in _IN_PROGRESS]
    # Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/binder/binding/resourcereservation/resource_reservation.go
    if not (troubled or re.search("reservation pod", case.bind_failure)):
        return None
    namespace = case.stack.reservation_namespace
    case.listed(kinds.POD, namespace)  # to say so if they were not seen
    is_classless = not troubled or not dig(troubled[0], "spec.runtimeClassName")
    return Finding(
        f"The reservation pod on {case.bind_node or 'the chosen node'} does not report its GPU, so KAI cannot "
        "share that GPU.",
        [*(f"{objects.full_name(pod)}: {pods.trouble(pod)}" for pod in troubled[:3]), *_complaint(case)],
        f"Read its log and events in {namespace}; the binder replaces it every 40 s."
        + (
            " If it cannot load NVML, set binder.runtimeClassName: nvidia in KAI's values."
            if is_classless
            else ""
        ),
    )


@rule("gpu-memory-label-missing", Stage.BINDING)
def bind_lacks_label(case: PodContext) -> Finding | None:
    # Source: kai-scheduler/KAI-Scheduler@253c8275 pkg/binder/plugins/nvfractions/nv_fractions.go
    if "node does not include" not in case.bind_failure:
        return None
    return label_missing(
        f"KAI cannot size the pod's fraction on {case.bind_node or 'the chosen node'}", _complaint(case)
    )


@rule("bind-failed", Stage.BINDING, last_resort=True)
def bind_failed(case: PodContext) -> Finding | None:
    if not (case.bind_failure or dig(case.bind_request, "status.phase") == "Failed"):
        return None
    return Finding(
        f"KAI chose {case.bind_node or 'a node'}, and its binder failed to put the pod there.",
        _complaint(case),
        f"Read `kubectl logs -n {case.stack.namespace} deployment/binder`.",
    )


@rule("binding", Stage.BINDING, last_resort=True)
def binding(case: PodContext) -> Finding | None:
    if not case.bind_request or case.snapshot.age(case.bind_request) > PROMPT:
        return None
    return Finding(f"KAI has chosen {case.bind_node}, and is putting the pod there.", weight=Weight.NORMAL)


def label_missing(effect: str, evidence: list[str]) -> Finding:
    return Finding(
        f"{effect}: the label {MEMORY_LABEL} is missing.",
        evidence,
        "Check gpu-feature-discovery on that node, which writes the label, or set it to the MiB of one GPU.",
    )


def _complaint(case: PodContext) -> list[str]:
    return [quoted("KAI's binder", case.bind_failure)] if case.bind_failure else []


def _reservations(case: PodContext) -> list[Tree]:
    """Those on the node that KAI chose. Between two tries there is none, so then on any that has room."""
    if not case.request.is_fraction:
        return []
    held = [
        pod for pod in case.snapshot.seen(kinds.POD, case.stack.reservation_namespace) if pods.trouble(pod)
    ]
    if case.bind_node:
        return [pod for pod in held if dig(pod, "spec.nodeName") == case.bind_node]
    if not held or case.has_reason(OVER_LIMIT, OVER_QUOTA, NO_SUCH_QUEUE):
        return []
    # Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/scheduler/api/unschedule_info.go
    # Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/scheduler/cache/cluster_info/cluster_info.go
    if re.search("quota|does not exist", case.said):
        return []
    objections = fit.fit_of(case).objections
    return [pod for pod in held if objections.get(dig(pod, "spec.nodeName")) == {}]


def _crashed(case: PodContext) -> list[Tree]:
    # Source: kubernetes/kubernetes@v1.29.0 pkg/kubelet/container/sync_result.go
    return [pod for pod in _reservations(case) if _exit_of(pod) or _waits_for(pod) == "CrashLoopBackOff"]


def _exit_of(pod: Tree) -> Tree:
    status = pods.stuck_container(pod)
    ended: Tree = dig(status, "state.terminated") or dig(status, "lastState.terminated", {})
    return ended


def _waits_for(pod: Tree) -> str | None:
    reason: str | None = dig(pods.stuck_container(pod), "state.waiting.reason")
    return reason


def _needs_a_class(case: PodContext) -> bool:
    stack = case.stack
    return case.attempt(lambda: not stack.has_cdi and stack.is_nvidia_the_default_runtime is False, False)
