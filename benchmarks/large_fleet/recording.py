"""Records what the suite and `aliquot usage` say of a lab with one idle and one busy GPU node."""

import json
from dataclasses import dataclass
from pathlib import Path

from aliquot.util.trees import Tree
from aliquot_lab.lifecycle import Lab, NodeShape, running
from benchmarks.labs import ansible_settings, playbook
from benchmarks.measuring import BIN, measure

IDLE_NODE, BUSY_NODE, CARDS = "gpu-idle", "gpu-busy", 8


@dataclass(frozen=True)
class LabRecording:
    healthy: Tree
    """The report.json of a conformant run."""
    broken: Tree
    """That of the next run, in which no node caps."""
    usage: Tree
    """The output of `aliquot usage --json`."""


def record(folder: Path) -> LabRecording:
    shapes = [NodeShape("cpu-1"), NodeShape(IDLE_NODE, gpus=2), NodeShape(BUSY_NODE, gpus=CARDS)]
    with running(folder / "lab", mode="NvFractions", nodes=shapes) as lab:
        measure(playbook("site", lab.inventory), env=ansible_settings(folder))
        lab.inject("cards-booked", BUSY_NODE)
        healthy = _report(lab, exit_code=0)
        usage = json.loads(measure([BIN / "aliquot", "usage", "-i", lab.inventory, "--json"]).output)
        lab.inject("memory-hook-skipped")
        return LabRecording(healthy, _report(lab, exit_code=1), usage)


def _report(lab: Lab, exit_code: int) -> Tree:
    reports = lab.directory / "reports"
    options = [f"--inventory={lab.inventory}", f"--report-dir={reports}", "--no-usage"]
    measure([BIN / "aliquot", "conform", *options], exits=(exit_code,))
    report: Tree = json.loads((reports / "lab" / "report.json").read_text())
    return report
