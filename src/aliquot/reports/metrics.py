"""Renders `metrics.prom`, for a Pushgateway or for the node exporter's textfile collector."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime

from aliquot.reports.text import printable
from aliquot.suite.outcomes import Outcome
from aliquot.suite.runner.report import ConformanceVerdict
from aliquot.util.quantity import MIB
from aliquot.util.trees import Tree

PREFIX = "aliquot_conformance_"
GAUGES = {
    "info": "What was tested. Always 1.",
    "verdict": "1 for the verdict of the last run, and 0 for the others.",
    "checks": "The checks of the last run, by outcome.",
    "check_failing": "1 for each check that failed when it was last tried.",
    "incomplete_nights": "On how many UTC days running the runs have been incomplete.",
    "enforcement_proved": "1 if a memory limit held wherever it was tried.",
    "gpu_nodes": "The GPU nodes of the cluster.",
    "gpu_nodes_tested": "The GPU nodes on which a probe ran.",
    "limit_bytes": "The limit of the half that memory.past-share tried on a node.",
    "reached_bytes": "What that half could allocate.",
    "last_run_timestamp_seconds": "When the last run ended.",
    "duration_seconds": "How long the last run took.",
}

Sample = tuple[str, dict[str, str], float]


def render(clusters: Sequence[Tree]) -> str:
    lines: dict[str, list[str]] = {name: [] for name in GAUGES}
    for cluster in clusters:
        for name, labels, value in _samples(cluster):
            pairs = (
                f'{key}="{_escape(text)}"' for key, text in ({"cluster": cluster["cluster"]} | labels).items()
            )
            lines[name].append(f"{PREFIX}{name}{{{','.join(pairs)}}} {int(value)}\n")
    return "".join(
        f"# HELP {PREFIX}{name} {GAUGES[name]}\n# TYPE {PREFIX}{name} gauge\n{''.join(samples)}"
        for name, samples in lines.items()
        if samples
    )


def _escape(text: str) -> str:
    return printable(text).replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")


def _samples(cluster: Tree) -> Iterator[Sample]:
    report = cluster["report"]
    scope, tally = report["scope"], Counter(check["outcome"] for check in report["checks"])
    started, finished = (datetime.fromisoformat(report[key]).timestamp() for key in ("started", "finished"))
    facts = {key: report[key] or "" for key in ("mode", "pins", "hardware")}
    yield "info", facts | {"profile": scope["profile"], "selection": scope["selection"] or ""}, 1
    for verdict in ConformanceVerdict:
        yield "verdict", {"verdict": verdict}, report["verdict"] == verdict
    for outcome in Outcome:
        yield "checks", {"outcome": outcome}, tally[outcome]
    for check in cluster["failing_since"]:
        yield "check_failing", {"check": check}, 1
    yield "incomplete_nights", {}, cluster["incomplete_nights"]
    yield "enforcement_proved", {}, scope["enforcement_proved"]
    yield "gpu_nodes", {}, scope["nodes_total"]
    yield "gpu_nodes_tested", {}, scope["nodes_tested"]
    for check in (each for each in report["checks"] if each["id"] == "memory.past-share"):
        for node, found in check["nodes"].items():
            if "reached_mib" in found["evidence"]:
                yield "limit_bytes", {"node": node}, found["evidence"]["limit_mib"] * MIB
                yield "reached_bytes", {"node": node}, found["evidence"]["reached_mib"] * MIB
    yield "last_run_timestamp_seconds", {}, finished
    yield "duration_seconds", {}, finished - started
