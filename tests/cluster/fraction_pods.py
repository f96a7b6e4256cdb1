"""Builds fraction pods as KAI and the enforcers leave them, as plain data that a test can then edit."""

from aliquot.model.modes import Mode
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
