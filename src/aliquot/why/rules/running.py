"""The pod has a node. It does not start, does not last, or runs without what it asked for."""

import re
from datetime import timedelta

from aliquot.cluster import pods
from aliquot.kube import kinds
from aliquot.upstream.node_labels import MEMORY_LABEL
from aliquot.upstream.pod_keys import CONFIG_MAP_ANNOTATION, DEVICES_SUFFIX, HAMI_LIMIT, NV_FRACTIONS_PREFIX
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.why.findings import Finding, Stage, Weight, lasting, quoted, rule, told
from aliquot.why.pod_context import PodContext
from aliquot.why.rules.binding import label_missing
from aliquot.why.snapshot import Snapshot, last_seen
from aliquot.why.target import Target

START = timedelta(minutes=10)
"""CUDA images are large."""
STOP = timedelta(minutes=1)

_AFTER_EVICTION = "Create it again. KAI does not evict a pod that is not preemptible to make room for others."
# Source: kubernetes/kubernetes@v1.29.0 pkg/kubelet/images/types.go
_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")


@rule("pod-evicted", Stage.PLACED, Stage.WAITING, final=True)
def evicted(case: PodContext) -> Finding | None:
    target = objects.condition(case.pod, "DisruptionTarget")
    # Source: kubernetes/kubernetes@v1.29.0 pkg/kubelet/eviction/helpers.go pkg/kubelet/events/event.go
    if dig(case.pod, "status.reason") not in ("Evicted", "Preempting") and target.get("status") != "True":
        return None
    return Finding(
        "The pod was evicted.",
        [quoted("Its status", dig(case.pod, "status.message") or target.get("message", "no reason given"))],
        _AFTER_EVICTION,
    )


def evicted_by_kai(snapshot: Snapshot, target: Target) -> Finding | None:
    """KAI evicts by deleting, so all that is left of the pod is an event on its PodGroup."""
    # Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/scheduler/api/unschedule_info.go
    # Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/scheduler/cache/status_updater/default_status_updater.go
    named = re.compile(rf"(Pod|remaining pod:) {re.escape(f'{target.namespace}/{target.name}')}(\s|$)")
    for event in sorted(snapshot.seen(kinds.EVENT, target.namespace), key=last_seen, reverse=True):
        if event.get("reason") == "Evict" and named.search(event.get("message", "")):
            return Finding(
                "KAI evicted the pod, which deletes it.", [told(event)], _AFTER_EVICTION, id=evicted.id
            )
    return None


@rule("node-down", Stage.PLACED, final=True)
def node_down(case: PodContext) -> Finding | None:
    if not case.node_name or pods.has_ended(case.pod):
        return None
    node = case.node
    if node and objects.condition(node, "Ready").get("status", "True") == "True":
        return None
    return Finding(
        f"The pod's node, {case.node_name}, {'is NotReady' if node else 'no longer exists'}.",
        fix="Repair the node, or delete the pod so that it is placed again.",
    )


@rule("kubelet-refused", Stage.PLACED, final=True)
def kubelet_refused(case: PodContext) -> Finding | None:
    reason = dig(case.pod, "status.reason", "")
    # Source: kubernetes/kubernetes@0080b770 pkg/kubelet/lifecycle/predicate.go
    if reason != "UnexpectedAdmissionError" and not reason.startswith("OutOf"):
        return None
    words = dig(case.pod, "status.message", "")
    # Source: NVIDIA/k8s-device-plugin@v0.20.0 internal/rm/rm.go
    asks_for_two_slices = "maximum request size for shared resources" in words
    return Finding(
        f"The kubelet of {case.node_name} refused the pod.",
        [quoted(reason, words)],
        "Ask for one slice: two would be of the same GPU, and no larger."
        if asks_for_two_slices
        else "Check the device plugin on that node, and create the pod again.",
    )


@rule("cdi-device-unresolvable", Stage.PLACED, final=True)
def cdi_unresolvable(case: PodContext) -> Finding | None:
    # Source: containerd/containerd@v2.1.4 vendor/tags.cncf.io/container-device-interface/pkg/cdi/cache.go
    if not (words := _complaint(case, "unresolvable CDI device")):
        return None
    offered, used = case.attempt(lambda: case.stack.has_cdi, None), case.stack.binder_has_cdi
    settings = [
        f"CDI is {'on' if setting else 'off'} in {where}."
        for where, setting in (("the ClusterPolicy", offered), ("KAI's binder", used))
        if setting is not None and case.request.is_fraction
    ]
    return Finding(
        f"The runtime on {case.node_name} does not know the GPU by the name that the pod was given.",
        [words, *settings],
        "Make KAI's binder.cdiEnabled agree with the ClusterPolicy's cdi.enabled, as site.yml does, restart "
        "kai-operator, and create the pod again."
        if case.request.is_fraction and (offered is None or offered != used)
        else "Check the container toolkit and the device plugin on that node, which write its CDI specs.",
    )


