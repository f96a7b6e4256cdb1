"""Brings a rig up and down, and runs commands where they can reach it."""

import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml

from aliquot_lab import binaries
from aliquot_lab.processes import last_lines
from tests.rig import host, inventory, isolator, keeper, node, standins
from tests.rig.errors import RigError
from tests.rig.isolation import EMPTIED
from tests.rig.settings import Files, Settings
from tests.rig.upstream import Upstream

ROOT = Path(__file__).parents[2]


class Rig(Files):
    """A running rig. Its API server and registry listen only in its own network namespace."""

    def command(self, *command: str | Path) -> list[str]:
        """Wrap `command` so that it runs in that namespace, with the rig's kubeconfig, helm and kubectl."""
        pid = keeper.running(self)
        if pid is None or not self.ready.exists():
            raise RigError(f"no rig is running in {self.directory}")
        (namespace_holder,) = keeper.children(pid)
        path = os.pathsep.join([str(self.bin), str(Path(sys.executable).parent), os.environ["PATH"]])
        variables = [f"KUBECONFIG={self.kubeconfig}", f"PATH={path}", "NO_PROXY=*", "no_proxy=*"]
        return ["nsenter", f"--target={namespace_holder}", "--net", "env", *variables, *map(str, command)]


def up(directory: Path, settings: Settings) -> Rig:
    """Start a rig with an empty cluster, which runs until `down`."""
    rig = _prepare(directory, settings)
    _await_ready(rig, _start_keeper(rig, stdin=subprocess.DEVNULL))
    return rig


@contextmanager
def running(directory: Path, settings: Settings) -> Iterator[Rig]:
    """A rig that ends with the block, or with this process if that is killed first."""
    rig = _prepare(directory, settings)
    with _start_keeper(rig, stdin=subprocess.PIPE) as process:
        try:
            _await_ready(rig, process)
            yield rig
        finally:
            process.terminate()
            process.wait()


def down(directory: Path) -> None:
    """End the rig, if one runs, and wait until it is gone. Its logs stay."""
    files = Files(directory.resolve())
    if pid := keeper.running(files):
        os.kill(pid, signal.SIGTERM)
        while keeper.running(files):
            time.sleep(0.1)


def _prepare(directory: Path, settings: Settings) -> Rig:
    """Do all that can fail on bad input, or that needs the network, before any namespace exists."""
    host.check()
    if settings.gpus < 1:
        raise RigError(f"a rig needs at least one GPU, not {settings.gpus}")
    upstream = Upstream.read(Path(settings.upstream))
    pin_sets = _pin_sets()
    for name in filter(None, (settings.pins, settings.upgrade_to)):
        if name not in pin_sets:
            raise RigError(f"there is no pin set {name}; choose from {', '.join(pin_sets)}")
        pins = pin_sets[name]
        upstream.require(gpu_operator=pins["gpu_operator"], kai_scheduler=pins["kai_scheduler"])
    isolator_version = pin_sets[settings.pins].get("hami_isolator")
    if settings.mode == "HamiCore" and not isolator_version:
        raise RigError(f"the pin set {settings.pins} has no HAMi isolator, which HamiCore needs")
    rig = _claim(directory.resolve(), needed=[upstream.folder, ROOT])

    tools = binaries.locate(settings.helm_major)
    node.programs()
    for name, program in (("helm", tools.helm), ("kubectl", tools.kubectl)):
        (rig.bin / name).symlink_to(program)
    operator_charts = [chart for chart in upstream.charts if chart.name == "gpu-operator"]
    standins.build(rig.operands, operator_charts, [pin_set["driver"] for pin_set in pin_sets.values()])
    rig.isolator.mkdir()
    if settings.mode == "HamiCore" and all(chart.name != isolator.CHART for chart in upstream.charts):
        isolator.build(rig.isolator, upstream, str(isolator_version))
    settings.save(rig.settings)
    inventory.write(rig, settings)
    return rig


def _pin_sets() -> dict[str, dict[str, str]]:
    return {file.stem: yaml.safe_load(file.read_text()) for file in sorted(ROOT.glob("pins/*.yml"))}


def _claim(directory: Path, needed: list[Path]) -> Rig:
    """Take an empty directory, or one that an earlier rig left."""
    rig = Rig(directory)
    for path in (directory, *needed):
        if hidden := next((folder for folder in EMPTIED if path.resolve().is_relative_to(folder)), None):
            raise RigError(f"{path} is under {hidden}, which the rig's node cannot see; use another place")
    if keeper.running(rig):
        raise RigError(f"a rig is already running in {directory}; bring it down first")
    if directory.exists() and not rig.log.exists() and (directory.is_file() or any(directory.iterdir())):
        raise RigError(f"{directory} is neither empty nor an earlier rig's directory")
    for folder in (rig.bin, rig.logs, rig.state):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(mode=0o700, parents=True)
    rig.audit_log.unlink(missing_ok=True)
    rig.log.touch()
    return rig


def _start_keeper(rig: Rig, stdin: int) -> subprocess.Popen[bytes]:
    with rig.log.open("wb") as log:
        command = [sys.executable, "-m", "tests.rig.keeper", str(rig.directory)]
        return subprocess.Popen(
            command, cwd=ROOT, stdin=stdin, stdout=log, stderr=log, start_new_session=True
        )


def _await_ready(rig: Rig, process: subprocess.Popen[bytes]) -> None:
    try:
        while not rig.ready.exists():
            if process.poll() is not None:
                raise RigError(f"the rig did not start. From {rig.log}:\n{last_lines(rig.log)}")
            time.sleep(0.2)
    except BaseException:
        process.terminate()
        process.wait()
        raise
