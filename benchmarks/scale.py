"""The commands that only read, on 100, 1,000 and 5,000 GPU nodes with ten pods each.

The environment variable NODES chooses other sizes, as in `NODES=100,1000`. One cluster grows through the sizes, and
each size is compared with the one before. The first size has a row only if it is the only one.

The cluster needs about 10 GB of memory at 5,000 nodes, and curl with HTTP/2 to fill it. Each full node has a proof in
the record. The two checks of measured use are skipped, since no exporter runs on the copied nodes.

The package big_cluster says how such a cluster is made. Requests are counted in the API server's audit log, and the
server's CPU time is that of the API server and etcd while the command ran.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.big_cluster import commands
from benchmarks.big_cluster.cluster import MOST_NODES, BigCluster, big_cluster
from benchmarks.big_cluster.commands import Command, Requests
from benchmarks.measuring import BenchmarkError, Row, Sample, median

SMALL, LARGE, LARGEST = 100, 1000, 5000
MOST_SECONDS, MOST_MB, WHY_SECONDS = 10, 300, 3
"""The targets up to LARGE."""
LARGEST_SECONDS, LARGEST_MB = 30, 600
MOST_GROWTH = 1.2
"""How much faster than the cluster a command's time may grow."""
FEWEST_NODES = 20
"""With fewer, the answers name every node and pod, and do not count them."""

_MAKERS = (
    commands.preflight,
    commands.driver_preflight,
    commands.read_only_checks,
    commands.nodes,
    commands.why,
    commands.site,
)


@dataclass(frozen=True)
class _Result:
    nodes: int
    sample: Sample
    requests: Requests
    server_seconds: float


def run(folder: Path, repeats: int) -> Iterator[Row]:
    sizes = chosen_sizes(os.environ.get("NODES"))
    earlier: dict[str, _Result] = {}
    with big_cluster(folder) as cluster:
        for size in sizes:
            cluster.grow(size)
            cluster.record_proofs()
            for make in _MAKERS:
                command = make(cluster)
                result, before = _measured(command, cluster, repeats), earlier.get(command.title)
                earlier[command.title] = result
                if before or len(sizes) == 1:
                    yield _row(command.title, result, before, _limits(make, size))


def chosen_sizes(written: str | None) -> list[int]:
    """Return the numbers of nodes that the variable NODES lists, in rising order."""
    words = written.replace(",", " ").split() if written else list(map(str, (SMALL, LARGE, LARGEST)))
    if not words or not all(each.isdecimal() and FEWEST_NODES <= int(each) <= MOST_NODES for each in words):
        raise BenchmarkError(
            f"NODES is {written!r}. It must list numbers from {FEWEST_NODES} to {MOST_NODES}, as in NODES=100,1000."
        )
    return sorted(set(map(int, words)))


def _limits(make: object, nodes: int) -> tuple[int, int] | None:
    """Return the seconds and the MB that a command may take on so many nodes, or None if it has no such target."""
    if make is commands.site or nodes > LARGEST:
        return None
    if nodes > LARGE:
        return LARGEST_SECONDS, LARGEST_MB
    return WHY_SECONDS if make is commands.why else MOST_SECONDS, MOST_MB


def _row(title: str, result: _Result, before: _Result | None, limits: tuple[int, int] | None) -> Row:
    sample, requests = result.sample, result.requests
    measured = (
        f"{sample.seconds:.1f} s ({sample.cpu_seconds:.1f} s of CPU, and {result.server_seconds:.1f} s of the "
        f"server's), {sample.peak_mb:.0f} MB, {requests.total} requests"
    )
    targets: dict[str, bool] = {}
    if limits:
        seconds, mb = limits
        targets[f"{seconds} s, {mb} MB"] = sample.seconds <= seconds and sample.peak_mb <= mb
    if before:
        growth, most = sample.seconds / before.sample.seconds, MOST_GROWTH * result.nodes / before.nodes
        measured += (
            f"; {growth:.1f}x the {before.sample.seconds:.1f} s of {before.nodes:,} nodes, against whose "
            f"{before.requests.total} requests it has {requests.later_pages - before.requests.later_pages} more pages"
            f" and {requests.dry_runs - before.requests.dry_runs} more dry runs"
        )
        targets[f"{most:.3g}x"] = growth <= most
        targets["more requests only for pages"] = requests.grew_only_by_pages(before.requests)
    met = all(targets.values()) if targets else None
    return Row(f"{title}, on {result.nodes:,} GPU nodes", measured, "; ".join(targets), met)


def _measured(command: Command, cluster: BigCluster, repeats: int) -> _Result:
    began = cluster.server_cpu_seconds()
    runs = [command.run(cluster) for _ in range(repeats)]
    server_seconds = (cluster.server_cpu_seconds() - began) / repeats
    return _Result(cluster.gpu_nodes, median(sample for sample, _ in runs), runs[-1][1], server_seconds)
