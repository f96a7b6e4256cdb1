"""survey.yml over 5 inventory hosts and over 50. Every host leads to one lab, which has the stack installed."""

import os
import re
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import yaml

from aliquot_lab.lifecycle import Lab
from benchmarks.labs import ansible_settings, empty_lab, playbook
from benchmarks.measuring import BenchmarkError, Row, Sample, measure, median

FEW, MANY, FORKS = 5, 50, 5
MOST_TIME, MOST_MEMORY = 10, 1.5


def run(folder: Path, repeats: int) -> Iterator[Row]:
    settings = ansible_settings(folder)
    seconds, megabytes = {}, {}
    with empty_lab(folder / "lab") as lab:
        measure(playbook("site", lab.inventory), env=settings)
        for hosts in (FEW, MANY):
            command = [*playbook("survey", _inventory(lab, hosts)), f"--forks={FORKS}"]
            sample = median(_survey(command, settings, hosts) for _ in range(repeats))
            seconds[hosts], megabytes[hosts] = sample.seconds, _peak_of_all_processes(command, settings)
    slower, larger = seconds[MANY] / seconds[FEW], megabytes[MANY] / megabytes[FEW]
    yield Row(
        f"`survey.yml`, {MANY} hosts against {FEW}",
        f"{seconds[MANY]:.1f} s against {seconds[FEW]:.1f} s: {slower:.1f}x",
        f"{MOST_TIME}x",
        slower <= MOST_TIME,
    )
    yield Row(
        f"The same: memory of all its processes, with {FORKS} forks",
        f"{megabytes[MANY]:.0f} MB against {megabytes[FEW]:.0f} MB: {larger:.2f}x",
        f"bounded by the forks: {MOST_MEMORY}x",
        larger <= MOST_MEMORY,
    )


def _survey(command: Sequence[str | Path], settings: Mapping[str, str], hosts: int) -> Sample:
    sample = measure(command, env=settings)
    if len(set(re.findall(r"(cluster-\d+) .*NvFractions", sample.output))) != hosts:
        raise BenchmarkError(f"the survey does not show {hosts} clusters:\n{sample.output[-3000:]}")
    return sample


def _inventory(lab: Lab, hosts: int) -> Path:
    group = {
        "vars": {"aliquot_context": "lab", "aliquot_kubeconfig": str(lab.kubeconfig)},
        "hosts": {f"cluster-{number:02}": None for number in range(hosts)},
    }
    path = lab.directory / f"{hosts}-hosts.yml"
    path.write_text(yaml.safe_dump({"gpu_clusters": group}))
    return path


def _peak_of_all_processes(command: Sequence[str | Path], settings: Mapping[str, str]) -> float:
    """In MB, with pages that forks share counted once. Sampling takes CPU, so this run is not timed."""
    peak, silence = 0, subprocess.DEVNULL
    with subprocess.Popen(
        command, stdin=silence, stdout=silence, stderr=silence, env={**os.environ, **settings}
    ) as process:
        while process.poll() is None:
            peak = max(peak, _proportional_kib(str(process.pid)))
            time.sleep(0.01)
    if process.returncode != 0:
        raise BenchmarkError(f"survey.yml exited with {process.returncode}")
    return peak * 1024 / 1e6


def _proportional_kib(parent: str) -> int:
    """Of a process and its children."""
    total = 0
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):  # it has ended
            if parent in (process.name, (process / "stat").read_text().rpartition(")")[2].split()[1]):
                total += int((process / "smaps_rollup").read_text().partition("\nPss:")[2].split()[0])
    return total
