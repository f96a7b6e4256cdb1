"""These rules find why a pod that has a node does not start, does not last, or lacks what it requested."""

import re
from datetime import timedelta
from itertools import takewhile

from aliquot.cluster import pods
from aliquot.cluster.caps.judgement import binder_cdi_patch
from aliquot.kube import kinds
from aliquot.model.finding import Finding, Level
from aliquot.upstream import kai_messages, karpenter, kube_messages, pod_keys
from aliquot.upstream.node_labels import GPU_RESOURCE
from aliquot.upstream.out_of_memory import HOST_OUT_OF_MEMORY
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import count
from aliquot.why.findings import Stage, duration, quote_event, quoted, rule
from aliquot.why.pod_context import PodContext
from aliquot.why.refusals import STEADY_TIME, crashes, is_in_crash_loop
from aliquot.why.rules.out_of_memory import shortage_of
from aliquot.why.snapshot import Snapshot, last_seen
from aliquot.why.target import Target

START_TIME = timedelta(minutes=10)
"""The time that a pod may take to start. CUDA images are large."""
SETUP_TIME = timedelta(minutes=2)
"""The time within which the kubelet normally has mounted a pod's volumes, and begun to pull or start something."""
STOP_TIME = timedelta(minutes=1)

_RAISE_HOST_MEMORY = "It ran out of the host's memory, not the GPU's. Raise its resources.limits.memory."
_AFTER_EVICTION = "Create it again. KAI does not evict a pod that is not preemptible to make room for others."
_AFTER_REFUSAL = {
    kube_messages.MORE_THAN_ONE_SLICE: "Ask for one slice: two would be of the same GPU, and no larger.",
    kube_messages.GPU_IS_LOST: "A GPU of that node has failed, and every pod that is sent there fails with it. "
    "Cordon the node and reboot it, then delete the Failed pods.",
    kube_messages.NO_HEALTHY_DEVICES: "The device plugin was not up, as just after a reboot, or its GPUs are "
    "unhealthy. Once the node offers GPUs, create the pod again: the kubelet never retries it.",
    re.compile(
        f"OutOf{GPU_RESOURCE}"
    ): "The pod was put there before the device plugin had started, or its GPUs "
    "were taken. Create it again, and leave the choice of its node to the scheduler.",
}
_BEFORE_PLACEMENT = (karpenter.FAILED_SCHEDULING, kube_messages.UNSCHEDULABLE, kai_messages.BINDING_ERROR)
_HARMLESS_WARNINGS = (*_BEFORE_PLACEMENT, kube_messages.NO_PULL_SECRET)
_OBSTACLES = (kube_messages.FAILED_SANDBOX, kube_messages.CLAIM_NOT_PREPARED, *kube_messages.VOLUME_FAILURES)


@rule("pod-evicted", Stage.PLACED, Stage.WAITING, final=True)
def evicted(context: PodContext) -> Finding | None:
    target = objects.condition(context.pod, "DisruptionTarget")
    status = context.pod.get("status", {})
    if status.get("reason") not in kube_messages.EVICTION_REASONS and target.get("status") != "True":
        return None
    message = status.get("message") or target.get("message", "no reason given")
    return Finding("The pod was evicted.", _AFTER_EVICTION, details=(quoted("Its status", message),))


def evicted_by_kai(snapshot: Snapshot, target: Target) -> Finding | None:
    """Return the finding for a pod that KAI evicted. KAI deletes it, so only an event on its PodGroup is left."""
    for event in sorted(snapshot.seen(kinds.EVENT, target.namespace), key=last_seen, reverse=True):
        named = kai_messages.EVICTED_POD.findall(event.get("message", ""))
        if event.get("reason") == kai_messages.EVICT and f"{target.namespace}/{target.name}" in named:
            return Finding(
                "KAI evicted the pod, which deletes it.",
                _AFTER_EVICTION,
                details=(quote_event(event),),
                id=evicted.id,
            )
    return None


@rule("node-down", Stage.PLACED, final=True)
def node_down(context: PodContext) -> Finding | None:
    if not context.node_name or pods.has_ended(context.pod):
        return None
    node = context.node
    if node and objects.condition(node, "Ready").get("status", "True") == "True":
        return None
    return Finding(
        f"The pod's node, {context.node_name}, {'is NotReady' if node else 'no longer exists'}.",
        "Repair the node, or delete the pod so that it is placed again.",
    )


