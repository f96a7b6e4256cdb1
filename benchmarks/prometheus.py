"""A real Prometheus on loopback, with a past that is written straight into its storage."""

import json
import shutil
import socket
import subprocess
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.request import urlopen

from aliquot.util.trees import Tree
from benchmarks.measuring import BIN, BenchmarkError

START_SECONDS = 120


class StoredSeries(NamedTuple):
    metric: str
    labels: Mapping[str, str]
    samples: Iterable[tuple[float, float]]
    """Each is a Unix time and a value, the oldest first."""


def program(name: str) -> str | None:
    return shutil.which(name) or shutil.which(name, path=BIN)


@contextmanager
def running_prometheus(
    folder: Path, past: Iterable[StoredSeries] = (), config: Tree | None = None, flags: Sequence[str] = ()
) -> Iterator[str]:
    """Run a Prometheus that has stored `past`, and give its URL."""
    server, promtool = program("prometheus"), program("promtool")
    if not (server and promtool):
        raise BenchmarkError("prometheus and promtool are not on PATH. .ci/tools gets them.")
    folder.mkdir(parents=True)
    _write_blocks(promtool, folder, past)
    (folder / "config.yml").write_text(json.dumps(config or {}))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    options = ["--config.file=config.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen([server, *options, *flags], cwd=folder, stderr=log) as process,
    ):
        try:
            deadline = time.monotonic() + START_SECONDS
            while not _is_ready(address):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise BenchmarkError(f"Prometheus did not start:\n{(folder / 'log').read_text()}")
                time.sleep(0.1)
            yield f"http://{address}"
        finally:
            process.kill()


def _write_blocks(promtool: str, folder: Path, past: Iterable[StoredSeries]) -> None:
    with (folder / "past").open("w") as file:
        for metric, labels, samples in past:
            pairs = ",".join(f"{name}={json.dumps(value)}" for name, value in labels.items())
            file.writelines(f"{metric}{{{pairs}}} {value} {at:.0f}\n" for at, value in samples)
        is_empty = not file.tell()
        file.write("# EOF\n")
    if not is_empty:
        command = ["tsdb", "create-blocks-from", "--max-block-duration=1000h", "openmetrics", "past", "data"]
        subprocess.run([promtool, *command], cwd=folder, check=True, stdout=subprocess.DEVNULL)
    (folder / "past").unlink()


def _is_ready(address: str) -> bool:
    with suppress(OSError), urlopen(f"http://{address}/-/ready", timeout=5):
        return True
    return False
