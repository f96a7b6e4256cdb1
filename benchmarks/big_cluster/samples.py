"""One full GPU node and all that runs on it, in objects as large as a cloud cluster's.

Whatever must differ between nodes has SERIAL or TEAM in it.
"""

import hashlib
from copy import deepcopy

from aliquot.util import objects
from aliquot.util.merge import merge
from aliquot.util.trees import Tree, nest

SERIAL, TEAM = "abcd0000", "team-00"
NODE = f"gpu-{SERIAL}"
MACHINE = {"node.kubernetes.io/instance-type": "a2-highgpu-2g"}
"""The lab's own GPU node, which is idle, lacks this label."""
DAEMONS = (
    "-driver-daemonset",
    "-toolkit-daemonset",
    "-plugin-daemonset",
    "-validator",
    "-fractiond",
    "-mpsd",
)
"""Those that the gates look for. With four GPU pods they make ten pods on a node."""

_IMAGE = "registry.example.com/research/inference-server:2026.11.3-cuda13.4"
_TIME = "2026-01-05T08:00:00Z"


def node(original: Tree) -> Tree:
    """The lab's GPU node, with the rest of NFD's labels and the kubelet's list of 50 images."""
    features = [f"cpu-cpuid.AVX512FEATURE{number}" for number in range(60)]
    labels = {f"feature.node.kubernetes.io/{feature}": "true" for feature in features}
    repositories = [f"registry.example.com/research/image-{number}" for number in range(50)]
    images = [
        {"names": [f"{each}@sha256:{_digest(each)}", f"{each}:2026.11.3"], "sizeBytes": 7_654_321_098}
        for each in repositories
    ]
    metadata = {
        "name": NODE,
        "labels": objects.labels(original) | labels | MACHINE | {"kubernetes.io/hostname": NODE},
        "annotations": {"nfd.node.kubernetes.io/feature-labels": ",".join(features)},
    }
    return original | {"metadata": metadata, "status": original["status"] | {"images": images}}


def daemon(original: Tree) -> Tree:
    """A daemon pod of the lab's GPU node, with as many variables and volumes as upstream's have."""
    pod = deepcopy(original)
    metadata, spec = pod["metadata"], pod["spec"]
    pod["metadata"] = {key: metadata[key] for key in ("namespace", "labels", "ownerReferences")}
    pod["metadata"]["name"] = metadata["generateName"] + SERIAL
    spec["nodeName"] = NODE
    (terms,) = spec["affinity"]["nodeAffinity"].values()
    terms["nodeSelectorTerms"][0]["matchFields"][0]["values"] = [NODE]
    return _furnished(pod, variables=4, volumes=2)


def tenants() -> list[Tree]:
    """A Deployment's two halves on one GPU, which a reservation pod holds, and a Job's pod on the other."""
    uuid, group = f"GPU-{SERIAL}-0000-4000-8000-000000000000", {"runai-gpu-group": f"group-{SERIAL}"}
    serve, train = f"serve-{SERIAL}", f"train-{SERIAL}"
    booking = {
        "nvidia.com/container.main.gpu-memory.request": "20Gi",
        "nvidia.com/container.main.gpus.devices": f"k8s.device-plugin.nvidia.com/gpu={uuid}",
        "received-resource-type": "Fraction",
    }
    halves = [
        merge(_half(f"{serve}-{number}", serve), {"metadata": {"labels": group, "annotations": booking}})
        for number in (1, 2)
    ]
    whole = _tenant(train, train, {"apiVersion": "batch/v1", "kind": "Job"}, gpus=1)
    reservation = _object("v1", "Pod", f"gpu-reservation-{SERIAL}", {"containers": [_container(gpus=1)]})
    reservation["metadata"] |= {
        "namespace": "kai-resource-reservation",
        "labels": group,
        "annotations": {"run.ai/reserve_for_gpu_index": uuid},
    }
    selector = {"selector": {"matchLabels": {"app": serve}}}
    template = {"metadata": {"labels": {"app": serve}}, "spec": halves[0]["spec"]}
    budget = _object("policy/v1", "PodDisruptionBudget", serve, selector | {"maxUnavailable": 1})
    return [
        *map(running, (*halves, whole, reservation)),
        *map(_pod_group, (*halves, whole)),
        _object("apps/v1", "Deployment", serve, selector | {"replicas": 2, "template": template}),
        budget | {"status": {"disruptionsAllowed": 1, "currentHealthy": 2, "expectedPods": 2}},
    ]


