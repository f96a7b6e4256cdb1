"""Timing a command as its user runs it, and the row that a benchmark makes of it."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

BIN = Path(sys.executable).parent
"""Where `aliquot`, `ansible-playbook` and `pytest` are."""


class BenchmarkError(Exception):
    """A command failed or gave a wrong answer, so its time means nothing."""


@dataclass(frozen=True)
class Sample:
    seconds: float
    cpu_seconds: float
    peak_mb: float
    """The largest resident set of the process or any one of its children."""
    output: str


@dataclass(frozen=True)
class Row:
    work: str
    measured: str
    target: str
    met: bool | None
    """None for a figure that has no target."""


def measure(
    command: Sequence[str | Path], *, env: Mapping[str, str] | None = None, exits: Container[int] = (0,)
) -> Sample:
    """Run a command to its end, with `env` added to the environment."""
    # A child's peak starts at its parent's, so a small process in between starts it and reports.
    with tempfile.TemporaryFile("w+") as output:
        started = subprocess.run(
            [sys.executable, "-I", "-S", "-c", _STOPWATCH, *command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=output,
            env={**os.environ, **(env or {})},
            check=False,
        )
        output.seek(0)
        text = output.read()
    code, seconds, cpu_seconds, peak_kib = map(float, started.stdout.split() or (-1, 0, 0, 0))
    if code not in exits:
        raise BenchmarkError(f"{' '.join(map(str, command))} exited with {code:.0f}:\n{text[-3000:]}")
    return Sample(seconds, cpu_seconds, peak_kib * 1024 / 1e6, text)


def median(samples: Iterable[Sample]) -> Sample:
    """The median times, the highest peak and the last output."""
    taken = list(samples)
    return Sample(
        statistics.median(sample.seconds for sample in taken),
        statistics.median(sample.cpu_seconds for sample in taken),
        max(sample.peak_mb for sample in taken),
        taken[-1].output,
    )


_STOPWATCH = """
import os, sys, time
start = time.perf_counter()
pid = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)])
_, status, used = os.wait4(pid, 0)
print(os.waitstatus_to_exitcode(status), time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss)
"""
