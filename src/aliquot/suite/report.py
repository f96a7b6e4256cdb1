"""`report.json`: the verdict, and how much it covers."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path

from aliquot import __version__, exit_codes
from aliquot.suite.declaration import Check
from aliquot.suite.outcomes import Finding, Outcome
from aliquot.suite.targets import is_simulated
from aliquot.trees import Tree

FORMAT_VERSION = 1
FILE_NAME = "report.json"


class Verdict(StrEnum):
    CONFORMANT = "conformant"
    VIOLATED = "violated"
    INCOMPLETE = "incomplete"


EXIT_CODES = {
    Verdict.CONFORMANT: exit_codes.OK,
    Verdict.VIOLATED: exit_codes.FINDING,
    Verdict.INCOMPLETE: exit_codes.UNKNOWN,
}


def judge(outcomes: Iterable[Outcome], problems: Iterable[str] = ()) -> Verdict:
    seen = set(outcomes)
    if Outcome.FAILED in seen:
        return Verdict.VIOLATED
    if Outcome.UNTESTED in seen or any(problems) or seen <= {Outcome.NOT_APPLICABLE}:
        return Verdict.INCOMPLETE
    return Verdict.CONFORMANT


def hardware(nodes: Mapping[str, Tree], tested: Mapping[str, list[Tree]]) -> str:
    names = [device["name"] for devices in tested.values() for device in devices]
    if any(is_simulated(nodes[node]) for node in tested) or any("(simulated)" in name for name in names):
        return "simulated"
    return "real" if names else "unknown"


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@dataclass
class Run:
    """All that is known about a run so far. It makes an honest report at any moment."""

    cluster: str | None
    mode: str | None = None
    waived: Mapping[str, str] = field(default_factory=dict)
    selection: str | None = None
    findings: dict[Check, Finding] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    """What went wrong outside any check."""
    nodes: Mapping[str, Tree] = field(default_factory=dict)
    tested: Mapping[str, list[Tree]] = field(default_factory=dict)
    started: str = field(default_factory=_now)

    def report(self) -> Tree:
        proofs = {found.outcome for check, found in self.findings.items() if check.proves_enforcement}
        return {
            "format_version": FORMAT_VERSION,
            "aliquot_version": __version__,
            "cluster": self.cluster,
            "mode": self.mode,
            "verdict": judge((finding.outcome for finding in self.findings.values()), self.problems),
            "hardware": hardware(self.nodes, self.tested),
            "started": self.started,
            "finished": _now(),
            "scope": {
                "profile": "full",
                "selection": self.selection,
                "nodes_tested": len(self.tested),
                "nodes_total": len(self.nodes),
                "devices": dict(self.tested),
                "enforcement_proved": proofs - {Outcome.NOT_APPLICABLE} == {Outcome.PASSED},
            },
            "waived": dict(self.waived),
            "problems": self.problems,
            "checks": [
                {
                    "id": check.id,
                    "claim": check.claim,
                    "outcome": finding.outcome,
                    "message": finding.message,
                    "evidence": finding.evidence,
                }
                for check, finding in self.findings.items()
            ],
        }


def write(report: Tree, path: Path) -> None:
    """A reader finds the whole report or none."""
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps(report, indent=2) + "\n")
    partial.replace(path)