@rule("cdi-bypassed", Stage.PLACED)
def cdi_bypassed(case: PodContext) -> Finding | None:
    if not (bare := bare_devices(case.pod)):
        return None
    return Finding(
        "The pod's GPU was not passed as a CDI device, so NvFractions sets no memory limit on it.",
        bare,
        "Turn on the ClusterPolicy's cdi.enabled and KAI's binder.cdiEnabled, as site.yml does, restart "
        "kai-operator, and create the pod again.",
    )


def bare_devices(pod: Tree) -> list[str]:
    """Only the NvFractions binder writes this annotation, and that mode's limit is set by a CDI hook."""
    return [
        f"{key}: {devices}"
        for key, devices in objects.annotations(pod).items()
        if key.startswith(NV_FRACTIONS_PREFIX) and key.endswith(f".{DEVICES_SUFFIX}")
        if not all("=" in device for device in devices.split(","))
    ]


@rule("runtime-handler-missing", Stage.PLACED, final=True)
def handler_missing(case: PodContext) -> Finding | None:
    # Source: containerd/containerd@v2.1.4 internal/cri/config/config.go
    # Source: cri-o/cri-o@f954a17e internal/oci/oci.go
    if not (words := _complaint(case, r"no runtime for \S+ is configured|failed to find runtime handler")):
        return None
    return Finding(
        f"The container runtime of {case.node_name} has no handler for the pod's runtime class.",
        [words],
        "Check the container toolkit's pod there. On k3s and RKE2 it needs their socket, which aliquot_platform sets.",
    )


@rule("runtime-class-needed", Stage.PLACED)
def runtime_class_needed(case: PodContext) -> Finding | None:
    """Without CDI every GPU, and without NRI every fraction, comes by a variable that only that runtime reads."""
    marks = objects.annotations(case.pod)
    # Source: containerd/containerd@v2.1.4 vendor/tags.cncf.io/container-device-interface/pkg/cdi/annotations.go
    by_variable = CONFIG_MAP_ANNOTATION in marks and not any("cdi.k8s.io" in key for key in marks)
    if dig(case.pod, "spec.runtimeClassName") or not (case.request.gpu_resources or by_variable):
        return None
    stack = case.stack
    if (
        not stack.policy
        or dig(stack.policy, "spec.cdi.nriPluginEnabled")
        or (stack.has_cdi and not by_variable)
    ):
        return None
    if (is_default := stack.is_nvidia_the_default_runtime) is None:
        case.not_seen[
            f"the default runtime of {case.node_name}: the pod has a GPU only if that is nvidia"
        ] = None
    if is_default is not False:
        return None
    how = "A fraction's GPU" if by_variable else "CDI is off in the ClusterPolicy, so the GPU"
    return Finding(
        "The pod has no GPU inside, because it names no runtime class.",
        [
            f"{how} is passed in NVIDIA_VISIBLE_DEVICES, which only the nvidia runtime reads.",
            "The ClusterPolicy's toolkit does not make that the default runtime.",
        ],
        f"Set spec.runtimeClassName: {stack.runtime_class}"
        + (", or KAI's admission.gpuFractionRuntimeClassName." if by_variable else ", or turn CDI on."),
    )


@rule("gpu-memory-label-missing", Stage.PLACED)
def uncapped(case: PodContext) -> Finding | None:
    variables = [
        each["name"] for container in objects.containers(case.pod) for each in container.get("env", [])
    ]
    if not (case.request.is_fraction and HAMI_LIMIT in variables and (node := case.node)):
        return None
    if MEMORY_LABEL in objects.labels(node):
        return None
    return label_missing(
        f"KAI cannot work out a HamiCore memory cap on {case.node_name}, and starts a pod there without one",
        [f"The pod is capped only if the label was there when it was bound. Read {HAMI_LIMIT} inside it."],
    )


@rule("image-pull-failed", Stage.PLACED)
def image_pull(case: PodContext) -> Finding | None:
    for status in _statuses(case):
        if (waiting := dig(status, "state.waiting", {})).get("reason") in _PULL_FAILURES:
            return Finding(
                f"{case.node_name} cannot pull the image of the container {status['name']}.",
                [quoted(waiting["reason"], waiting.get("message", ""))],
                "Check the image's name, and the pod's imagePullSecrets.",
            )
    return None


