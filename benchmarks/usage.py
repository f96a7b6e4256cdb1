"""`aliquot usage` on 1,000 GPU nodes with 10,000 pods, from a real Prometheus that has a week of their figures."""

import json
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from aliquot.util.trees import dig
from benchmarks.big_cluster.cluster import TEAMS, big_cluster
from benchmarks.big_cluster.samples import SERIAL
from benchmarks.measuring import BIN, BenchmarkError, Row, Sample, measure, median
from benchmarks.prometheus import StoredSeries, program, running_prometheus
from benchmarks.scale import LARGE, MOST_MB, MOST_SECONDS

WEEK_SECONDS, STEP_SECONDS = 7 * 86400, 600
HALF_MIB, WHOLE_MIB = 6000, 30000
"""The peak of each half and of each whole card."""
FUTURE_SECONDS = 1800
"""The series go on this far, in steps that count as current, since the commands run some minutes later."""


def run(folder: Path, repeats: int) -> Iterator[Row]:
    if not (program("prometheus") and program("promtool")):
        yield Row("`usage --prometheus`", "left out: prometheus and promtool are not on PATH", "", None)
        return
    full = LARGE - 1
    with big_cluster(folder) as cluster:
        cluster.grow(LARGE)
        with running_prometheus(folder / "prometheus", _series(full, time.time())) as url:
            page = folder / "usage.html"
            words: list[str | Path] = [BIN / "aliquot", "usage", "-i", cluster.inventory(), "--json"]
            words += [f"--prometheus={url}", f"--html={page}"]
            sample = median(_usage(words, full) for _ in range(repeats))
    yield Row(
        f"`usage --prometheus`, as JSON and a page, on {LARGE:,} GPU nodes",
        f"{sample.seconds:.1f} s ({sample.cpu_seconds:.1f} s of CPU), {sample.peak_mb:.0f} MB",
        f"{MOST_SECONDS} s, {MOST_MB} MB",
        sample.seconds <= MOST_SECONDS and sample.peak_mb <= MOST_MB,
    )


def _usage(command: Sequence[str | Path], full_nodes: int) -> Sample:
    # The lab's own node is idle and has no series, so the exit code says that a figure is missing.
    sample = measure(command, exits=(10,))
    (found,) = json.loads(sample.output)["clusters"]
    answer = dig(found, "totals.pods"), dig(found, "totals.used_mib"), len(dig(found, "workloads", []))
    if answer != (3 * full_nodes, full_nodes * (2 * HALF_MIB + WHOLE_MIB), 2 * full_nodes):
        raise BenchmarkError(f"usage gave a wrong answer: {found.get('totals')}, {found.get('notes')}")
    return sample


def _series(nodes: int, now: float) -> Iterator[StoredSeries]:
    """Yield the series of each full node, as a scrape without honor_labels stores them."""
    times = [*range(-WEEK_SECONDS, 0, STEP_SECONDS), *range(0, FUTURE_SECONDS, 120)]

    def up_to(peak: int) -> list[tuple[float, float]]:
        return [(now + at, peak - 100 * (index % 7)) for index, at in enumerate(times)]

    for number in range(nodes):
        serial, team = f"{SERIAL[:4]}{number:04}", TEAMS[number % len(TEAMS)]
        shared, whole = (f"GPU-{serial}-0000-4000-8000-00000000000{index}" for index in (0, 1))
        target = {"instance": serial, "namespace": "gpu-operator", "pod": f"exporter-{serial}"}
        for half in (1, 2):
            labels = {
                "exported_namespace": team,
                "exported_pod": f"serve-{serial}-{half}",
                "gpu_uuid": shared,
            }
            yield StoredSeries(
                "gpu_fractioning_gpu_memory_used_bytes", target | labels, up_to(HALF_MIB << 20)
            )
        for uuid, namespace, pod, mib in (
            (shared, "kai-resource-reservation", f"gpu-reservation-{serial}", 2 * HALF_MIB),
            (whole, team, f"train-{serial}", WHOLE_MIB),
        ):
            labels = {
                "UUID": uuid,
                "Hostname": f"gpu-{serial}",
                "exported_namespace": namespace,
                "exported_pod": pod,
            }
            yield StoredSeries("DCGM_FI_DEV_FB_USED", target | labels, up_to(mib))
