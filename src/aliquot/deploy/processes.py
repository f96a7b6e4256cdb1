"""Names a local process so that a later run on the same machine can tell whether it still lives."""

import os
import socket
from functools import cache
from pathlib import Path

_PROC = Path("/proc")


@cache
def machine() -> str:
    """Return a name for this machine that two processes share only if they see the same process ids."""
    try:
        boot = (_PROC / "sys/kernel/random/boot_id").read_text()[:8]
        return f"{socket.gethostname()}/{boot}-{(_PROC / 'self/ns/pid').stat().st_ino}"
    except OSError:
        return f"{socket.gethostname()}/unknown"


def identify(pid: int) -> str:
    """Return a name for the process that no later process with the same id will have."""
    fields = _stat(str(pid))
    return f"{machine()}/{pid}-{fields[19] if fields else 0}"


def is_known_dead(identity: str, group: str = "") -> bool:
    """Return whether the process ran here and has ended, and so has every member of the process `group`."""
    where, _, process = identity.rpartition("/")
    pid = process.partition("-")[0]
    if where != machine() or where.endswith("/unknown") or not pid.isdigit():
        return False
    if _stat(pid) and identify(int(pid)) == identity:
        return False
    if not group or group == str(os.getpgrp()):
        return True
    return not any((fields := _stat(entry.name)) and fields[2] == group for entry in _PROC.glob("[0-9]*"))


def _stat(pid: str) -> list[str] | None:
    """Return the fields of a live process after its name: state, parent, group, and at 19 its start time."""
    try:
        fields = (_PROC / pid / "stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    return fields if fields and fields[0] not in "ZX" else None
