"""Names, clears and locks the folder that holds a fleet's report."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from aliquot.errors import InputError

FLEET, PAGE, JUNIT, MARKDOWN, METRICS = "fleet.json", "index.html", "junit.xml", "summary.md", "metrics.prom"
HISTORY, ROLLOUT = "history.json", "rollout.json"
OUTPUTS = (FLEET, PAGE, JUNIT, MARKDOWN, METRICS)


def folder_name(cluster: str) -> str:
    """Return a name for the cluster's folder that stays inside the report's, and is no file's name there."""
    name = quote(cluster, safe="")
    is_taken = name.startswith(".") or name.removesuffix(".partial") in (*OUTPUTS, HISTORY, ROLLOUT)
    return name.replace(".", "%2E") if is_taken else name


def cluster_folder(reports: Path, cluster: str) -> Path:
    return reports / folder_name(cluster)


def clear(reports: Path) -> None:
    """Delete an earlier run's report, so that a killed run cannot leave a stale verdict."""
    try:
        reports.mkdir(parents=True, exist_ok=True)
        for name in OUTPUTS:
            (reports / name).unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write reports in {reports}: {error.strerror}") from None


@contextmanager
def claimed(reports: Path) -> Iterator[None]:
    """Lock the folder for this run and clear it. Raise InputError if another run has it."""
    try:
        reports.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(reports, os.O_RDONLY)
    except OSError as error:
        raise InputError(f"cannot write reports in {reports}: {error.strerror}") from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another run is writing to {reports}. Wait, or name another folder.") from None
        except OSError:
            pass  # some network file systems have no locks
        clear(reports)
        yield
    finally:
        os.close(descriptor)
