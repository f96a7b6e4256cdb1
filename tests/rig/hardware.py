"""Gives the node simulated cards, and the traces of them that NVIDIA's programs look for in the kernel.

The stand-in driver libraries use a card when the process has its device node, so the real toolkit and the
real container runtime decide who gets which. `libcuda/settings.c` reads the folder that is written here.
"""

import json
import os
import shlex
import stat
from pathlib import Path

from aliquot_lab.cuda.cards import create_card
from tests.rig import host
from tests.rig.errors import run
from tests.rig.operands.driver import GPU_HOME, VERSION_FILE
from tests.rig.settings import Settings

PROGRAMS = GPU_HOME / "bin"
"""A folder that must come first on the PATH of containerd."""

_PCI_DEVICES = Path("/sys/bus/pci/devices")
_PROC_DEVICES = GPU_HOME / "proc-devices"
# Linux reserves these major numbers for local use, so the nodes never lead to a real card of the host.
_GPU_MAJOR, _UVM_MAJOR = 120, 121
_CONTROL_NODES = {
    "nvidiactl": (_GPU_MAJOR, 255),
    "nvidia-modeset": (_GPU_MAJOR, 254),
    "nvidia-uvm": (_UVM_MAJOR, 0),
    "nvidia-uvm-tools": (_UVM_MAJOR, 1),
}
# An A100, as a 3D controller of NVIDIA's.
_PCI_ATTRIBUTES = {
    "class": "0x030200",
    "vendor": "0x10de",
    "device": "0x20b0",
    "subsystem_vendor": "0x10de",
    "subsystem_device": "0x134f",
    "numa_node": "-1",
    "resource": "0x0000000000000000 0x0000000000000000 0x0000000000000000",
}
_PCI_CONFIG_BYTES = 256


def install(settings: Settings) -> None:
    """Put the cards in the node. Call it only after the node has been isolated from its host."""
    create_cards(settings)
    _fill_pci_bus(settings.gpus)
    _PROC_DEVICES.write_text(f"Character devices:\n{_GPU_MAJOR} nvidia\n{_UVM_MAJOR} nvidia-uvm\n")
    _simulate_proc_modules()


def create_cards(settings: Settings) -> None:
    """Create each card's accounts file and device node."""
    for uuid in settings.gpu_uuids:
        create_card(GPU_HOME / "cards", uuid, settings.gpu_name, settings.gpu_memory_mib)
    (GPU_HOME / "uuids").write_text("".join(f"{uuid}\n" for uuid in settings.gpu_uuids))
    card_nodes = {f"nvidia{minor}": (_GPU_MAJOR, minor) for minor in range(settings.gpus)}
    for name, numbers in (_CONTROL_NODES | card_nodes).items():
        os.mknod(f"/dev/{name}", stat.S_IFCHR, os.makedev(*numbers))
        Path("/dev", name).chmod(0o666)


def base_runtime_spec() -> str:
    """Return the OCI spec from which containerd starts each container.

    It adds what a real kernel shares with every container: the cards' state, and the driver's lines in
    /proc/devices, which the toolkit's installer and the validator read.
    """
    spec = json.loads(run("ctr", "oci", "spec"))
    del spec["process"]["rlimits"]  # containerd drops these itself only when it has no base spec.
    home = str(GPU_HOME)
    spec["mounts"].append({"type": "bind", "source": home, "destination": home, "options": ["bind", "rw"]})
    # runc refuses such a mount in the spec. A hook runs in the container's root folder.
    cover = ["mount", "-o", "bind", str(_PROC_DEVICES), "proc/devices"]
    spec["hooks"] = {"createContainer": [{"path": str(host.program("busybox")), "args": cover}]}
    return json.dumps(spec)


def _fill_pci_bus(gpus: int) -> None:
    """Replace the host's PCI devices with the cards, at the addresses that the stand-in NVML gives."""
    run("mount", "-t", "tmpfs", "-o", "mode=755", "pci", _PCI_DEVICES)
    for minor in range(gpus):
        device = _PCI_DEVICES / f"0000:{minor + 1:02x}:00.0"
        device.mkdir()
        for name, value in _PCI_ATTRIBUTES.items():
            (device / name).write_text(f"{value}\n")
        (device / "config").write_bytes(bytes(_PCI_CONFIG_BYTES))


def _simulate_proc_modules() -> None:
    """Make `cat /proc/modules` list the module `nvidia` for as long as the driver pod runs.

    The toolkit's wrapper runs that command, and falls back to plain runc if the module is missing. A mount
    cannot serve, because a kernel without module support has no such file to cover.
    """
    PROGRAMS.mkdir()
    (PROGRAMS / "cat").write_text(
        "#!/bin/sh\n"
        f'[ "$*" = /proc/modules ] || exec {shlex.quote(str(host.program("busybox")))} cat "$@"\n'
        f"[ ! -e {VERSION_FILE} ] || echo 'nvidia 0 0 - Live 0x0'\n"
    )
    (PROGRAMS / "cat").chmod(0o755)
