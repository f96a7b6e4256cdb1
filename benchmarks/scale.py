"""The commands that only read, on 1,000 GPU nodes with 10,000 pods and on a tenth of that.

The package big_cluster says how such a cluster is made. Requests are counted in the API server's audit log.
"""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.big_cluster import commands
from benchmarks.big_cluster.cluster import BigCluster, big_cluster
from benchmarks.big_cluster.commands import Command, Requests
from benchmarks.measuring import Row, Sample, median

SMALL, LARGE = 100, 1000
MOST_SECONDS, MOST_MB, MOST_GROWTH = 10, 300, 12

_WITH_TARGETS = (commands.preflight, commands.driver_preflight, commands.read_only_checks, commands.why)


def run(folder: Path, repeats: int) -> Iterator[Row]:
    makers = (*_WITH_TARGETS, commands.site)
    with big_cluster(folder) as cluster:
        cluster.grow(SMALL)
        small = [_measured(make(cluster), cluster, repeats) for make in makers]
        cluster.grow(LARGE)
        for make, (tenth, few) in zip(makers, small, strict=True):
            command = make(cluster)
            whole, many = _measured(command, cluster, repeats)
            growth = whole.seconds / tenth.seconds
            measured = (
                f"{whole.seconds:.1f} s ({whole.cpu_seconds:.1f} s of CPU), {whole.peak_mb:.0f} MB; "
                f"{growth:.1f}x the {tenth.seconds:.1f} s of a tenth; {many.total} requests against {few.total}, "
                f"with {many.later_pages - few.later_pages} more pages"
            )
            target = f"{MOST_GROWTH}x; more requests only for pages"
            met = growth <= MOST_GROWTH and many.grew_only_by_pages(few)
            if make in _WITH_TARGETS:
                target = f"{MOST_SECONDS} s, {MOST_MB} MB; {target}"
                met = met and whole.seconds <= MOST_SECONDS and whole.peak_mb <= MOST_MB
            yield Row(f"{command.title}, on {LARGE:,} GPU nodes", measured, target, met)


def _measured(command: Command, cluster: BigCluster, repeats: int) -> tuple[Sample, Requests]:
    runs = [command.run(cluster) for _ in range(repeats)]
    return median(sample for sample, _ in runs), runs[-1][1]
