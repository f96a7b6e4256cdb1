"""This module lists the fields that a diagnosis reads. All others are dropped on reading, which also redacts them."""

import re
from functools import lru_cache
from typing import Any

from aliquot.cluster import pods
from aliquot.cluster.caps import fields as cap_fields
from aliquot.cluster.caps.variables import WATCHED, may_be_watched
from aliquot.kube import kinds
from aliquot.kube.kinds import Kind
from aliquot.upstream import kai_messages, pod_keys
from aliquot.upstream.device_access import NRI_DEVICES_ANNOTATION, TOOLKIT_ACCEPTS_MOUNTS
from aliquot.upstream.pod_keys import (
    DEFAULT_CONTAINER_ANNOTATION,
    DEFAULT_RUNTIME_VARIABLE,
    REVISION_ANNOTATION,
    TOOLKIT_ACCEPTS_VARIABLE,
)
from aliquot.util.masking import MASK, KnownSecrets, known_secrets, masked
from aliquot.util.trees import Tree
from aliquot.why.field_shapes import (
    ShapeError,
    amount,
    condition_status,
    fields,
    filled,
    flag,
    mapping,
    message,
    number,
    text,
    texts,
    time,
    trim,
)

_GPU_WORDS = re.compile(r"gpu|frac|nvidia|kai|run\.?ai|queue|pod-group|received-resource-type", re.I)
_OTHER_ANNOTATIONS = (REVISION_ANNOTATION, DEFAULT_CONTAINER_ANNOTATION)
_READ_ANNOTATIONS = (
    *_OTHER_ANNOTATIONS,
    *(
        pod_keys.FRACTION_ANNOTATION,
        pod_keys.MEMORY_ANNOTATION,
        pod_keys.NV_FRACTIONS_PREFIX,
        pod_keys.RESERVED_UUID,
    ),
    *(pod_keys.POD_GROUP_ANNOTATION, pod_keys.RECEIVED_TYPE_ANNOTATION, pod_keys.CONFIG_MAP_ANNOTATION),
    *(pod_keys.ISOLATOR_INJECT_ANNOTATION, NRI_DEVICES_ANNOTATION, pod_keys.CDI_ANNOTATION_DOMAIN),
    *(pod_keys.KAI_CONTAINER_PREFIX, pod_keys.DELAY_ANNOTATION, pod_keys.MIN_MEMBER_ANNOTATION),
    *pod_keys.TOPOLOGY_ANNOTATIONS.values(),
)
"""The starts of the keys whose values a rule reads."""
_NEAR_MISS = re.compile(
    r"[^=]*=\s*([0-9.,]{1,12}\s*(%|[A-Za-z]{0,3})|true|false|all|none|void|GPU-[0-9a-f-]{36})\s*"
    r"|[^=]*(queue|name|devices)=[\w.,-]{0,63}",
    re.IGNORECASE,
)
"""Matches `key=value` of another annotation if the value is a size, a switch, a GPU or the name of something."""
_VARIABLES = re.compile(
    "|".join(
        (WATCHED.pattern, DEFAULT_RUNTIME_VARIABLE.pattern, TOOLKIT_ACCEPTS_VARIABLE, TOOLKIT_ACCEPTS_MOUNTS)
    )
)


def _annotations(value: Any) -> Tree:
    """Return the annotations that may bear on GPUs or queues, with each value masked that no rule needs."""
    kept = mapping(text, lambda key, _: _may_bear_on_gpus(key))(value)
    return {key: message(each) if _is_needed(key, each) else MASK for key, each in kept.items()}


@lru_cache(maxsize=4096)
def _may_bear_on_gpus(annotation: str) -> bool:
    """Return whether the annotation with this key is kept."""
    return annotation in _OTHER_ANNOTATIONS or bool(_GPU_WORDS.search(annotation))


@lru_cache(maxsize=4096)
def is_kept_variable(name: str) -> bool:
    return bool(_VARIABLES.fullmatch(name))


def _is_needed(key: str, value: str) -> bool:
    return not _names_a_secret(key, known_secrets()) and (
        key.startswith(_READ_ANNOTATIONS) or bool(_NEAR_MISS.fullmatch(f"{key}={value}"))
    )


