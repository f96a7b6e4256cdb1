"""The smoke profile on 5 and on 50 nodes that have no idle card, so that every node is proved beside a tenant.

The nodes are a lab's, on which pods run. Requests are counted in the API server's audit log.
"""

import json
import os
import statistics
from collections.abc import Iterator
from pathlib import Path

from aliquot.resources import CONFORMANCE
from aliquot_lab.control_plane import USER
from aliquot_lab.lifecycle import Lab, NodeShape, running
from benchmarks.labs import ansible_settings, playbook
from benchmarks.measuring import BIN, BenchmarkError, Row, Sample, measure, median

SMALL, LARGE = 5, 50
MODES = ("NvFractions", "HamiCore")


def run(folder: Path, repeats: int) -> Iterator[Row]:
    for mode in MODES:
        (small, few), (large, many) = (_measured(folder, mode, nodes, repeats) for nodes in (SMALL, LARGE))
        time_growth, request_growth, most = large.seconds / small.seconds, many / few, LARGE // SMALL
        yield Row(
            f"The smoke profile under {mode}, {LARGE} busy nodes against {SMALL}",
            f"{large.seconds:.1f} s against {small.seconds:.1f} s: {time_growth:.1f}x; "
            f"{many:,} requests against {few:,}: {request_growth:.1f}x",
            f"{most}x for each",
            max(time_growth, request_growth) <= most,
        )


def _measured(folder: Path, mode: str, nodes: int, repeats: int) -> tuple[Sample, int]:
    shapes = [NodeShape("cpu-1"), *(NodeShape(f"gpu-{number:02}", gpus=1) for number in range(nodes))]
    with running(folder / f"{mode}-{nodes}", mode=mode, nodes=shapes, audit_reads=True) as lab:
        measure(playbook("site", lab.inventory), env=ansible_settings(folder))
        lab.inject("cards-booked")
        runs = [_smoke_run(lab, nodes) for _ in range(repeats)]
    return median(sample for sample, _ in runs), statistics.median_high(requests for _, requests in runs)


def _smoke_run(lab: Lab, nodes: int) -> tuple[Sample, int]:
    """Return the run's time and its number of requests. It must prove every node anew, and cover every tenant."""
    folder = lab.directory / "report"
    options = [f"--ansible-inventory={lab.inventory}", "--cluster=lab", f"--report-dir={folder}"]
    with lab.audit_log.open() as log:
        log.seek(0, os.SEEK_END)
        sample = measure([BIN / "pytest", CONFORMANCE, *options, "--profile=smoke"])
        requests = sum(json.loads(line)["user"]["username"] == USER for line in log if line.endswith("\n"))
    report = json.loads((folder / "report.json").read_text())
    (proof,) = (check for check in report["checks"] if check["id"] == "memory.past-share")
    proved = sum(
        result["outcome"] == "passed" and bool(result["evidence"].get("beside_tenants"))
        for result in proof["nodes"].values()
    )
    covered = report["coverage"]["covered"]
    if not proved == covered == nodes:
        raise BenchmarkError(
            f"On {nodes} busy nodes the smoke run proved {proved} beside tenants, and covered {covered} "
            f"fractions:\n{sample.output[-3000:]}"
        )
    return sample, requests