def waiting(name: str) -> list[Tree]:
    """A half for which no GPU has room, and its PodGroup."""
    pod = _half(name, name)
    message = "no nodes with enough resources were found: 1 node(s) didn't have enough resources: GPUs."
    refusal = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}
    return [pod | {"status": {"conditions": [refusal]}}, _pod_group(pod)]


def running(pod: Tree) -> Tree:
    """The pod on the node."""
    passed = ("PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled")
    container = {
        "name": "main",
        "image": _IMAGE,
        "imageID": f"{_IMAGE}@sha256:{_digest(_IMAGE)}",
        "containerID": f"containerd://{_digest(objects.name(pod))}",
        "ready": True,
        "started": True,
        "restartCount": 0,
        "state": {"running": {"startedAt": _TIME}},
    }
    status = {
        "phase": "Running",
        "conditions": [{"type": each, "status": "True", "lastTransitionTime": _TIME} for each in passed],
        "containerStatuses": [container],
        "podIP": "10.244.0.9",
        "startTime": _TIME,
    }
    return pod | {"spec": pod["spec"] | {"nodeName": NODE}, "status": status}


def _half(name: str, app: str) -> Tree:
    pod = _tenant(name, app, {"apiVersion": "apps/v1", "kind": "ReplicaSet"})
    return merge(pod, nest({"metadata.annotations.gpu-fraction": "0.5"}))


def _tenant(name: str, app: str, owner: Tree, gpus: int = 0) -> Tree:
    spec = {"schedulerName": "kai-scheduler", "nodeSelector": MACHINE, "containers": [_container(gpus)]}
    pod = _object("v1", "Pod", name, spec)
    pod["metadata"] |= {
        "labels": {"app": app, "kai.scheduler/queue": TEAM},
        "annotations": {"pod-group-name": f"pg-{name}", "prometheus.io/scrape": "true"},
        "ownerReferences": [owner | {"name": app, "uid": f"{SERIAL}-{owner['kind']}", "controller": True}],
    }
    return _furnished(pod, variables=20, volumes=4)


def _container(gpus: int) -> Tree:
    limits = {"cpu": "4", "memory": "16Gi"} | ({"nvidia.com/gpu": str(gpus)} if gpus else {})
    return {"name": "main", "image": _IMAGE, "resources": {"limits": limits}}


def _furnished(pod: Tree, *, variables: int, volumes: int) -> Tree:
    container, names = objects.containers(pod)[0], [f"scratch-{number}" for number in range(volumes)]
    container.setdefault("env", []).extend(
        {"name": f"SERVER_SETTING_{number}", "value": f"/opt/models/{SERIAL}/part-{number}"}
        for number in range(variables)
    )
    container.setdefault("volumeMounts", []).extend({"name": each, "mountPath": f"/{each}"} for each in names)
    pod["spec"].setdefault("volumes", []).extend({"name": each, "emptyDir": {}} for each in names)
    return pod


def _pod_group(pod: Tree) -> Tree:
    spec = {"minMember": 1, "priorityClassName": "train", "queue": TEAM}
    return _object("scheduling.run.ai/v2alpha2", "PodGroup", f"pg-{objects.name(pod)}", spec)


def _object(api_version: str, kind: str, name: str, spec: Tree) -> Tree:
    metadata = {"name": name, "namespace": TEAM}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
