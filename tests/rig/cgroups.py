"""Gives the kubelet a cgroup tree of its own, and removes that tree afterwards."""

import contextlib
import time
from dataclasses import dataclass
from pathlib import Path

from tests.rig.errors import RigError, run

ROOT = Path("/sys/fs/cgroup")
_REMOVAL_SECONDS = 30


@dataclass(frozen=True)
class Hierarchy:
    """A mounted cgroup v1 hierarchy, and this process's place in it."""

    controllers: str
    mount_point: Path
    own: Path


def hierarchies() -> list[Hierarchy]:
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    found = []
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        for _, mount_point, kind, options, *_ in mounts:
            if kind == "cgroup" and set(controllers.split(",")) <= set(options.split(",")):
                found.append(Hierarchy(controllers, Path(mount_point), Path(mount_point + path)))
                break
    return found


def create(name: str) -> list[Path]:
    """Make an empty group in each v1 hierarchy, or in the v2 one where there is no other."""
    # Under v2 a group with processes cannot hand controllers down, so ours cannot be the parent.
    groups = [hierarchy.own / name for hierarchy in hierarchies()] or [ROOT / name]
    for group in groups:
        group.mkdir()
        if (group / "tasks").exists():
            for setting in ("cpuset.cpus", "cpuset.mems"):
                if (group / setting).exists():
                    (group / setting).write_text((group.parent / setting).read_text())
    return groups


def join(groups: list[Path]) -> None:
    for group in groups:
        (group / "cgroup.procs").write_text("0")


def mount(v1: list[Hierarchy]) -> None:
    """In a new cgroup namespace, mount the hierarchies again, so that our group is their root."""
    if not v1:
        run("mount", "-t", "cgroup2", "cgroup2", ROOT)
        (ROOT / "init").mkdir()
        join([ROOT / "init"])
        return
    run("mount", "-t", "tmpfs", "cgroups", ROOT)
    for hierarchy in v1:
        named = hierarchy.controllers.startswith("name=")
        options = f"none,{hierarchy.controllers}" if named else hierarchy.controllers
        hierarchy.mount_point.mkdir()
        run("mount", "-t", "cgroup", "-o", options, "cgroup", hierarchy.mount_point)


def remove(groups: list[Path]) -> None:
    """Remove the groups and all below them. A group stays busy for a moment after its processes die."""
    deadline = time.monotonic() + _REMOVAL_SECONDS
    while left := [group for group in groups if group.exists()]:
        if time.monotonic() > deadline:
            raise RigError(f"these cgroups are still busy after {_REMOVAL_SECONDS} s: {left}")
        for group in left:
            for folder in sorted(group.glob("**/"), reverse=True):
                with contextlib.suppress(OSError):
                    folder.rmdir()
        time.sleep(0.1)
