"""Turns fresh namespaces into a node that cannot change its host and cannot reach beyond itself."""

import os
import stat
from pathlib import Path

from tests.rig import cgroups
from tests.rig.errors import RigError, run
from tests.rig.settings import NODE, NODE_ADDRESS, OS_ID, OS_VERSION, SERVICE_CIDR

GUARDED_SYSCTLS = (
    "kernel/keys/root_maxbytes",
    "kernel/keys/root_maxkeys",
    "kernel/panic",
    "kernel/panic_on_oops",
    "vm/overcommit_memory",
    "vm/panic_on_oom",
)
"""Machine-wide settings that a kubelet rewrites when it starts."""

EMPTIED = (Path("/run"), Path("/var/lib"), Path("/var/log"))
"""Folders that the node gets empty and in memory; it cannot see what the host has in them."""

_OVERLAID = ("etc", "usr")
_HOST_CONFIGURATION = (Path("/etc/cdi"), Path("/etc/containerd"), Path("/etc/nri"))
"""Folders from which containerd would take the host's own devices, settings and plugins."""

_DEVICES = {
    "null": (1, 3),
    "zero": (1, 5),
    "full": (1, 7),
    "random": (1, 8),
    "urandom": (1, 9),
    "kmsg": (1, 11),
    "tty": (5, 0),
}
_SCRATCH = Path("/run/rig")


def isolate(logs: Path) -> None:
    if os.getpid() != 1:
        raise RigError("the node must be the first process of new namespaces; start it with `up`")
    run("mount", "--make-rshared", "/")
    _replace_sys()
    for folder in EMPTIED:
        run("mount", "-t", "tmpfs", "-o", "mode=755", "node", folder)
    for name in _OVERLAID:
        _overlay(name)
    _overlay_tmp(keep=logs.parent)
    for folder in _HOST_CONFIGURATION:
        folder.mkdir(exist_ok=True)
        run("mount", "-t", "tmpfs", "-o", "mode=755", "node", folder)
    replace_dev()
    for name in GUARDED_SYSCTLS:
        _cover(Path("/proc/sys", name), Path("/proc/sys", name).read_text())
    # The operator picks the driver image by the node's OS, which should not vary with the host's.
    release = f'ID={OS_ID}\nVERSION_ID="{OS_VERSION}"\nPRETTY_NAME="{OS_ID.title()} {OS_VERSION}"\n'
    _cover(Path("/etc/os-release"), release)
    for folder in (logs / "pods", Path("/var/log/pods")):
        folder.mkdir(exist_ok=True)
    run("mount", "--bind", logs / "pods", "/var/log/pods")
    _connect()


def _replace_sys() -> None:
    v1 = cgroups.hierarchies()
    run("umount", "--lazy", "/sys")
    run("mount", "-t", "sysfs", "sysfs", "/sys")
    cgroups.mount(v1)


def _overlay(name: str) -> None:
    """The operands' hostPath volumes create and write folders here."""
    upper, work = _SCRATCH / name / "upper", _SCRATCH / name / "work"
    upper.mkdir(parents=True)
    work.mkdir()
    options = f"lowerdir=/{name},upperdir={upper},workdir={work}"
    run("mount", "-t", "overlay", "-o", options, "node", f"/{name}")


def _overlay_tmp(keep: Path) -> None:
    """Hide what the isolator's hostPath volume creates in /tmp. The folder `keep` stays the host's own."""
    parked = _SCRATCH / "directory"
    parked.mkdir()
    run("mount", "--bind", "--make-private", keep, parked)
    _overlay("tmp")
    run("chmod", "1777", "/tmp")
    run("mount", "--bind", "--make-shared", parked, keep)


def replace_dev() -> None:
    """A privileged container gets every device of its node, so the node has none of the host's disks."""
    dev = _SCRATCH / "dev"
    for folder in ("pts", "shm"):
        (dev / folder).mkdir(parents=True)
    for name, numbers in _DEVICES.items():
        os.mknod(dev / name, stat.S_IFCHR, os.makedev(*numbers))
        (dev / name).chmod(0o666)
    (dev / "ptmx").symlink_to("pts/ptmx")
    (dev / "fd").symlink_to("/proc/self/fd")
    run("mount", "--bind", dev, "/dev")
    run("mount", "-t", "devpts", "-o", "newinstance,ptmxmode=666", "devpts", "/dev/pts")


def _cover(file: Path, content: str) -> None:
    cover = _SCRATCH / file.name
    cover.write_text(content)
    run("mount", "--bind", cover, file)


def _connect() -> None:
    """Give the node an address and a route to Services. It has no other route and no link out."""
    run("hostname", NODE)
    run("ip", "link", "set", "lo", "up")
    run("ip", "link", "add", "node0", "up", "type", "bridge")
    run("ip", "address", "add", f"{NODE_ADDRESS}/32", "dev", "node0")
    run("ip", "route", "add", SERVICE_CIDR, "dev", "node0")