@rule("kubelet-refused", Stage.PLACED, final=True)
def kubelet_refused(context: PodContext) -> Finding | None:
    reason = dig(context.pod, "status.reason", "")
    if not kube_messages.KUBELET_REFUSAL.match(reason):
        return None
    message = dig(context.pod, "status.message", "")
    return Finding(
        f"The kubelet of {context.node_name} refused the pod.",
        next(
            (advice for pattern, advice in _AFTER_REFUSAL.items() if pattern.search(f"{reason} {message}")),
            "Check the device plugin on that node, and create the pod again.",
        ),
        details=(quoted(reason, message),),
    )


@rule("cdi-device-unresolvable", Stage.PLACED, final=True)
def cdi_unresolvable(context: PodContext) -> Finding | None:
    if not (message := _runtime_error(context, kube_messages.UNRESOLVABLE_CDI_DEVICE)):
        return None
    offered, used = context.attempt(lambda: context.installed.has_cdi, None), context.stack.binder_has_cdi
    is_wanted = not used if offered is None else offered
    settings = [
        f"CDI is {'on' if setting else 'off'} in {where}."
        for where, setting in (("the ClusterPolicy", offered), ("KAI's binder", used))
        if setting is not None and context.request.is_fraction
    ]
    return Finding(
        f"The runtime on {context.node_name} does not know the GPU by the name that the pod was given.",
        f"Make KAI's binder agree with the ClusterPolicy's cdi.enabled, with `kubectl {binder_cdi_patch(is_wanted)}`, "
        "and create the pod again."
        if context.request.is_fraction and (offered is None or offered != used)
        else "Check the container toolkit and the device plugin on that node, which write its CDI specs.",
        details=(message, *settings),
    )


@rule("runtime-handler-missing", Stage.PLACED, final=True)
def handler_missing(context: PodContext) -> Finding | None:
    if not (message := _runtime_error(context, kube_messages.NO_RUNTIME_HANDLER)):
        return None
    return Finding(
        f"The container runtime of {context.node_name} has no handler for the pod's runtime class.",
        "Check the container toolkit's pod there. On k3s and RKE2 it needs their socket, which aliquot_platform sets.",
        details=(message,),
    )


@rule("runtime-class-needed", Stage.PLACED)
def runtime_class_needed(context: PodContext) -> Finding | None:
    """Find a pod whose GPU is passed in a variable that only the nvidia runtime reads, and that runs in another."""
    # That is how every GPU is passed without CDI, and every fraction without NRI.
    annotations = objects.annotations(context.pod)
    by_cdi = any(pod_keys.CDI_ANNOTATION_DOMAIN in key for key in annotations)
    by_variable = pod_keys.CONFIG_MAP_ANNOTATION in annotations and not by_cdi
    if dig(context.pod, "spec.runtimeClassName") or not (context.request.has_gpu_devices or by_variable):
        return None
    stack, policy = context.stack, context.installed.cluster_policy
    if (
        not policy
        or dig(policy, "spec.cdi.nriPluginEnabled")
        or (context.installed.has_cdi and not by_variable)
    ):
        return None
    if (is_default := stack.is_nvidia_the_default_runtime) is None:
        stack.note_unseen(
            f"the default runtime of {context.node_name}: the pod has a GPU only if that is nvidia"
        )
    if is_default is not False:
        return None
    how = "A fraction's GPU" if by_variable else "CDI is off in the ClusterPolicy, so the GPU"
    return Finding(
        "The pod has no GPU inside, because it names no runtime class.",
        f"Set spec.runtimeClassName: {stack.installed.runtime_class}"
        + (", or KAI's admission.gpuFractionRuntimeClassName." if by_variable else ", or turn CDI on."),
        details=(
            f"{how} is passed in NVIDIA_VISIBLE_DEVICES, which only the nvidia runtime reads.",
            "The ClusterPolicy's toolkit does not make that the default runtime.",
        ),
    )


@rule("image-pull-failed", Stage.PLACED)
def image_pull(context: PodContext) -> Finding | None:
    for status in _unready_containers(context):
        if (waiting := dig(status, "state.waiting", {})).get("reason") in kube_messages.PULL_FAILURES:
            return Finding(
                f"{context.node_name} cannot pull the image of the container {status['name']}.",
                "Check the image's name, and the pod's imagePullSecrets.",
                details=(quoted(waiting["reason"], waiting.get("message", "")),),
            )
    return None


