"""A host with a simulated card and cgroup v2, made of a mount and a cgroup namespace. It runs no kubelet.

The toolkit's memory hook demands cgroup v2 at /sys/fs/cgroup and systemd's names for cgroups. It needs no
controller, so this host also works on a machine whose controllers are all bound to cgroup v1.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.rig import cgroups, hardware, isolation
from tests.rig.errors import RigError, run
from tests.rig.lifecycle import ROOT
from tests.rig.settings import Settings

SETTINGS = Settings(upstream="", gpus=1)


@dataclass(frozen=True)
class Cgroup2Host:
    pid: int

    @property
    def enter(self) -> list[str]:
        """Return the words before a command that make it run on this host."""
        return ["nsenter", f"--target={self.pid}", "--mount", "--cgroup"]

    def cgroups_path(self, container: str) -> str:
        """Return a container's `linux.cgroupsPath`, as containerd writes it for the systemd driver."""
        return f"{_slice(self.pid)}:cri-containerd:{container}"

    def enter_container(self, container: str) -> list[str]:
        """Return the words before a command that make it run in a container's cgroup, which they create."""
        scope = cgroups.ROOT / _slice(self.pid) / f"cri-containerd-{container}.scope"
        script = 'mkdir -p "$0" && echo 0 > "$0/cgroup.procs" && exec unshare --mount "$@"'
        return [*self.enter, "sh", "-c", script, str(scope)]


@contextmanager
def running() -> Iterator[Cgroup2Host]:
    """Start the host. It removes its cgroups and ends with the block, or when this process dies."""
    command = ["unshare", "--mount", "--cgroup", "--propagation=private", sys.executable, "-m", __name__]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        if not (process.stdout and process.stdout.readline()):
            raise RigError(f"the cgroup v2 host exited with {process.wait()} before it was ready")
        yield Cgroup2Host(process.pid)


def _slice(pid: int) -> str:
    return f"aliquot{pid}.slice"


def _main() -> None:
    if Path("/proc/self/ns/mnt").readlink() == Path(f"/proc/{os.getppid()}/ns/mnt").readlink():
        raise RigError("the cgroup v2 host needs a mount namespace of its own; start it with `running`")
    for folder in isolation.EMPTIED:
        run("mount", "-t", "tmpfs", "-o", "mode=755", "node", folder)
    isolation.replace_dev()
    hardware.create_cards(SETTINGS)
    run("umount", "--lazy", cgroups.ROOT)
    run("mount", "-t", "cgroup2", "cgroup2", cgroups.ROOT)
    try:
        print("ready", flush=True)
        sys.stdin.read()
    finally:
        cgroups.remove([cgroups.ROOT / _slice(os.getpid())])


if __name__ == "__main__":
    _main()
