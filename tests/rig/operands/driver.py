"""The driver and toolkit pods: they put on the node what the simulated runtime injects."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

IMAGE_LIBRARIES = Path("/opt/driver")
LIBRARIES = Path("/run/nvidia/driver/usr/lib")
VERSION_FILE = Path("/run/nvidia/driver/version")
TOOLKIT_FILE = Path("/usr/local/nvidia/toolkit/installed")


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
