"""These functions change a pod as KAI and the enforcers would, so that `why` can judge it before it exists."""

import copy

from aliquot.cluster import pods
from aliquot.cluster.caps.limits import container_of
from aliquot.fit import limits
from aliquot.fit.planned_pod import PlannedPod
from aliquot.kube import kinds
from aliquot.model.modes import Mode
from aliquot.upstream import object_names, pod_keys
from aliquot.upstream.device_access import NO_RUNTIME
from aliquot.util import objects
from aliquot.util.trees import Tree, dig

ANY_NODE = "its node"
_SOME_MIB = 1024
"""It stands for a size that depends on a card which was not seen. No rule compares it with anything."""


def as_admitted(context: PlannedPod) -> Tree:
    """Return the pod with what the webhooks would add that bears on its cap. It stands in for a dry run."""
    pod, mode = copy.deepcopy(context.pod), context.stack.mode
    config = context.snapshot.peek(kinds.KAI_CONFIG, object_names.KAI_CONFIG_NAME)
    if not (context.is_for_kai and config):
        return pod
    own = container_of(pod) if context.as_scheduled().request.is_fraction else None
    for container in (
        pods.every_container(pod) if dig(config, "spec.admission.blockNvidiaVisibleDevices") else ()
    ):
        if container is not own and not pods.requests_gpus({"spec": {"containers": [container]}}):
            container.setdefault("env", []).append({"name": pod_keys.VISIBLE_DEVICES, "value": NO_RUNTIME})
    if own is None:
        return pod
    policies = context.snapshot.seen(kinds.CLUSTER_POLICY)
    named = dig(config, "spec.admission.gpuFractionRuntimeClassName", object_names.RUNTIME_CLASS)
    if named and not any(dig(each, "spec.cdi.nriPluginEnabled") for each in policies):
        pod["spec"].setdefault("runtimeClassName", named)
    if mode is Mode.NV_FRACTIONS:
        return pod
    written = pod["metadata"]["annotations"]
    written[pod_keys.CONFIG_MAP_ANNOTATION] = name = f"{context.name}-shared-gpu"
    for variable in (pod_keys.VISIBLE_DEVICES, *([pod_keys.HAMI_LIMIT] if mode is Mode.HAMI_CORE else [])):
        source = {"configMapKeyRef": {"name": name, "key": variable}}
        own.setdefault("env", []).append({"name": variable, "valueFrom": source})
    opts_out = (
        written.get(pod_keys.ISOLATOR_INJECT_ANNOTATION, "").lower() == "false"
        or objects.labels(pod).get(object_names.ISOLATOR_IGNORE_LABEL) == "ignore"
        or not written.keys() & {pod_keys.FRACTION_ANNOTATION, pod_keys.MEMORY_ANNOTATION}
    )
    if mode is Mode.HAMI_CORE and not opts_out:
        mount = {"name": object_names.ISOLATOR_VOLUME, "mountPath": pod_keys.PRELOAD_FILE}
        own.setdefault("volumeMounts", []).append(mount)
    return pod


def as_bound(context: PlannedPod, node: Tree | None) -> PlannedPod:
    """Return the pod as the binder would leave it on the node, and add the binder's ConfigMap to the snapshot."""
    pod, request, mode = copy.deepcopy(context.pod), context.request, context.stack.mode
    pod["spec"]["nodeName"] = objects.name(node) if node else ANY_NODE
    if not request.is_fraction or context.is_pinned or (own := container_of(pod)) is None:
        return context.changed(pod)
    gpus = [f"planned-{each}" for each in range(min(request.device_count, 64))]
    pod["metadata"]["labels"] = objects.labels(pod) | group_labels(gpus)
    prefix = "" if context.stack.binder_has_cdi is False else f"{pod_keys.CDI_KIND}="
    devices = ",".join(f"{prefix}GPU-{each}" for each in gpus)
    booked, limit = limits.sizes_on(context, node)
    if mode is Mode.NV_FRACTIONS:
        key, written = f"{pod_keys.NV_FRACTIONS_PREFIX}{own['name']}.", pod["metadata"]["annotations"]
        written[key + pod_keys.DEVICES_SUFFIX] = devices
        if not (request.container_request_mib or request.limit_mib):
            written[key + pod_keys.REQUEST_SUFFIX] = f"{booked or _SOME_MIB}Mi"
        return context.changed(pod)
    data = {pod_keys.VISIBLE_DEVICES: devices}
    if limit or not node:
        data[pod_keys.HAMI_LIMIT] = f"{limit or _SOME_MIB}m"
    kais = objects.annotations(pod).get(pod_keys.CONFIG_MAP_ANNOTATION)
    for name in {dig(each, "valueFrom.configMapKeyRef.name", "") for each in own.get("env", [])}:
        if kais and name.startswith(kais):
            metadata = {"name": name, "namespace": context.namespace}
            context.snapshot.add(kinds.CONFIG_MAP, {"metadata": metadata, "data": data})
    return context.changed(pod)


def group_labels(gpus: list[str]) -> dict[str, str]:
    """Return the labels that put a fraction on these shared GPUs."""
    return {f"{pod_keys.GROUP_LABEL}/{each}": each for each in gpus}
