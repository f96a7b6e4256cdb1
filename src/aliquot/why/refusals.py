"""This module reads from a container's last log what a GPU framework was refused, and what it held then."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta

from aliquot.cluster import pods
from aliquot.upstream import out_of_memory as messages
from aliquot.util.trees import Tree, dig
from aliquot.why.snapshot import Snapshot

LOG_LINES = 500
"""The end of a log that is searched. vLLM and TensorFlow print long tracebacks after their message."""

STEADY_TIME = timedelta(minutes=10)
"""A container that runs this long has left its crash loop, as the kubelet's back-off sees it."""
_FEWEST_CRASHES = 3

_MIB_OF_UNIT = {"K": 2**-10, "M": 1, "G": 2**10, "T": 2**20}
_BYTE, _GIB = 2**-20, 2**10
_AMOUNT = re.compile(r"([0-9]+(?:\.[0-9]+)?) ?([KMGT])?")


@dataclass(frozen=True)
class _Dialect:
    """How one program words the failure."""

    author: str
    failure: re.Pattern[str]
    figures: tuple[re.Pattern[str], ...] = ()
    mib_of_bare_number: float = _BYTE


_DIALECTS = (
    _Dialect("PyTorch", messages.PYTORCH, messages.PYTORCH_FIGURES),
    _Dialect("vLLM", messages.VLLM_STARTUP, (), _GIB),
    _Dialect("vLLM", messages.VLLM_CACHE, (), _GIB),
    _Dialect("HAMi-core", messages.HAMI_CORE),
    _Dialect("CuPy", messages.CUPY, messages.CUPY_FIGURES),
    _Dialect("TensorFlow", messages.TENSORFLOW, messages.XLA_FIGURES),
    _Dialect("JAX", messages.JAX, messages.XLA_FIGURES),
    _Dialect("XLA", messages.XLA, messages.XLA_FIGURES),
    _Dialect("llama.cpp", messages.LLAMA_CPP),
    _Dialect("CUDA", messages.CUDA),
)
"""The most telling come first. HAMi-core's line decides, but the frameworks above it give their own remedies."""


@dataclass(frozen=True)
class MemoryRefusal:
    """A failure for lack of GPU memory. `upstream.out_of_memory` explains the amounts, which are in MiB here."""

    author: str
    pattern: re.Pattern[str]
    """The message that was found."""
    words: str
    wanted: float | None = None
    held: float | None = None
    allocated: float | None = None
    cached: float | None = None
    total: float | None = None
    free: float | None = None
    budget: float | None = None

    @property
    def least_held(self) -> float | None:
        """What the process is known to have held."""
        if self.held is not None or self.allocated is None:
            return self.held
        return self.allocated + (self.cached or 0)


def refusals_in(log: str) -> list[MemoryRefusal]:
    """Return each program's last report of a lack of GPU memory, the most telling first."""
    found = []
    for dialect in _DIALECTS:
        if matches := list(_matches(dialect, log)):
            amounts = {
                name: _in_mib(written, dialect)
                for match in matches
                for name, written in match.groupdict().items()
                if written
            }
            words = " ... ".join(dict.fromkeys(match[0] for match in matches))
            found.append(MemoryRefusal(dialect.author, dialect.failure, words, **amounts))
    return found


def excerpt(log: str) -> str:
    """Return just the words of a log that give the same refusals. Nothing else of a tenant's log is kept."""
    return "\n".join(each.words for each in refusals_in(log))


def crashes(pod: Tree) -> Iterator[tuple[Tree, Tree]]:
    """Yield the status of each container whose last run failed, with the state in which that run ended."""
    for status in pods.statuses(pod):
        ended = dig(status, "state.terminated") or dig(status, "lastState.terminated")
        if dig(ended, "exitCode"):
            yield status, ended


def is_in_crash_loop(snapshot: Snapshot, status: Tree) -> bool:
    """Return whether a container keeps crashing. With no readiness probe, it is Ready between two crashes."""
    if snapshot.is_from_kubectl:  # It does not say when it was taken, so the crashes may be long past.
        return False
    ended = dig(status, "lastState.terminated", {})
    if (
        not (ended.get("exitCode") and ended.get("finishedAt"))
        or status.get("restartCount", 0) < _FEWEST_CRASHES
    ):
        return False
    since_end = snapshot.since(ended["finishedAt"])
    lasted = snapshot.since(ended.get("startedAt") or ended["finishedAt"]) - since_end
    return max(since_end, lasted) < STEADY_TIME


def _matches(dialect: _Dialect, log: str) -> Iterator[re.Match[str]]:
    """Yield the last failure in a dialect, and its figures."""
    if not (failures := list(dialect.failure.finditer(log))):
        return
    yield failures[-1]
    # XLA's figures are on lines of their own. The others follow on the failure's line.
    is_spread = dialect.figures is messages.XLA_FIGURES
    text = log if is_spread else log[failures[-1].start() :].partition("\n")[0]
    for pattern in dialect.figures:
        yield from list(pattern.finditer(text))[-1:]


def _in_mib(written: str, dialect: _Dialect) -> float:
    amount = _AMOUNT.match(written.replace(",", ""))
    assert amount  # each group of the messages starts with a digit
    return float(amount[1]) * _MIB_OF_UNIT.get(amount[2], dialect.mib_of_bare_number)
