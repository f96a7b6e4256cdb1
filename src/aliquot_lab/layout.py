"""The files in a lab's directory, and the lock that says whether the lab is running."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from aliquot_lab.errors import LabError

LOOPBACK = "127.0.0.1"
"""Where every server of a lab listens."""


@dataclass(frozen=True)
class Layout:
    """The paths in a lab's directory."""

    directory: Path

    @property
    def inventory(self) -> Path:
        return self.directory / "inventory.yml"

    @property
    def kubeconfig(self) -> Path:
        return self.directory / "kubeconfig"

    @property
    def bin(self) -> Path:
        return self.directory / "bin"

    @property
    def audit_log(self) -> Path:
        return self.directory / "audit.log"

    @property
    def registry_ca(self) -> Path:
        return self.directory / "registry-ca.crt"

    @property
    def logs(self) -> Path:
        return self.directory / "logs"

    @property
    def supervisor_log(self) -> Path:
        return self.logs / "lab.log"

    @property
    def state(self) -> Path:
        return self.directory / "state"

    @property
    def marker(self) -> Path:
        """The file that marks the directory as a lab's. The supervisor locks it, and its process id is inside."""
        return self.directory / ".aliquot-lab"

    def is_running(self) -> bool:
        try:
            with self.marker.open() as marker:
                fcntl.flock(marker, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except (FileNotFoundError, NotADirectoryError):
            pass
        return False

    def claim(self) -> IO[str]:
        """Lock a directory that is new, empty, or a stopped lab's. The lock goes with the returned file."""
        try:
            self.directory.mkdir(parents=True, exist_ok=True)
            if not self.marker.exists() and (
                foreign := sorted(path.name for path in self.directory.iterdir())
            ):
                raise LabError(
                    f"{self.directory} holds files that are not a lab's, such as {foreign[0]}. "
                    "Choose a new or empty directory."
                )
            marker = self.marker.open("a")
        except OSError as error:
            raise LabError(f"Cannot use {self.directory} as a lab's directory: {error.strerror}.") from error
        try:
            fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            marker.close()
            raise LabError(
                f"A lab is already running in {self.directory}. Take it down, or choose another directory."
            ) from None
        marker.truncate(0)
        return marker

    def discard_cluster(self) -> None:
        """Remove the cluster's state and credentials. The inventory, the logs and a user's files stay."""
        shutil.rmtree(self.state, ignore_errors=True)
        for path in (self.kubeconfig, self.registry_ca, self.bin / "helm", self.bin / "kubectl"):
            path.unlink(missing_ok=True)
        with suppress(OSError):
            self.bin.rmdir()

    @contextmanager
    def control_socket(self) -> Iterator[str]:
        """Yield the address of the supervisor's socket, short enough for AF_UNIX at any depth."""
        folder = os.open(self.state, os.O_RDONLY | os.O_DIRECTORY)
        try:
            yield f"/proc/self/fd/{folder}/control"
        finally:
            os.close(folder)
