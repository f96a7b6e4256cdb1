"""What one run's tasks keep for each other, so that the chart that preflight examined is the one that is installed."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from aliquot.util.files import write_whole


@dataclass(frozen=True)
class ChartCache:
    folder: Path | None = None
    """Private, and removed when the run ends. With none, nothing is kept."""

    def recall(self, key: str, obtain: Callable[[], bytes]) -> bytes:
        if self.folder is None:
            return obtain()
        path = self.folder / hashlib.sha256(key.encode()).hexdigest()
        if not path.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            write_whole(path, obtain())
        return path.read_bytes()
