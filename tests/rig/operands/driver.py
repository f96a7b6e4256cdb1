"""The driver pod. It puts the stand-in driver's files where the real toolkit looks for a driver's."""

import os
import platform
import shutil
import signal
import subprocess
import time
from pathlib import Path

from tests.rig.operands import api

GPU_HOME = Path("/var/lib/simulated-gpus")
"""The cards' state, which stands for the kernel's. The node and every container have it at this path."""

VERSION_FILE = GPU_HOME / "driver-version"
LIBRARY_FOLDER = Path(f"usr/lib/{platform.machine()}-linux-gnu")
LIBRARIES = ("libcuda.so.1", "libnvidia-ml.so.1")
NVIDIA_SMI = Path("usr/bin/nvidia-smi")
_DRIVER_ROOT = Path("/run/nvidia/driver")
_USED_BEFORE = Path("/run/nvidia/driver-was-loaded")
_CLIENTS = ("operator-validator", "container-toolkit", "device-plugin", "gpu-feature-discovery")


def make_way() -> None:
    """The driver manager. Like the real one it restarts the old driver's clients, by their labels on the node."""
    if _USED_BEFORE.exists():
        _label_clients("paused-for-driver-upgrade")
        while _clients_remain():
            time.sleep(0.5)
        _label_clients("true")
    unload()
    _USED_BEFORE.touch()


def _label_clients(value: str) -> None:
    labels = {f"nvidia.com/gpu.deploy.{client}": value for client in _CLIENTS}
    api.call("PATCH", f"/api/v1/nodes/{os.environ['NODE_NAME']}", {"metadata": {"labels": labels}})


def _clients_remain() -> bool:
    pods = api.call("GET", f"/api/v1/namespaces/{api.own_namespace()}/pods")["items"]
    selected_by = {key for pod in pods for key in pod["spec"].get("nodeSelector", {})}
    return any(f"nvidia.com/gpu.deploy.{client}" in selected_by for client in _CLIENTS)


def unload() -> None:
    VERSION_FILE.unlink(missing_ok=True)
    shutil.rmtree(_DRIVER_ROOT / "usr", ignore_errors=True)


def load() -> None:
    """Offer the image's libraries and version for as long as the pod runs."""
    version = os.environ["DRIVER_VERSION"]
    unload()
    for folder in (LIBRARY_FOLDER, NVIDIA_SMI.parent):
        (_DRIVER_ROOT / folder).mkdir(parents=True)
    shutil.copy("/" / NVIDIA_SMI, _DRIVER_ROOT / NVIDIA_SMI)
    for name in LIBRARIES:
        # The toolkit takes the driver's version from these names, and injects the files that bear it.
        link = _DRIVER_ROOT / LIBRARY_FOLDER / name
        shutil.copy("/" / LIBRARY_FOLDER / name, link.with_suffix(f".{version}"))
        link.symlink_to(link.with_suffix(f".{version}").name)
    VERSION_FILE.write_text(version)
    # The operator's start-up probe looks for the kernel module. This mount is the container's alone.
    subprocess.run(["mount", "-t", "tmpfs", "modules", "/sys/module"], check=True)
    Path("/sys/module/nvidia").mkdir()
    Path("/sys/module/nvidia/refcnt").write_text("0\n")
    try:
        signal.pause()
    finally:
        unload()