@rule("container-failing", Stage.PLACED)
def container_failing(context: PodContext) -> Finding | None:
    shortage = shortage_of(context)
    for status in _unready_containers(context):
        if shortage and shortage.status is status:
            continue
        waiting, has_ended = dig(status, "state.waiting", {}), dig(status, "state.terminated")
        ended = has_ended or dig(status, "lastState.terminated")
        # Between two crashes a container runs, and is not Ready.
        is_past = not (waiting or has_ended) and context.snapshot.since(dig(ended, "finishedAt")) > START_TIME
        if kube_messages.START_FAILURE.match(waiting.get("reason", "")) or (
            dig(ended, "exitCode") and not is_past
        ):
            state = ended or waiting
            code = f", exit code {state['exitCode']}" if "exitCode" in state else ""
            log = f"logs -n {context.namespace} {context.name} -c {status['name']}{'' if has_ended else ' --previous'}"
            evidence = quoted(f"{state.get('reason', 'Error')}{code}", state.get("message", "no message"))
            fix = f"Read `kubectl {log}`." if ended else _describe(context)
            if state.get("reason") == HOST_OUT_OF_MEMORY:
                fix = _RAISE_HOST_MEMORY
            return Finding(
                f"The container {status['name']} fails on {context.node_name}.", fix, details=(evidence,)
            )
    return None


@rule("container-restarting", Stage.PLACED)
def container_restarting(context: PodContext) -> Finding | None:
    """Find a container that is Ready now, and crashed a short while ago."""
    shortage, snapshot = shortage_of(context), context.snapshot
    for status, ended in () if objects.is_deleting(context.pod) else crashes(context.pod):
        since = snapshot.since(ended.get("finishedAt"))
        if not status.get("ready") or (shortage and shortage.status is status) or since > STEADY_TIME:
            continue
        least = "at least " if snapshot.is_from_kubectl else ""
        return Finding(
            f"The container {status['name']} is Ready now, but it failed {least}{duration(since)} ago, and has had "
            f"{count(status.get('restartCount', 1), 'restart')}.",
            _RAISE_HOST_MEMORY
            if ended.get("reason") == HOST_OUT_OF_MEMORY
            else f"Read `kubectl logs -n {context.namespace} {context.name} -c {status['name']} --previous`.",
            Level.BLOCKER if is_in_crash_loop(snapshot, status) else Level.WARNING,
            details=(quoted(ended.get("reason", "Error"), f"exit code {ended['exitCode']}"),),
        )
    return None


@rule("volume-source-missing", Stage.PLACED)
def volume_source_missing(context: PodContext) -> Finding | None:
    for event in _obstacles(context):
        named = kube_messages.MISSING_VOLUME_SOURCE.search(event.get("message", ""))
        if named and event.get("reason") in kube_messages.VOLUME_FAILURES:
            kind = "Secret" if named["kind"] == "secret" else "ConfigMap"
            return Finding(
                f"The pod mounts the {kind} {context.namespace}/{named['name']}, which does not exist.",
                f"Create that {kind}, and the pod starts by itself. Or correct its name in spec.volumes.",
                details=(quote_event(event),),
            )
    return None


@rule("claim-not-prepared", Stage.PLACED)
def claim_not_prepared(context: PodContext) -> Finding | None:
    if not (
        events := [each for each in _obstacles(context) if each["reason"] == kube_messages.CLAIM_NOT_PREPARED]
    ):
        return None
    return Finding(
        f"The kubelet of {context.node_name} cannot prepare the devices of the pod's DRA claim.",
        "Read the log of the DRA driver's kubelet plugin there, and check that the kubelet and the API server have "
        "the same version of the API resource.k8s.io.",
        details=(quote_event(events[0]),),
    )


@rule("start-stuck", Stage.PLACED, last_resort=True)
def start_stuck(context: PodContext) -> Finding | None:
    obstacles, waited = _obstacles(context), _waited(context)
    lacks_sandbox = any(each["reason"] == kube_messages.FAILED_SANDBOX for each in obstacles)
    if not (is_starting(context) and (lacks_sandbox or waited > (SETUP_TIME if obstacles else START_TIME))):
        return None
    return Finding(
        f"The pod got {context.node_name} {duration(waited)} ago, and is not Ready ({pods.trouble(context.pod)}).",
        _describe(context),
        details=tuple(map(quote_event, obstacles[:2])) or context.quote_events(2),
    )