@lru_cache(maxsize=4096)
def _names_a_secret(key: str, _known: KnownSecrets) -> bool:
    """Return whether an annotation's key says that it holds a secret. That depends on the secrets known by now."""
    # Only the last word counts, since a key may hold a container's name, such as `tokenizer`.
    return bool(masked("any", re.split("[./]", key)[-1:]) == MASK)


def _variable(value: Any) -> Tree | None:
    if isinstance(value, dict) and not is_kept_variable(str(value.get("name"))):
        return None
    source = {
        "configMapKeyRef": {"name": text, "key": text, "optional": flag},
        "fieldRef": {"fieldPath": text},
    }
    entry: Tree = trim(value, {"name": text, "value": message, "valueFrom": source})
    return entry


def _mounts(value: Any) -> list[Tree]:
    """Return the mounts of a container that bear on its cap."""
    mounts = trim(value, [filled(fields("name mountPath subPath"), mountPath="")])
    return cap_fields.mounts({"volumeMounts": mounts})


def _pod_spec(value: Any) -> Tree:
    """Return the fields of `_POD_SPEC`, and the volumes from which a container takes its preload file."""
    spec: Tree = trim(value, _POD_SPEC)
    if any(each.get("volumeMounts") for each in pods.every_container({"spec": spec})):
        volumes = trim(value, {"volumes": [filled({"name": text, "hostPath": {"path": text}}, name="")]})
        spec["volumes"] = cap_fields.preload_volumes({"spec": spec | volumes})
    return spec


def _plugins_argument(value: Any) -> str | None:
    """Return what an argument of KAI's binder says about CDI. The rest of a command line is dropped."""
    found = kai_messages.BINDER_CDI_ARGUMENT.search(text(value))
    return found[0] if found else None


_AMOUNTS = mapping(amount)
METADATA = {
    **fields("name namespace uid"),
    **fields("creationTimestamp deletionTimestamp", time),
    "deletionGracePeriodSeconds": number,
    "labels": texts,
    "annotations": _annotations,
    "ownerReferences": [filled({**fields("apiVersion kind name uid"), "controller": flag}, kind="", name="")],
}
_CONDITIONS = [
    {
        **fields("type reason"),
        **fields("lastTransitionTime lastHeartbeatTime", time),
        "status": condition_status,
        "message": message,
    }
]
_CONTAINER = filled(
    {
        **fields("name image restartPolicy"),
        "resources": {**fields("requests limits", _AMOUNTS), "claims": [{"name": text}]},
        "env": [_variable],
        "envFrom": [{"prefix": text, "configMapRef": {"name": text}}],
        "volumeMounts": _mounts,
        "securityContext": {"privileged": flag},
        "args": [_plugins_argument],
    },
    name="",
)
_REQUIREMENTS = [filled({**fields("key operator"), "values": [text]}, key="", operator="In")]
TAINTS = [filled(fields("key value effect"), key="", effect="NoSchedule")]
REQUIRED_AFFINITY = "requiredDuringSchedulingIgnoredDuringExecution"
_POD_SPEC = {
    **fields("schedulerName nodeName runtimeClassName priorityClassName restartPolicy"),
    **fields("containers initContainers ephemeralContainers", [_CONTAINER]),
    "priority": number,
    "overhead": _AMOUNTS,
    "nodeSelector": texts,
    "tolerations": [{**fields("key operator value effect"), "tolerationSeconds": number}],
    "schedulingGates": [filled({"name": text}, name="")],
    "resourceClaims": [filled(fields("name resourceClaimName resourceClaimTemplateName"), name="")],
    "affinity": {
        "nodeAffinity": {
            REQUIRED_AFFINITY: {"nodeSelectorTerms": [fields("matchExpressions matchFields", _REQUIREMENTS)]}
        }
    },
}
_PHASE = {"reason": text, "message": message, "exitCode": number, **fields("startedAt finishedAt", time)}
_CONTAINER_STATUS = filled(
    {
        "name": text,
        "ready": flag,
        "restartCount": number,
        **fields("state lastState", fields("waiting running terminated", _PHASE)),
    },
    name="",
)
_TEMPLATE = {"metadata": METADATA, "spec": _pod_spec}
_WORKLOAD = {
    "spec": {
        **fields("replicas parallelism completions", number),
        **fields("suspend paused", flag),
        "template": _TEMPLATE,
        "jobTemplate": {"metadata": METADATA, "spec": {"template": _TEMPLATE}},
    },
    "status": {
        **fields("replicas availableReplicas readyReplicas active ready succeeded", number),
        **fields("desiredNumberScheduled currentNumberScheduled numberReady", number),
        "conditions": _CONDITIONS,
    },
}
_REASON = {"reason": text, "message": message, "details": {"queueDetails": {"name": text}}}
_REFERENCE = fields("kind namespace name uid")
_ENABLED = {"enabled": flag}
_DEVICES_WANTED = {"deviceClassName": text, "count": number}

