"""Renders `metrics.prom`, for a Pushgateway or for the node exporter's textfile collector."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime

from aliquot.model.severity import Severity
from aliquot.reports import coverage
from aliquot.reports.text import printable
from aliquot.suite.outcomes import Outcome
from aliquot.suite.runner.report import ConformanceVerdict
from aliquot.suite.skips import skip_reason
from aliquot.util.quantity import MIB
from aliquot.util.trees import Tree

PREFIX = "aliquot_conformance_"
GAUGES = {
    "info": "What was tested. Always 1.",
    "verdict": "1 for the verdict of the last run, and 0 for the others.",
    "checks": "The checks of the last run, by outcome.",
    "check_failing": "1 for each check that failed when it was last tried, unless it is now skipped.",
    "check_severity": "The severity of each check in check_failing. Always 1.",
    "checks_skipped": "The checks that the user skipped in the last run.",
    "fractions": "The running fractions.",
    "fractions_covered": "The running fractions that a proof of their node covers.",
    "coverage_ratio": "The share of the running fractions that are covered. It is 1 if none runs.",
    "required_coverage_ratio": "The share that aliquot_required_coverage asks for.",
    "uncapped_pods": "The pods that were found with no cap, or over their limit.",
    "nodes_by_proof": "The nodes in the coverage, by the state of their proof.",
    "incomplete_nights": "The number of consecutive UTC days on which the runs have been incomplete.",
    "enforcement_proved": "1 if a memory limit held wherever it was tried.",
    "gpu_nodes": "The GPU nodes of the cluster.",
    "gpu_nodes_tested": "The GPU nodes on which a probe ran.",
    "limit_bytes": "The limit of the fraction that memory.past-share tried on a node.",
    "reached_bytes": "What that fraction could allocate.",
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
            lines[name].append(f"{PREFIX}{name}{{{','.join(pairs)}}} {float(value):.15g}\n")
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
    skips = report.get("skipped", {})
    yield "checks_skipped", {}, sum(bool(skip_reason(skips, check["id"])) for check in report["checks"])
    for name in cluster["failing_since"]:
        if name not in cluster.get("failing_skipped", ()):
            severity = cluster.get("failing_severities", {}).get(name, Severity.CRITICAL)
            yield "check_failing", {"check": name}, 1
            yield "check_severity", {"check": name, "severity": severity}, 1
    yield from _coverage(report)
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


def _coverage(report: Tree) -> Iterator[Sample]:
    """Yield the coverage. A figure that the run did not find out has no sample, since 0 would read as fine."""
    if not (found := report.get("coverage")):
        return
    yield "fractions", {}, found["fractions"]
    yield "fractions_covered", {}, found["covered"]
    yield "coverage_ratio", {}, found["covered"] / found["fractions"] if found["fractions"] else 1
    yield "required_coverage_ratio", {}, found["required"] / 100
    if found["uncapped_pods"] is not None:
        yield "uncapped_pods", {}, len(found["uncapped_pods"])
    for state, number in coverage.nodes_by_state(report).items():
        yield "nodes_by_proof", {"state": state}, number
