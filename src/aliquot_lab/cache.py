"""The per-user cache, which every lab on a machine shares."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def cache_dir() -> Path:
    """Return ``$XDG_CACHE_HOME/aliquot``, by default ``~/.cache/aliquot``."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "aliquot"


@contextmanager
def exclusive(lock_file: Path) -> Iterator[None]:
    """Hold a lock across processes. The kernel releases it if the holder dies."""
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    with lock_file.open("a") as handle:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield
