"""A cache that one run's tasks share, so that the chart that preflight examined is the one that is installed."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from aliquot.util.files import write_atomically


@dataclass(frozen=True)
class ChartCache:
    """Chart packages and Helm's version, kept in a private folder that the caller removes when the run ends."""

    folder: Path

    def get(self, key: str, fetch: Callable[[], bytes]) -> bytes:
        """Return the bytes that are stored under `key`. The first call for a key gets them from `fetch`."""
        path = self.folder / hashlib.sha256(key.encode()).hexdigest()
        if not path.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            write_atomically(path, fetch())
        return path.read_bytes()
