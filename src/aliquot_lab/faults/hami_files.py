"""Faults of the files that libsync has copied to a host. A libsync that starts afterwards copies them again."""

import shutil
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from uuid import uuid4

from aliquot_lab.cuda.build import HAMI_LIBRARY
from aliquot_lab.faults.context import FaultContext
from aliquot_lab.node.host import Host

PRELOAD = "ld.so.preload"


def without_library(hosts: Iterable[Host]) -> ExitStack:
    """Take the library off those of the hosts that have it, until the returned stack is closed."""
    return _replaced(hosts, HAMI_LIBRARY, lambda _: None)


def without_files(hosts: list[Host]) -> ExitStack:
    """Make the hosts look as if libsync had never run on them, until the returned stack is closed."""
    stack = without_library(hosts)
    stack.enter_context(_replaced(hosts, PRELOAD, lambda _: None))
    return stack


@asynccontextmanager
async def library_missing(context: FaultContext) -> AsyncIterator[None]:
    with without_library(context.hosts):
        yield


@asynccontextmanager
async def library_damaged(context: FaultContext) -> AsyncIterator[None]:
    """Leave an empty library, as a copy onto a full disk does."""
    with _replaced(context.hosts, HAMI_LIBRARY, Path.touch):
        yield


@asynccontextmanager
async def preload_is_directory(context: FaultContext) -> AsyncIterator[None]:
    """Leave the directory that the kubelet makes for a subPath that does not exist yet."""
    with _replaced(context.hosts, PRELOAD, Path.mkdir):
        yield


def _replaced(hosts: Iterable[Host], name: str, make: Callable[[Path], object]) -> ExitStack:
    stack = ExitStack()
    for path in [path for host in hosts for path in host.path("/").rglob(name)]:
        stack.enter_context(_set_aside(path))
        make(path)
    return stack


@contextmanager
def _set_aside(path: Path) -> Iterator[None]:
    kept = path.with_name(f".{path.name}.{uuid4()}")
    path.rename(kept)
    try:
        yield
    finally:
        if path.is_dir():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)
        kept.rename(path)
