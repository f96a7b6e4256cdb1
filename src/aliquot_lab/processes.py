"""Child processes that cannot outlive their parent."""

import ctypes
import os
import signal
from collections.abc import Callable
from pathlib import Path

PR_SET_PDEATHSIG, PR_SET_TIMERSLACK = 1, 29
_libc = ctypes.CDLL(None)


def die_with_parent(timer_slack_ms: int = 0) -> Callable[[], None]:
    """Return a ``preexec_fn`` that has the kernel kill the child when the starting *thread* ends.

    The kernel may wake the child up to ``timer_slack_ms`` late from a sleep. With 0, its usual slack applies.
    """
    parent = os.getpid()

    def arm() -> None:
        _libc.prctl(PR_SET_PDEATHSIG, int(signal.SIGKILL))
        _libc.prctl(PR_SET_TIMERSLACK, ctypes.c_ulong(timer_slack_ms * 10**6))
        if os.getppid() != parent:
            os._exit(1)

    return arm


def last_lines(log: Path, count: int = 8) -> str:
    """Return the end of a log, to quote in an error."""
    lines = log.read_text(errors="replace").splitlines() if log.exists() else []
    return "\n".join(line[:300] for line in lines[-count:])
