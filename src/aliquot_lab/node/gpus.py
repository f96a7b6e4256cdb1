"""Decides which GPUs a container really gets, and what really caps it."""

import re
from pathlib import Path

from aliquot_lab.cuda import preload
from aliquot_lab.cuda.build import HAMI_LIBRARY
from aliquot_lab.faults import Fault
from aliquot_lab.kube.objects import annotations_of, dig
from aliquot_lab.node import host_files, misdelivery
from aliquot_lab.node.host import Creation, Grant, Host
from aliquot_lab.standins.isolator_mounts import PRELOAD_FILE
from aliquot_lab.versions import parse_version

VISIBLE = "NVIDIA_VISIBLE_DEVICES"
CDI_PREFIX = "k8s.device-plugin.nvidia.com/gpu="
CDI_ANNOTATION = "nvidia.cdi.k8s.io/container."
MEMORY_REQUEST, MEMORY_LIMIT = "NVIDIA_GPU_MEMORY_REQUEST", "NVIDIA_GPU_MEMORY_LIMIT"
MPS_PIPES, SM_SHARING_PIPES = "CUDA_MPS_PIPE_DIRECTORY", "/tmp/nvidia-mps"
HAMI_LIMIT = "CUDA_DEVICE_MEMORY_LIMIT"
HOOK_TOOLKIT, HOOK_DRIVER = (1, 20, 1), (615,)
NO_CAP_FAULTS = {Fault.BUSY_NODE_UNCAPPED, Fault.FULL_NODE_UNCAPPED, Fault.TENANT_ON_NODE_WITHOUT_ENFORCER}
HOOK_FAULTS = {Fault.MEMORY_ACCOUNTING_OFF, Fault.MIG_ON, *NO_CAP_FAULTS}


class StartError(Exception):
    """The container was created, and ended before its program ran."""

    def __init__(self, message: str, exit_code: int = 128) -> None:
        super().__init__(message)
        self.exit_code = exit_code


def grant(host: Host, creation: Creation, handler: str, allocated: list[str]) -> Grant:
    """Return the GPUs that the device plugin, NRI, the runtime and the loader give a container. Updates its env."""
    if allocated and host.device_plugin and host.device_plugin.uses_cdi:
        creation.cdi_devices += [CDI_PREFIX + uuid for uuid in allocated]
    elif allocated:
        creation.env.setdefault(VISIBLE, ",".join(allocated))
    if host.nri_plugin:
        host.nri_plugin(creation)
    names = creation.cdi_devices or _asked_of_toolkit(host, creation, handler)
    granted = Grant(list(dict.fromkeys(uuid for name in names for uuid in _resolve(host, name))))
    if any(name.startswith(CDI_PREFIX) for name in names):
        creation.env[VISIBLE] = "void"
        granted.request_mib, granted.limit_mib = _memory_hook(host, creation.env)
    granted.sm_sharing = creation.env.get(MPS_PIPES) == SM_SHARING_PIPES
    granted.is_fraction = bool(granted.uuids) and not (
        allocated or dig(creation.spec, "securityContext", "privileged")
    )
    _preload(host, creation, granted)
    misdelivery.distort(host, creation, granted)
    return granted


def _asked_of_toolkit(host: Host, creation: Creation, handler: str) -> list[str]:
    toolkit, asked = host.toolkit, ""
    if toolkit and toolkit.is_nri_plugin:
        asked = annotations_of(creation.pod).get(CDI_ANNOTATION + creation.spec["name"], "")
    elif toolkit and (handler in toolkit.handlers or (not handler and toolkit.is_default_runtime)):
        trusted = toolkit.trusts_variable or dig(creation.spec, "securityContext", "privileged")
        asked = creation.env.get(VISIBLE, "") if trusted else ""
    return [name for name in asked.split(",") if name not in ("", "void", "none")]


def _resolve(host: Host, name: str) -> list[str]:
    device = name.removeprefix(CDI_PREFIX)
    in_a_spec = device == name or (host.device_plugin is not None and host.device_plugin.uses_cdi)
    by_name = {"all": host.gpus}
    for index, uuid in enumerate(host.gpus):
        by_name[str(index)] = by_name[uuid] = [uuid]
    if not (host.driver and in_a_spec and device in by_name):
        raise StartError(f"failed to inject CDI devices: unresolvable CDI devices {name}")
    return by_name[device]


def _memory_hook(host: Host, env: dict[str, str]) -> tuple[int | None, int | None]:
    """Act as the CDI hook that hands request and limit to the driver. One that is too old is silent."""
    request, limit = env.get(MEMORY_REQUEST, ""), env.get(MEMORY_LIMIT, "")
    works = (
        host.toolkit is not None
        and host.toolkit.version >= HOOK_TOOLKIT
        and host_files.has_memory_hook(host)
        and parse_version(host.driver or "") >= HOOK_DRIVER
        and not host.faults & HOOK_FAULTS
    )
    if not (works and request.isdecimal() and limit.isdecimal()):
        return None, None
    if int(request) > int(limit):
        raise StartError("error running createRuntime hook apply-cuda-memory-limits: request exceeds limit")
    return int(request), int(limit)


def _preload(host: Host, creation: Creation, granted: Grant) -> None:
    """Apply HAMi-core's cap, if the loader finds the library through the mounted preload file."""
    mounts = {mount["mountPath"]: mount["name"] for mount in creation.spec.get("volumeMounts", [])}
    volumes = {volume["name"]: volume for volume in creation.pod["spec"].get("volumes", [])}
    folder = dig(volumes.get(mounts.get(PRELOAD_FILE)), "hostPath", "path")
    # The loader says nothing of a preload file that it cannot read.
    if not (folder and (host.path(folder) / Path(PRELOAD_FILE).name).is_file()):
        return
    if objection := _loaders_objection(host.path(folder) / HAMI_LIBRARY):
        granted.loader_output = (
            f"ERROR: ld.so: object '{folder}/{HAMI_LIBRARY}' from {PRELOAD_FILE} cannot be preloaded "
            f"({objection}): ignored."
        )
    elif not granted.uuids:
        raise StartError("error while loading shared libraries: libcuda.so.1: cannot open shared object", 127)
    else:
        granted.libvgpu = (host.path(folder) / HAMI_LIBRARY).resolve()
        limit = _hami_limit_mib(creation.env.get(HAMI_LIMIT, ""))
        if limit and (granted.limit_mib is None or limit < granted.limit_mib):
            granted.limit_mib, granted.enforcer = limit, "hami"


def _loaders_objection(library: Path) -> str | None:
    if not library.exists():
        return "cannot open shared object file"
    return None if preload.is_binary(library) else "file too short"


def _hami_limit_mib(text: str) -> int:
    """Return the limit in MiB, or 0, which means unlimited, for a value that HAMi-core cannot read."""
    match = re.fullmatch(r"(\d+)([kmg]?)", text.lower())
    return -(-int(match[1]) * {"": 1, "k": 2**10, "m": 2**20, "g": 2**30}[match[2]] // 2**20) if match else 0