SHAPES: dict[Kind, Tree] = {
    kinds.POD: {
        "spec": _pod_spec,
        "status": {
            **fields("phase reason"),
            **{key: [_CONTAINER_STATUS] for key in pods.STATUS_LISTS},
            "message": message,
            "conditions": _CONDITIONS,
            "resourceClaimStatuses": [fields("name resourceClaimName")],
        },
    },
    **dict.fromkeys((kinds.DEPLOYMENT, kinds.REPLICA_SET, kinds.STATEFUL_SET, kinds.DAEMON_SET), _WORKLOAD),
    **dict.fromkeys((kinds.JOB, kinds.CRON_JOB), _WORKLOAD),
    kinds.EVENT: {
        **fields("reason type reportingComponent reportingController"),
        "source": {"component": text},
        **fields("firstTimestamp lastTimestamp eventTime", time),
        **fields("count deprecatedCount", number),
        **fields("message note", message),
        **fields("involvedObject regarding", _REFERENCE),
        "series": {"lastObservedTime": time, "count": number},
    },
    kinds.NODE: {
        "spec": {"unschedulable": flag, "taints": TAINTS},
        "status": {**fields("allocatable capacity", _AMOUNTS), "conditions": _CONDITIONS},
    },
    kinds.RESOURCE_QUOTA: {"status": fields("hard used", _AMOUNTS)},
    kinds.RESOURCE_CLAIM: {
        "spec": {"devices": {"requests": [{**_DEVICES_WANTED, "exactly": _DEVICES_WANTED}]}},
        "status": {
            "allocation": {"devices": {"results": [{**fields("driver pool device"), "adminAccess": flag}]}},
            "reservedFor": [{"name": text}],
        },
    },
    kinds.RESOURCE_SLICE: {
        "spec": {**fields("driver nodeName"), "pool": {"name": text}, "devices": [{"name": text}]}
    },
    kinds.DEVICE_CLASS: {},
    kinds.SCHEDULING_SHARD: {"spec": {"partitionLabelValue": text}},
    kinds.TOPOLOGY: {"spec": {"levels": [filled(fields("nodeLabel alias"), nodeLabel="")]}},
    kinds.CONFIG_MAP: {
        "data": mapping(message, lambda key, text: may_be_watched(key) or "timeSlicing" in str(text))
    },
    kinds.RUNTIME_CLASS: {},
    kinds.PRIORITY_CLASS: {"value": number},
    kinds.QUEUE: {
        "spec": {
            **fields("parentQueue displayName"),
            "priority": number,
            "resources": fields("gpu cpu memory", fields("quota limit overQuotaWeight", amount)),
        },
        "status": {**fields("allocated allocatedNonPreemptible requested", _AMOUNTS), "childQueues": [text]},
    },
    kinds.POD_GROUP: {
        "spec": {
            **fields("queue priorityClassName preemptibility"),
            "minMember": number,
            "topologyConstraint": fields("topology requiredTopologyLevel preferredTopologyLevel"),
        },
        "status": {"schedulingConditions": [{"message": message, "reasons": [_REASON]}]},
    },
    kinds.BIND_REQUEST: {
        "spec": fields("podName selectedNode"),
        "status": {"phase": text, "reason": message},
    },
    kinds.KAI_CONFIG: {
        "spec": {
            "namespace": text,
            "global": fields("gpuSharingMode schedulerName queueLabelKey nodePoolLabelKey"),
            "admission": {
                **fields("gpuSharing blockNvidiaVisibleDevices", flag),
                "gpuFractionRuntimeClassName": text,
            },
            "binder": {
                "cdiEnabled": flag,
                "plugins": {"hamicore": _ENABLED},
                "resourceReservation": {"namespace": text},
            },
            "nodeScaleAdjuster": {"service": _ENABLED, "args": {"nodeScaleNamespace": text}},
        }
    },
    kinds.CLUSTER_POLICY: {
        "spec": {
            "cdi": fields("enabled default nriPluginEnabled", flag),
            "operator": {"runtimeClass": text},
            "toolkit": {"enabled": flag, "env": [_variable]},
            "devicePlugin": {"config": fields("name default")},
        },
        "status": fields("namespace state"),
    },
    kinds.NODE_POOL: {
        "spec": {
            "limits": _AMOUNTS,
            "template": {
                "metadata": {"labels": texts},
                "spec": {"requirements": _REQUIREMENTS, **fields("taints startupTaints", TAINTS)},
            },
        },
        "status": {"resources": _AMOUNTS, "conditions": _CONDITIONS},
    },
    kinds.NODE_CLAIM: {
        "spec": {"requirements": _REQUIREMENTS, "taints": TAINTS, "resources": {"requests": _AMOUNTS}},
        "status": {"nodeName": text, "allocatable": _AMOUNTS, "conditions": _CONDITIONS},
    },
    kinds.NODE_OVERLAY: {
        "spec": {"requirements": _REQUIREMENTS, "capacity": _AMOUNTS},
        "status": {"conditions": _CONDITIONS},
    },
}
_RENAMED_IN_EVENTS = {"note": "message", "regarding": "involvedObject", "deprecatedCount": "count"}
"""events.k8s.io gave new names to these fields."""
_BY_GROUP = {(kind.group, kind.kind): kind for kind in SHAPES} | {("events.k8s.io", "Event"): kinds.EVENT}


