"""Starts and stops labs."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from aliquot_lab.binaries import Progress, silent
from aliquot_lab.cuda import preload
from aliquot_lab.errors import LabError
from aliquot_lab.layout import Layout
from aliquot_lab.processes import last_lines
from aliquot_lab.shapes import DEFAULT_NODES, NodeShape

__all__ = ["Lab", "LabError", "NodeShape", "down", "find", "running", "up"]

SUPERVISOR = "aliquot_lab.supervisor"
STOP_SECONDS, REQUEST_SECONDS = 15, 300

# The supervisors that this process started. Holding one keeps its stdin open, and so an attached lab alive.
_supervisors: dict[Path, subprocess.Popen[bytes]] = {}


class Lab(Layout):
    """A running lab: its files, and the faults in it."""

    def inject(self, fault_name: str, node: str | None = None) -> None:
        """Break the lab in a way that ``faults.FAULTS`` names, and return once that has taken effect.

        A fault of nodes breaks every GPU node, unless one is named.
        """
        self._request({"do": "inject", "fault": fault_name, "node": node})

    def clear_faults(self) -> None:
        """Take every fault back, and return once the stack has recovered."""
        self._request({"do": "clear"})

    def restart_api_server(self, down_seconds: float = 0) -> None:
        """Kill kube-apiserver, start it again after so long, and return once it is ready."""
        self._request({"do": "restart-api-server", "seconds": down_seconds})

    def _request(self, request: dict[str, object]) -> None:
        try:
            with self.control_socket() as address, socket.socket(socket.AF_UNIX) as connection:
                connection.settimeout(REQUEST_SECONDS)
                connection.connect(address)
                connection.sendall(json.dumps(request).encode() + b"\n")
                with connection.makefile() as replies:
                    answer = json.load(replies)
        except (OSError, ValueError) as error:
            raise LabError(f"No lab answers in {self.directory}: {error}") from error
        if "error" in answer:
            raise LabError(answer["error"])


def up(
    directory: Path,
    *,
    mode: str = "NvFractions",
    pins: str = "2026-11",
    nodes: Sequence[NodeShape] = DEFAULT_NODES,
    helm: int = 4,
    progress: Progress = silent,
    attached: bool = False,
    libvgpu: Path | None = None,
    reword: bool = False,
    audit_reads: bool = False,
    variables: Mapping[str, object] | None = None,
) -> Lab:
    """Start a lab, and return when its empty cluster is ready.

    ``mode``, ``pins`` and ``variables`` only go into the inventory: the lab acts on what is installed. An attached lab
    stops when the calling process ends, however that ends; any other runs until ``down``. ``libvgpu`` is a
    real build of HAMi-core, which the isolator then installs in place of the stand-in. With ``reword``, the
    stand-ins write every free-text message in ROT13, so that nothing can depend on its words. With
    ``audit_reads``, the audit log also has the reads of the kubeconfig's user.
    """
    _check(nodes)
    library = str(preload.checked(libvgpu)) if libvgpu else None
    lab = Lab(directory.resolve())
    shapes = [asdict(shape) for shape in nodes]
    cluster = {"mode": mode, "pins": pins, "helm": helm, "nodes": shapes, "libvgpu": library}
    settings = json.dumps(
        cluster | {"reword": reword, "audit_reads": audit_reads, "variables": dict(variables or {})}
    )
    supervisor = _spawn(lab)
    assert supervisor.stdin is not None
    try:
        supervisor.stdin.write(settings.encode() + b"\n")
        _await_ready(lab, supervisor, progress)
        if not attached:
            supervisor.stdin.write(b"detach\n")
    except BaseException:
        down(lab.directory)
        raise
    return lab


def down(directory: Path) -> bool:
    """Stop the lab in a directory and discard its cluster. Return whether it was running."""
    lab = Lab(directory.resolve())
    if not lab.marker.is_file() and lab.directory not in _supervisors:
        raise LabError(f"{lab.directory} is not a lab's directory.")
    was_running = lab.is_running()
    if was_running and not (_stop(lab, signal.SIGTERM) or _stop(lab, signal.SIGKILL)):
        raise LabError(f"The lab in {lab.directory} did not stop. See {lab.supervisor_log}.")
    _reap(lab)
    lab.discard_cluster()
    return was_running


def find(directory: Path) -> Lab:
    """Return the lab that is running in a directory, whoever started it."""
    lab = Lab(directory.resolve())
    if not lab.is_running():
        raise LabError(f"No lab is running in {lab.directory}.")
    return lab


@contextmanager
def running(directory: Path, **options: Any) -> Iterator[Lab]:
    """Run an attached lab for the length of a block. It takes the options of ``up``."""
    lab = up(directory, **{"attached": True, **options})
    try:
        yield lab
    finally:
        down(lab.directory)


def _check(nodes: Sequence[NodeShape]) -> None:
    if sys.platform != "linux":
        raise LabError("The lab runs on Linux only.")
    names = [shape.name for shape in nodes]
    if not names:
        raise LabError("A lab needs at least one node.")
    if repeated := [name for name in names if names.count(name) > 1]:
        raise LabError(f"Two nodes are named {repeated[0]}.")


def _spawn(lab: Lab) -> subprocess.Popen[bytes]:
    with lab.claim() as marker:
        _reap(lab)
        lab.discard_cluster()
        lab.audit_log.unlink(missing_ok=True)
        lab.logs.mkdir(mode=0o700, exist_ok=True)
        with lab.supervisor_log.open("wb") as log:
            supervisor = _supervisors[lab.directory] = subprocess.Popen(
                [sys.executable, "-P", "-m", SUPERVISOR, lab.directory],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                pass_fds=[marker.fileno()],
                start_new_session=True,
            )
        marker.write(str(supervisor.pid))
    return supervisor


def _await_ready(lab: Lab, supervisor: subprocess.Popen[bytes], progress: Progress) -> None:
    assert supervisor.stdout is not None
    for message in map(json.loads, supervisor.stdout):
        if "error" in message:
            raise LabError(message["error"])
        if "ready" in message:
            return
        progress(message["progress"])
    raise LabError(
        f"The lab stopped while starting. From {lab.supervisor_log}:\n{last_lines(lab.supervisor_log)}"
    )


def _stop(lab: Lab, how: signal.Signals) -> bool:
    """Signal the supervisor, but only a process whose command line shows that it is one."""
    pid = lab.marker.read_text()
    with suppress(OSError):
        if pid.isdecimal() and SUPERVISOR.encode() in Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0"):
            os.kill(int(pid), how)
    deadline = time.monotonic() + STOP_SECONDS
    while lab.is_running() and time.monotonic() < deadline:
        time.sleep(0.05)
    return not lab.is_running()


def _reap(lab: Lab) -> None:
    if supervisor := _supervisors.pop(lab.directory, None):
        with supervisor:
            supervisor.terminate()