@rule("starting", Stage.PLACED, last_resort=True)
def starting(context: PodContext) -> Finding | None:
    if not is_starting(context):
        return None
    state = f"The pod has been starting on {context.node_name} for {duration(_waited(context))}"
    if progress := _sign_of_progress(context):
        return Finding(f"{state}: {progress}.", level=Level.NOTE, details=context.quote_events(1))
    return Finding(
        f"{state}, and nothing that was seen shows any progress.",
        f"Ask again in a few minutes. {_describe(context)}",
        Level.WARNING,
        details=tuple(map(quote_event, _obstacles(context)[:2])),
    )


@rule("pod-terminating", Stage.PLACED, last_resort=True)
def terminating(context: PodContext) -> Finding | None:
    if not objects.is_deleting(context.pod) or pods.has_ended(context.pod):
        return None
    late = context.snapshot.since(context.pod["metadata"]["deletionTimestamp"])  # the end of its grace period
    if late <= STOP_TIME:
        return Finding("The pod has been deleted, and is stopping.", level=Level.NOTE)
    return Finding(
        f"The pod has been deleted, and is still on {context.node_name} {duration(late)} after its grace period.",
        "Look at its metadata.finalizers, and at the kubelet's log on that node.",
        details=context.quote_events(2),
    )


@rule("pod-failed", Stage.PLACED, last_resort=True)
def failed(context: PodContext) -> Finding | None:
    if (status := context.pod.get("status", {})).get("phase") != "Failed":
        return None
    evidence = quoted(status.get("reason", "Its status"), status.get("message", "no message"))
    return Finding("The pod has failed.", "Create it again.", details=(evidence,))


def _describe(context: PodContext) -> str:
    return f"Read `kubectl describe pod -n {context.namespace} {context.name}`."


def _unready_containers(context: PodContext) -> list[Tree]:
    if objects.is_deleting(context.pod):
        return []
    return [each for each in pods.statuses(context.pod) if not each.get("ready")]


def _runtime_error(context: PodContext, pattern: re.Pattern[str]) -> str | None:
    """Return the runtime's first message that matches. Old events do not count against a pod that is Ready."""
    messages = [
        (phase.get("reason", "The runtime"), phase.get("message", ""))
        for status in _unready_containers(context)
        for key in ("state", "lastState")
        for phase in status.get(key, {}).values()
    ]
    if not objects.holds(context.pod, "Ready"):
        messages += [
            (f"Event {each.get('reason')}", each.get("message", ""))
            for each in context.snapshot.events(context.pod)
        ]
    return next((quoted(author, message) for author, message in messages if pattern.search(message)), None)


def is_starting(context: PodContext) -> bool:
    is_unready = objects.condition(context.pod, "Ready").get("status") == "False"
    is_alive = not (pods.has_ended(context.pod) or objects.is_deleting(context.pod))
    return is_alive and (is_unready or dig(context.pod, "status.phase") != "Running")


def _obstacles(context: PodContext) -> list[Tree]:
    """Return the kubelet's complaints about a pod that it has not yet set up, the latest first."""
    pod = context.pod
    has_run = any(each.get("state", {}).keys() - {"waiting"} for each in pods.statuses(pod))
    is_set_up = (
        has_run or dig(pod, "status.phase") == "Running" or objects.holds(pod, kube_messages.SANDBOX_READY)
    )
    if is_set_up or not is_starting(context):
        return []
    # The kubelet pulls an image only once the pod is set up, and may set that condition only afterwards.
    recent = takewhile(lambda each: each.get("reason") != kube_messages.PULLING, context.snapshot.events(pod))
    return [
        each
        for each in recent
        if each.get("reason") in _OBSTACLES
        or (
            each.get("type") == kube_messages.WARNING_EVENT
            and each.get("reason") not in (None, *_HARMLESS_WARNINGS)
        )
    ]


def _sign_of_progress(context: PodContext) -> str | None:
    """Return the reason to expect that the pod's start will end, if there is one."""
    if running := [each["name"] for each in pods.statuses(context.pod) if "running" in each.get("state", {})]:
        return f"its container {running[-1]} runs"
    has_events = (
        context.attempt(lambda: context.snapshot.list(kinds.EVENT, context.namespace), None) is not None
    )
    if not has_events or _obstacles(context):
        return None
    if context.snapshot.events(context.pod, kube_messages.PULLING):
        return "its image is being pulled"
    is_new = dig(context.pod, "metadata.creationTimestamp") and _waited(context) <= SETUP_TIME
    return "the kubelet has only just got it, and reports no failure" if is_new else None


def _waited(context: PodContext) -> timedelta:
    placed = objects.condition(context.pod, "PodScheduled").get("lastTransitionTime")
    return context.snapshot.since(placed) if placed else context.age
