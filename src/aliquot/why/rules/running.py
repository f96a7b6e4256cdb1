"""These rules find why a pod that has a node does not start, does not last, or lacks what it requested."""

import re
from datetime import timedelta

from aliquot.cluster import pods
from aliquot.kube import kinds
from aliquot.model.finding import Finding, Level
from aliquot.upstream import kai_messages, kube_messages, pod_keys
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.why.findings import Stage, duration, quote_event, quoted, rule
from aliquot.why.pod_context import PodContext
from aliquot.why.snapshot import Snapshot, last_seen
from aliquot.why.target import Target

START_TIME = timedelta(minutes=10)
"""The time that a pod may take to start. CUDA images are large."""
STOP_TIME = timedelta(minutes=1)

_AFTER_EVICTION = "Create it again. KAI does not evict a pod that is not preemptible to make room for others."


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
        "Ask for one slice: two would be of the same GPU, and no larger."
        if kube_messages.MORE_THAN_ONE_SLICE.search(message)
        else "Check the device plugin on that node, and create the pod again.",
        details=(quoted(reason, message),),
    )


@rule("cdi-device-unresolvable", Stage.PLACED, final=True)
def cdi_unresolvable(context: PodContext) -> Finding | None:
    if not (message := _runtime_error(context, kube_messages.UNRESOLVABLE_CDI_DEVICE)):
        return None
    offered, used = context.attempt(lambda: context.installed.has_cdi, None), context.stack.binder_has_cdi
    settings = [
        f"CDI is {'on' if setting else 'off'} in {where}."
        for where, setting in (("the ClusterPolicy", offered), ("KAI's binder", used))
        if setting is not None and context.request.is_fraction
    ]
    return Finding(
        f"The runtime on {context.node_name} does not know the GPU by the name that the pod was given.",
        "Make KAI's binder.cdiEnabled agree with the ClusterPolicy's cdi.enabled, as site.yml does, restart "
        "kai-operator, and create the pod again."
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
    for status in _unready_containers(context):
        waiting = dig(status, "state.waiting", {})
        ended = dig(status, "state.terminated") or (waiting and dig(status, "lastState.terminated"))
        if kube_messages.START_FAILURE.match(waiting.get("reason", "")) or dig(ended, "exitCode"):
            state = ended or waiting
            code = f", exit code {state['exitCode']}" if "exitCode" in state else ""
            previous = " --previous" if ended and waiting else ""
            log = f"logs -n {context.namespace} {context.name} -c {status['name']}{previous}"
            evidence = quoted(f"{state.get('reason', 'Error')}{code}", state.get("message", "no message"))
            return Finding(
                f"The container {status['name']} fails on {context.node_name}.",
                f"Read `kubectl {log}`." if ended else _describe(context),
                details=(evidence,),
            )
    return None


@rule("starting", Stage.PLACED, last_resort=True)
def starting(context: PodContext) -> Finding | None:
    if not _is_starting(context) or _waited(context) > START_TIME or _lacks_sandbox(context):
        return None
    context.list_or_empty(kinds.EVENT, context.namespace)  # to say so if they were not seen
    return Finding(
        f"The pod has been starting on {context.node_name} for {duration(_waited(context))}.",
        level=Level.NOTE,
        details=context.quote_events(1),
    )


@rule("start-stuck", Stage.PLACED, last_resort=True)
def start_stuck(context: PodContext) -> Finding | None:
    if not _is_starting(context):
        return None
    waited = duration(_waited(context))
    return Finding(
        f"The pod got {context.node_name} {waited} ago, and is not Ready ({pods.trouble(context.pod)}).",
        _describe(context),
        details=context.quote_events(2),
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


def _is_starting(context: PodContext) -> bool:
    is_unready = objects.condition(context.pod, "Ready").get("status") == "False"
    is_alive = not (pods.has_ended(context.pod) or objects.is_deleting(context.pod))
    return is_alive and (is_unready or dig(context.pod, "status.phase") != "Running")


def _lacks_sandbox(context: PodContext) -> bool:
    """Return whether the runtime has failed to create the pod's sandbox, and has not succeeded since."""
    pod = context.pod
    has_one = dig(pod, "status.phase") == "Running" or objects.holds(pod, kube_messages.SANDBOX_READY)
    # The kubelet pulls an image only once there is a sandbox, and may set that condition only afterwards.
    latest = context.snapshot.events(pod, kube_messages.FAILED_SANDBOX, kube_messages.PULLING)[:1]
    return not has_one and any(event["reason"] == kube_messages.FAILED_SANDBOX for event in latest)


def _waited(context: PodContext) -> timedelta:
    placed = objects.condition(context.pod, "PodScheduled").get("lastTransitionTime")
    return context.snapshot.since(placed) if placed else context.age
