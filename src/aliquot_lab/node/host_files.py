"""Writes the files in which a real host shows its GPU software, for the probe and the checks `node.*` to read."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from aliquot_lab.faults import Fault

if TYPE_CHECKING:
    from aliquot_lab.node.host import Host

DRIVER_FOLDER = "/proc/driver/nvidia"
CDI_KIND = "k8s.device-plugin.nvidia.com/gpu"
TOOLKIT_FOLDER = "/usr/local/nvidia/toolkit"
MEMORY_HOOK = "apply-cuda-memory-limits"
HOOK_DEVICE_PLUGIN = (0, 20, 1)


def has_memory_hook(host: "Host") -> bool:
    """Return whether the CDI spec that the host's device plugin writes has the hook that sets a limit."""
    plugin = host.device_plugin
    if plugin is None or plugin.disabled_hooks & {"all", MEMORY_HOOK}:
        return False
    return plugin.version >= HOOK_DEVICE_PLUGIN and Fault.MEMORY_HOOK_SKIPPED not in host.faults


def refresh(host: "Host") -> None:
    """Make the files agree with what runs on the host."""
    driver, toolkit, plugin = host.driver, host.toolkit, host.device_plugin
    dwords = "RmMemacctMode=0" if Fault.MEMORY_ACCOUNTING_OFF in host.faults else ""
    version = ".".join(map(str, toolkit.version)) if toolkit else ""
    files = {
        "/sys/module/nvidia/version": driver and f"{driver}\n",
        f"{DRIVER_FOLDER}/params": driver and f'ModifyDeviceFiles: 1\nRegistryDwords: "{dwords}"\n',
        f"{TOOLKIT_FOLDER if not host.shape.host_toolkit else '/usr/bin'}/nvidia-ctk": version
        and f"#!/bin/sh\necho 'NVIDIA Container Toolkit CLI version {version}'\n",
        "/etc/containerd/config.toml": "".join(
            f"[plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.{handler}]\n"
            for handler in ("runc", *(toolkit.handlers if toolkit else ()))
        ),
        f"/run/cdi/{CDI_KIND.replace('/', '-')}.json": _cdi_spec(host)
        if plugin and plugin.uses_cdi
        else None,
    }
    for path, text in files.items():
        _put(host.path(path), text)


def _cdi_spec(host: "Host") -> str:
    def edits(uuid: str) -> dict[str, object]:
        arguments = ["nvidia-cdi-hook", MEMORY_HOOK, "--driver-root", "/", "--gpu-id", uuid]
        hook = {"hookName": "createRuntime", "path": f"{TOOLKIT_FOLDER}/nvidia-cdi-hook", "args": arguments}
        return {"hooks": [hook] * has_memory_hook(host)}

    devices = [{"name": uuid, "containerEdits": edits(uuid)} for uuid in host.gpus]
    return json.dumps({"cdiVersion": "0.5.0", "kind": CDI_KIND, "devices": devices})


def swap_in(path: Path, content: bytes, mode: int = 0o644) -> None:
    """Replace a file whole, so that a reader never sees half of it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"..{path.name}")
    draft.write_bytes(content)
    draft.chmod(mode)
    draft.replace(path)


def _put(path: Path, text: str | None) -> None:
    """Bring a file up to date, or remove it if it has no text."""
    if not text:
        path.unlink(missing_ok=True)
    elif not path.exists() or path.read_text() != text:
        swap_in(path, text.encode(), 0o755 if text.startswith("#!") else 0o644)
