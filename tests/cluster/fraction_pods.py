"""Builds fraction pods as KAI and the enforcers leave them, as plain data that a test can then edit."""

from aliquot.cluster.caps import CapJudge, RuntimeSettings
from aliquot.model.modes import Mode
from aliquot.model.spec import Pool, PoolKind
from aliquot_lab.standins.isolator_mounts import mount_library

NV, HAMI = Mode.NV_FRACTIONS, Mode.HAMI_CORE
VISIBLE, LIMIT = "NVIDIA_VISIBLE_DEVICES", "CUDA_DEVICE_MEMORY_LIMIT"
DEVICE = "k8s.device-plugin.nvidia.com/gpu=GPU-51b0a7ed-0000-4000-8000-000000000000"
CUDA_IMAGE = "nvcr.io/nvidia/cuda:12.9.1-base-ubuntu24.04"
FOLDER = "/usr/local/vgpu"


def variable(name, value):
    return {"name": name, "value": value}


def from_config_map(name, config_map, **options):
    return {"name": name, "valueFrom": {"configMapKeyRef": {"name": config_map, "key": name, **options}}}


def container(name, *env, **fields):
    return {"name": name, "image": f"registry.example.com/{name}:1", "env": list(env), **fields}


def admit(pod, mode, target):
    """Edit a half as the webhooks do, and return the data of the ConfigMaps that the binder will write."""
    pod["spec"]["runtimeClassName"] = "nvidia"
    if mode is NV:
        return {}
    prefix = f"{pod['metadata']['name']}-abcdefg-shared-gpu"
    pod["metadata"]["annotations"]["runai/shared-gpu-configmap"] = prefix
    name = f"{prefix}-0"
    target.setdefault("env", []).extend(
        [from_config_map(VISIBLE, name), from_config_map(LIMIT, name, optional=True)]
    )
    target.setdefault("envFrom", []).append({"configMapRef": {"name": f"{name}-evar"}})
    mount_library(FOLDER, pod)
    return {name: {VISIBLE: DEVICE, LIMIT: "20480m"}, f"{name}-evar": {}}


def bind(pod, mode, target):
    """Edit a half as the binder does, on a card of 40,960 MiB."""
    key, metadata = f"nvidia.com/container.{target['name']}", pod["metadata"]
    metadata["labels"]["runai-gpu-group"] = "a"
    metadata["annotations"][f"{key}.gpu-memory.request"] = "20Gi"
    if mode is NV:
        metadata["annotations"][f"{key}.gpus.devices"] = DEVICE


POOLS = tuple(Pool(kind.value, kind, {"pool": kind.value}) for kind in PoolKind)


class BoundHalf:
    """A healthy half that runs on a node of two cards, with all that its judgement reads."""

    def __init__(self, mode, *containers, annotations=None, name="work", **spec):
        self.mode, self.policy = (
            mode,
            {"metadata": {}, "spec": {"cdi": {"enabled": True}, "toolkit": {"env": []}}},
        )
        self.annotations, self.labels = {"gpu-fraction": "0.5", **(annotations or {})}, {}
        self.spec = {"schedulerName": "kai-scheduler", "nodeName": "gpu-1", **spec}
        self.spec["containers"] = list(containers or [container("main")])
        self.status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        metadata = {"name": name, "namespace": "team", "annotations": self.annotations, "labels": self.labels}
        self.pod = {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": metadata,
            "spec": self.spec,
            "status": self.status,
        }
        named = self.annotations.get("gpu-fraction-container-name", self.spec["containers"][0]["name"])
        every = [*self.spec.get("initContainers", []), *self.spec["containers"]]
        self.main = next(each for each in every if each["name"] == named)
        self.data = admit(self.pod, mode, self.main)
        """The data of each ConfigMap of its namespace, by name."""
        self.kai_data, self.evar_data = self.data.values() or ({}, {})
        bind(self.pod, mode, self.main)
        self.node_labels = {"pool": "fractional", "nvidia.com/gpu.present": "true"}
        self.node_labels |= {"nvidia.com/gpu.memory": "40960", "nvidia.com/gpu.count": "2"}

    def add(self, name, *env, **fields):
        self.spec["containers"].append(container(name, *env, **fields))

    def judge(self, pod=None):
        node = {"metadata": {"name": "gpu-1", "labels": self.node_labels}}
        judge = CapJudge(self.mode, RuntimeSettings.of(self.policy), {"gpu-1": node}, POOLS, {"gpu-operator"})
        pod = pod or self.pod
        read = {
            place: {"data": self.data[place[1]]} if place[1] in self.data else None
            for place in judge.config_maps_of(pod)
        }
        return judge.judge(pod, read)
