"""Stays outside the rig's namespaces to clean up after them, however the rig ends.

It ends the rig on SIGTERM, and when its standard input closes if that is a pipe: so a rig does not outlive
the process that holds the pipe, even one that is killed.
"""

import contextlib
import fcntl
import os
import select
import shutil
import signal
import stat
import subprocess
import sys
from pathlib import Path

from aliquot_lab.processes import die_with_parent
from tests.rig import cgroups
from tests.rig.settings import Files

_UNSHARE = "unshare --net --mount --pid --uts --ipc --cgroup --propagation=private --mount-proc --kill-child"


def cgroup_name(keeper: int) -> str:
    return f"aliquot-rig-{keeper}"


def running(files: Files) -> int | None:
    """The keeper's process id. Its lock, unlike a PID file, cannot outlive it."""
    try:
        with files.lock.open() as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return int(lock.read() or 0) or None
    except FileNotFoundError:
        pass
    return None


def children(pid: int) -> list[int]:
    found = []
    for status in Path("/proc").glob("[0-9]*/status"):
        with contextlib.suppress(OSError):
            if f"\nPPid:\t{pid}\n" in status.read_text():
                found.append(int(status.parent.name))
    return found


def main(files: Files) -> None:
    stop_requested, request_stop = os.pipe()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: os.write(request_stop, b"."))
    with files.lock.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        print(os.getpid(), file=lock, flush=True)
        groups = cgroups.create(cgroup_name(os.getpid()))
        try:
            with _start_machine(files, groups) as machine:
                owner = [sys.stdin.fileno()] if stat.S_ISFIFO(os.fstat(0).st_mode) else []
                select.select([stop_requested, os.pidfd_open(machine.pid), *owner], [], [])
                machine.kill()
        finally:
            cgroups.remove(groups)
            shutil.rmtree(files.state)


def _start_machine(files: Files, groups: list[Path]) -> subprocess.Popen[bytes]:
    tie_to_keeper = die_with_parent()

    def prepare() -> None:
        tie_to_keeper()
        cgroups.join(groups)

    command = [*_UNSHARE.split(), sys.executable, "-m", "tests.rig.machine", str(files.directory)]
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, preexec_fn=prepare)


if __name__ == "__main__":
    main(Files(Path(sys.argv[1])))
