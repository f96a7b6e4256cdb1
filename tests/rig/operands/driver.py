"""The driver and toolkit pods: they put on the node what the simulated runtime injects."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from tests.rig.operands import api

IMAGE_LIBRARIES = Path("/opt/driver")
LIBRARIES = Path("/run/nvidia/driver/usr/lib")
VERSION_FILE = Path("/run/nvidia/driver/version")
TOOLKIT_FILE = Path("/usr/local/nvidia/toolkit/installed")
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
    shutil.rmtree(LIBRARIES, ignore_errors=True)


def load() -> None:
    """Offer the image's libraries and version for as long as the pod runs."""
    shutil.copytree(IMAGE_LIBRARIES, LIBRARIES, dirs_exist_ok=True)
    VERSION_FILE.write_text(os.environ["DRIVER_VERSION"])
    # The operator's start-up probe looks for the kernel module. This mount is the container's alone.
    subprocess.run(["mount", "-t", "tmpfs", "modules", "/sys/module"], check=True)
    Path("/sys/module/nvidia").mkdir()
    Path("/sys/module/nvidia/refcnt").write_text("0\n")
    try:
        signal.pause()
    finally:
        unload()


def report() -> None:
    if not VERSION_FILE.exists():
        sys.exit("no driver is loaded")
    print(f"Driver Version: {VERSION_FILE.read_text()} (simulated)")


def install_toolkit() -> None:
    TOOLKIT_FILE.parent.mkdir(exist_ok=True)
    TOOLKIT_FILE.touch()
    try:
        signal.pause()
    finally:
        TOOLKIT_FILE.unlink()
