"""How long new nodes stay closed under `aliquot nodes admit --watch`: one alone, and 20 that join at once.

A lab's nodes all exist from its start. So each has a second taint, which keeps the stack off it until it "joins".
"""

import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from aliquot.cluster import listing, nodes, pods
from aliquot.cluster.node_admission import has_taint, taint
from aliquot.cluster.proofs.store import read_proofs
from aliquot.kube import Cluster, kinds
from aliquot.model.spec import ADMISSION_TAINT
from aliquot.upstream.node_labels import FRACTIONING_READY
from aliquot.util import objects
from aliquot_lab.lifecycle import NodeShape, running
from benchmarks.labs import ansible_settings, playbook
from benchmarks.measuring import BIN, BenchmarkError, Row, measure

MANY = 20
MOST_SECONDS_FOR_ONE, MOST_SECONDS_FOR_MANY = 10, 90
GIVE_UP_SECONDS = 600
DAEMONS = ("driver", "toolkit", "device-plugin", "operator-validator", "fractiond", "mpsd")
VARIABLES = {
    "aliquot_node_admission": True,
    "aliquot_pools": [
        {"name": "shared", "kind": "fractional", "selector": {"pool": "shared"}, "autoscaled": True}
    ],
}


def run(folder: Path, repeats: int) -> Iterator[Row]:
    runs = [_measured(folder / f"lab-{number}") for number in range(repeats)]
    one, many = (statistics.median(each) for each in zip(*runs, strict=True))
    yield Row(
        "Admission of a new node, from its stack being ready to its taint being gone",
        f"{one:.1f} s",
        f"{MOST_SECONDS_FOR_ONE} s",
        one < MOST_SECONDS_FOR_ONE,
    )
    yield Row(
        f"Admission of {MANY} new nodes, from their joining to the last taint being gone",
        f"{many:.1f} s",
        f"{MOST_SECONDS_FOR_MANY} s",
        many < MOST_SECONDS_FOR_MANY,
    )


def _measured(folder: Path) -> tuple[float, float]:
    first, *others = names = [f"gpu-{number:02}" for number in range(MANY + 1)]
    taints = [f"{ADMISSION_TAINT}:NoSchedule", "yet-to-join:NoSchedule"]
    shapes = [NodeShape("cpu-1"), *(NodeShape(each, gpus=1, taints=taints) for each in names)]
    with running(folder, nodes=shapes, variables=VARIABLES) as lab, Cluster("lab", lab.kubeconfig) as cluster:
        measure(playbook("site", lab.inventory), env=ansible_settings(folder))
        command: list[str | Path] = [
            BIN / "aliquot",
            "nodes",
            "admit",
            "--watch",
            "-i",
            lab.inventory,
            "--cluster=lab",
        ]
        log = folder / "admit.log"
        with log.open("w") as output, subprocess.Popen(command, stderr=output) as watch:
            try:
                _await_start(watch, log)
                times = _time_from_ready(cluster, first, log), _time_from_joining(cluster, others, log)
            finally:
                watch.terminate()
        if (proved := len(read_proofs(cluster).proved)) != len(names):
            raise BenchmarkError(f"{len(names)} nodes were opened, and {proved} have a proof:\n{_tail(log)}")
    return times


def _await_start(watch: subprocess.Popen[bytes], log: Path) -> None:
    while "watching" not in log.read_text():
        if watch.poll() is not None:
            raise BenchmarkError(f"aliquot nodes admit exited with {watch.returncode}:\n{_tail(log)}")
        time.sleep(0.1)


def _time_from_ready(cluster: Cluster, name: str, log: Path) -> float:
    """Return the seconds from the last look at which the node's stack was not ready, to its taint being gone."""
    joined = last_unready = _join(cluster, [name])
    was_ready = False
    while _is_any_closed(cluster, joined, log, fields=f"metadata.name={name}"):
        asked = time.monotonic()
        if not (was_ready := _is_stack_ready(cluster, name)):
            last_unready = asked
        time.sleep(0.1)
    if not was_ready:
        raise BenchmarkError(f"{name} was opened before its stack was seen to be ready:\n{_tail(log)}")
    return time.monotonic() - last_unready


def _time_from_joining(cluster: Cluster, names: list[str], log: Path) -> float:
    joined = _join(cluster, names)
    while _is_any_closed(cluster, joined, log):
        time.sleep(0.5)
    return time.monotonic() - joined


def _join(cluster: Cluster, names: list[str]) -> float:
    began = time.monotonic()
    changes = {"metadata": {"labels": {"pool": "shared"}}, "spec": {"taints": [taint(ADMISSION_TAINT)]}}
    for name in names:
        cluster.patch(kinds.NODE, name, changes)
    return began


def _is_any_closed(cluster: Cluster, joined: float, log: Path, fields: str | None = None) -> bool:
    if time.monotonic() - joined > GIVE_UP_SECONDS:
        raise BenchmarkError(f"A node is still closed after {GIVE_UP_SECONDS} s:\n{_tail(log)}")
    return any(has_taint(node, ADMISSION_TAINT) for node in cluster.list(kinds.NODE, fields=fields))


def _is_stack_ready(cluster: Cluster, name: str) -> bool:
    node, on_node = cluster.get(kinds.NODE, name), listing.read_pods(cluster, fields=f"spec.nodeName={name}")
    ready = [objects.name(pod) for pod in on_node if not pods.trouble(pod)]
    is_offered = node and nodes.allocatable_gpus(node) and objects.holds(node, FRACTIONING_READY)
    return bool(is_offered) and all(any(daemon in each for each in ready) for daemon in DAEMONS)


def _tail(log: Path) -> str:
    return log.read_text()[-3000:]