@rule("container-failing", Stage.PLACED)
def container_failing(case: PodContext) -> Finding | None:
    for status in _statuses(case):
        waiting = dig(status, "state.waiting", {})
        ended = dig(status, "state.terminated") or (waiting and dig(status, "lastState.terminated"))
        # Source: kubernetes/kubernetes@v1.29.0 pkg/kubelet/kuberuntime/kuberuntime_container.go
        # Source: kubernetes/kubernetes@v1.29.0 pkg/kubelet/container/sync_result.go
        if re.match("Create|Run|CrashLoop", waiting.get("reason", "")) or dig(ended, "exitCode"):
            state = ended or waiting
            code = f", exit code {state['exitCode']}" if "exitCode" in state else ""
            previous = " --previous" if ended and waiting else ""
            log = f"logs -n {case.namespace} {case.name} -c {status['name']}{previous}"
            return Finding(
                f"The container {status['name']} fails on {case.node_name}.",
                [quoted(f"{state.get('reason', 'Error')}{code}", state.get("message", "no message"))],
                f"Read `kubectl {log}`." if ended else _describe(case),
            )
    return None


@rule("starting", Stage.PLACED, last_resort=True)
def starting(case: PodContext) -> Finding | None:
    if not _is_starting(case) or _waited(case) > START or _lacks_sandbox(case):
        return None
    case.listed(kinds.EVENT, case.namespace)  # to say so if they were not seen
    return Finding(
        f"The pod has been starting on {case.node_name} for {lasting(_waited(case))}.",
        [told(event) for event in case.snapshot.events(case.pod)[:1]],
        weight=Weight.NORMAL,
    )


@rule("start-stuck", Stage.PLACED, last_resort=True)
def start_stuck(case: PodContext) -> Finding | None:
    if not _is_starting(case):
        return None
    return Finding(
        f"The pod got {case.node_name} {lasting(_waited(case))} ago, and is not Ready ({pods.trouble(case.pod)}).",
        [told(event) for event in case.snapshot.events(case.pod)[:2]],
        _describe(case),
    )


@rule("pod-terminating", Stage.PLACED, last_resort=True)
def terminating(case: PodContext) -> Finding | None:
    if not objects.is_deleting(case.pod) or pods.has_ended(case.pod):
        return None
    late = case.snapshot.since(case.pod["metadata"]["deletionTimestamp"])  # the end of its grace period
    if late <= STOP:
        return Finding("The pod has been deleted, and is stopping.", weight=Weight.NORMAL)
    return Finding(
        f"The pod has been deleted, and is still on {case.node_name} {lasting(late)} after its grace period.",
        [told(event) for event in case.snapshot.events(case.pod)[:2]],
        "Look at its metadata.finalizers, and at the kubelet's log on that node.",
    )


@rule("pod-failed", Stage.PLACED, last_resort=True)
def failed(case: PodContext) -> Finding | None:
    if dig(case.pod, "status.phase") != "Failed":
        return None
    words = [
        quoted(dig(case.pod, "status.reason", "Its status"), dig(case.pod, "status.message", "no message"))
    ]
    return Finding("The pod has failed.", words, "Create it again.")


def _describe(case: PodContext) -> str:
    return f"Read `kubectl describe pod -n {case.namespace} {case.name}`."


def _statuses(case: PodContext) -> list[Tree]:
    return (
        []
        if objects.is_deleting(case.pod)
        else [each for each in pods.statuses(case.pod) if not each.get("ready")]
    )


def _complaint(case: PodContext, pattern: str) -> str | None:
    """What the runtime says, where it matches. Old events do not count against a pod that is Ready."""
    said = [
        (phase.get("reason", "The runtime"), phase.get("message", ""))
        for status in _statuses(case)
        for key in ("state", "lastState")
        for phase in status.get(key, {}).values()
    ]
    if not objects.holds(case.pod, "Ready"):
        said += [
            (f"Event {each.get('reason')}", each.get("message", ""))
            for each in case.snapshot.events(case.pod)
        ]
    return next((quoted(who, words) for who, words in said if re.search(pattern, words)), None)


def _is_starting(case: PodContext) -> bool:
    is_unready = objects.condition(case.pod, "Ready").get("status") == "False"
    is_alive = not (pods.has_ended(case.pod) or objects.is_deleting(case.pod))
    return is_alive and (is_unready or dig(case.pod, "status.phase") != "Running")


def _lacks_sandbox(case: PodContext) -> bool:
    """Return whether the runtime has failed to create the pod's sandbox, and has not succeeded since."""
    # Source: kubernetes/kubernetes@v1.29.0 pkg/kubelet/events/event.go
    # Source: kubernetes/api@v0.34.3 core/v1/types.go
    has_one = dig(case.pod, "status.phase") == "Running" or objects.holds(
        case.pod, "PodReadyToStartContainers"
    )
    # The kubelet pulls an image only once there is a sandbox, and may set that condition only afterwards.
    latest = case.snapshot.events(case.pod, "FailedCreatePodSandBox", "Pulling")[:1]
    return not has_one and any(event["reason"] == "FailedCreatePodSandBox" for event in latest)


def _waited(case: PodContext) -> timedelta:
    placed = objects.condition(case.pod, "PodScheduled").get("lastTransitionTime")
    return case.snapshot.since(placed) if placed else case.snapshot.age(case.pod)