def kind_of(item: Tree) -> Kind | None:
    """Return an object's kind, or None if no rule reads that kind."""
    # The API group counts, since Kyverno has a ClusterPolicy and Volcano a Queue and a PodGroup.
    return _BY_GROUP.get((str(item.get("apiVersion")).rpartition("/")[0], str(item.get("kind"))))


def trim_if_ready(pod: Tree) -> Tree:
    """Return a Ready pod without the fields that no rule reads of one, and any other pod unchanged."""
    if pods.trouble(pod) or pods.has_ended(pod):
        return pod
    spec, status = pod["spec"], pod["status"]
    if not pods.requests_gpus(pod):
        spec = dict(spec)
        for key in ("tolerations", "affinity", "nodeSelector"):
            spec.pop(key, None)
    conditions = [each for each in status["conditions"] if each["type"] in ("Ready", "DisruptionTarget")]
    kept_status = {"phase": status.get("phase"), "conditions": conditions}
    for key in pods.STATUS_LISTS:
        if key in status and (
            ended := [each for each in status[key] if "terminated" in each.get("state", ())]
        ):
            kept_status[key] = ended
    return pod | {"spec": spec, "status": kept_status}


def reduced(item: Tree, kind: Kind, shape: Tree | None = None) -> Tree:
    """Return an object with only the fields of its shape, or raise ShapeError if one has the wrong type."""
    kept: Tree = trim(item, shape or {"metadata": METADATA, **SHAPES[kind]})
    if not kept.get("metadata", {}).get("name"):
        raise ShapeError("metadata.name")
    if kind.namespaced:
        kept["metadata"].setdefault("namespace", "default")
    else:
        kept["metadata"].pop("namespace", None)
    for new, old in _RENAMED_IN_EVENTS.items():
        if new in kept:
            kept[old] = kept.pop(new)
    return {"apiVersion": kind.api_version, "kind": kind.kind, **kept}
