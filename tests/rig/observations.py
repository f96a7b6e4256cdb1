"""Puts the same pods through any cluster, and notes what KAI writes in a form that can be compared."""

import json
import re
from typing import Any

from tests.rig.pods import HALF, Tenant
from tests.rig.sites import Object, Site, wait_for

BOUND = {"half": (HALF, 0), "by-memory": ({"gpu-memory": "4096"}, 0), "whole": ({}, 1)}
"""Pods that run, each with its annotations and its whole GPUs."""

PENDING = ("no-room", "no-queue")

REFUSED = {
    "fraction-of-one": ({"gpu-fraction": "1"}, 0),
    "fraction-in-words": ({"gpu-fraction": "half"}, 0),
    "memory-with-unit": ({"gpu-memory": "4Gi"}, 0),
    "fraction-and-memory": (HALF | {"gpu-memory": "4096"}, 0),
    "fraction-and-whole": (HALF, 1),
    "memory-and-whole": ({"gpu-memory": "4096"}, 1),
    "devices-alone": ({"gpu-fraction-num-devices": "2"}, 0),
    "no-devices": (HALF | {"gpu-fraction-num-devices": "0"}, 0),
    "unknown-container": (HALF | {"gpu-fraction-container-name": "other"}, 0),
}

TOPICS = [
    *(f"{name}/{part}" for name in BOUND for part in ("pod", "configmaps", "bindrequest")),
    "half/reservation",
    *(f"{name}/pending" for name in PENDING),
    *(f"{name}/refusal" for name in REFUSED),
]

_RANDOM = {
    r"(GPU-)?[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}": r"\1UUID",
    r"-\w{7}-shared-gpu": "-RANDOM-shared-gpu",
    r"kube-api-access-\w{5}": "kube-api-access",
    r"gpu-reservation-[0-9a-f]{16}": "gpu-reservation-HASH",
}
_KAI_CONDITIONS = ("PodBound", "PodScheduled")


def observe(site: Site) -> dict[str, Any]:
    """One entry for each of TOPICS."""
    seen: dict[str, Any] = {}
    with site.namespace("parity") as namespace:
        tenant = Tenant(site, namespace)
        for name, (request, gpus) in REFUSED.items():
            seen[f"{name}/refusal"] = tenant.refusal(request, gpus)
        for name, (request, gpus) in BOUND.items():
            tenant.submit(tenant.manifest(name, request, gpus=gpus))
            pod = tenant.running(name)
            seen[f"{name}/pod"] = _pod(pod)
            seen[f"{name}/configmaps"] = _configmaps(tenant, name)
            seen[f"{name}/bindrequest"] = _bind_request(tenant.get("bindrequest", name))
        seen["half/reservation"] = [_reservation(pod) for pod in tenant.reservations(tenant.running("half"))]
        tenant.submit(
            tenant.manifest("no-room", HALF | {"gpu-fraction-num-devices": "64"}),
            tenant.manifest("no-queue", HALF, queue="absent"),
        )
        for name in PENDING:
            seen[f"{name}/pending"] = _pending(tenant, name)
    return without_randomness(seen)


def _pod(pod: Object) -> Object:
    (container,) = pod["spec"]["containers"]
    return {
        "labels": pod["metadata"]["labels"],
        "annotations": pod["metadata"].get("annotations"),
        "runtimeClassName": pod["spec"].get("runtimeClassName"),
        "env": container.get("env"),
        "envFrom": container.get("envFrom"),
        "volumes": [volume for volume in pod["spec"]["volumes"] if "configMap" in volume],
        "conditions": _conditions(pod),
    }


def _conditions(pod: Object) -> Object:
    conditions = [each for each in pod["status"]["conditions"] if each["type"] in _KAI_CONDITIONS]
    return {each["type"]: (each["status"], each.get("reason")) for each in conditions}


def _configmaps(tenant: Tenant, pod: str) -> Object:
    return {
        configmap["metadata"]["name"]: configmap.get("data")
        for configmap in tenant.site.items("configmaps", "-n", tenant.namespace)
        if any(owner["name"] == pod for owner in configmap["metadata"].get("ownerReferences", []))
    }


def _bind_request(request: Object) -> Object:
    return {"spec": request["spec"] | {"selectedNode": "NODE"}, "phase": request["status"]["phase"]}


def _reservation(pod: Object) -> Object:
    (container,) = pod["spec"]["containers"]
    return {
        **{part: pod["metadata"][part] for part in ("name", "labels", "annotations")},
        "runtimeClassName": pod["spec"].get("runtimeClassName"),
        "serviceAccountName": pod["spec"]["serviceAccountName"],
        "limits": container["resources"]["limits"],
    }


def _pending(tenant: Tenant, name: str) -> Object:
    pod = tenant.unschedulable(name)
    group = pod["metadata"]["annotations"]["pod-group-name"]
    conditions = wait_for(
        f"{tenant.site.name}: PodGroup {group} to give a reason",
        lambda: (
            tenant.get("podgroups.scheduling.run.ai", group).get("status", {}).get("schedulingConditions")
        ),
    )
    reasons = {each["type"]: sorted({cause["reason"] for cause in each["reasons"]}) for each in conditions}
    return {"conditions": _conditions(pod), "podgroup": reasons}


def without_randomness(seen: dict[str, Any]) -> dict[str, Any]:
    text = json.dumps(seen)
    for pattern, replacement in _RANDOM.items():
        text = re.sub(pattern, replacement, text)
    return dict(json.loads(text))
