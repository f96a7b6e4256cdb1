"""Builds and writes `report.json`, which has one cluster's verdict and says how much that covers."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path

from aliquot import __version__
from aliquot.cluster.proofs.coverage import ProofCoverage
from aliquot.model import exit_codes
from aliquot.model.finding import Finding
from aliquot.model.spec import Spec
from aliquot.suite.declaration import AREAS, Check, OptIn, Profile
from aliquot.suite.node_eligibility import is_simulated, is_simulated_device, pool_and_model
from aliquot.suite.outcomes import INTERRUPTION, CheckResult, Outcome
from aliquot.suite.runner.coverage_report import coverage_section
from aliquot.util.files import write_atomically
from aliquot.util.masking import concealed
from aliquot.util.trees import Tree

FORMAT_VERSION = 1
FILE_NAME = "report.json"
BUNDLES = "bundles"
NOT_SELECTED = "not selected"
INTERRUPTED = INTERRUPTION.message


class ConformanceVerdict(StrEnum):
    """This is the verdict of one run on one cluster."""

    CONFORMANT = "conformant"
    VIOLATED = "violated"
    INCOMPLETE = "incomplete"


EXIT_CODES = {
    ConformanceVerdict.CONFORMANT: exit_codes.OK,
    ConformanceVerdict.VIOLATED: exit_codes.FINDING,
    ConformanceVerdict.INCOMPLETE: exit_codes.UNKNOWN,
}


def judge(outcomes: Iterable[Outcome], problems: Iterable[object] = ()) -> ConformanceVerdict:
    """Return the verdict for the checks' outcomes. A problem, or no applicable check, rules out `conformant`."""
    seen = set(outcomes)
    if Outcome.FAILED in seen:
        return ConformanceVerdict.VIOLATED
    if Outcome.UNTESTED in seen or any(problems) or seen <= {Outcome.NOT_APPLICABLE}:
        return ConformanceVerdict.INCOMPLETE
    return ConformanceVerdict.CONFORMANT


def hardware(nodes: Mapping[str, Tree], tested: Mapping[str, list[Tree]]) -> str:
    """Return `simulated`, `real` or `unknown` for the GPUs that the run tested."""
    opened = [device for devices in tested.values() for device in devices]
    if any(is_simulated(nodes[node]) for node in tested or nodes) or any(map(is_simulated_device, opened)):
        return "simulated"
    return "real" if opened else "unknown"


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@dataclass
class SuiteRun:
    """This holds all that is known about a run so far. It can make a true report at any moment."""

    cluster: str | None
    spec: Spec | None = None
    profile: Profile = Profile.FULL
    selection: str | None = None
    opted_in: frozenset[OptIn] = frozenset()
    results: dict[Check, CheckResult] = field(default_factory=dict)
    problems: list[Finding] = field(default_factory=list)
    """What went wrong outside any check."""
    nodes: Mapping[str, Tree] = field(default_factory=dict)
    tested: Mapping[str, list[Tree]] = field(default_factory=dict)
    passed_over: Mapping[str, str] = field(default_factory=dict)
    swept: list[str] = field(default_factory=list)
    skipped: Mapping[str, str] = field(default_factory=dict)
    """The reason for each id or pattern that the user skips."""
    coverage: ProofCoverage | None = None
    """This is None if the mode caps no memory, or the run did not get as far as working it out."""
    causes: list[Tree] = field(default_factory=list)
    """The broken links that were found, as the report has them."""
    started: str = field(default_factory=now)

    def report(self) -> Tree:
        """Return the content of report.json."""
        return {
            "format_version": FORMAT_VERSION,
            "aliquot_version": __version__,
            "cluster": self.cluster,
            "mode": self.spec and self.spec.mode,
            "pins": self.spec and self.spec.pins,
            "verdict": judge((each.outcome for each in self.results.values()), self.problems),
            "hardware": hardware(self.nodes, self.tested),
            "started": self.started,
            "finished": now(),
            "scope": self._scope(),
            **self._coverage(),
            "causes": self.causes,
            "waived": dict(self.spec.waive) if self.spec else {},
            "skipped": dict(self.skipped),
            "swept": self.swept,
            "problems": [each.message for each in self.problems],
            "problem_findings": list(map(_finding, self.problems)),
            "checks": [
                {"id": check.id, "claim": check.claim, "severity": check.severity, **_result(result)}
                | {"nodes": {name: _result(each) for name, each in sorted(result.nodes.items())}}
                for check, result in self.results.items()
            ],
        }

    def _coverage(self) -> Tree:
        if self.coverage is None or self.spec is None:
            return {}
        required = self.spec.required_coverage
        return {"coverage": coverage_section(self.coverage, required, self.results, self.passed_over)}

    def _scope(self) -> Tree:
        proofs = [result for check, result in self.results.items() if check.proves_enforcement]
        outcomes = {proof.outcome for proof in proofs} - {Outcome.NOT_APPLICABLE}
        proved_on = {
            name for proof in proofs for name, each in proof.nodes.items() if each.outcome is Outcome.PASSED
        }
        models = {name: pool_and_model(node, self.spec) for name, node in self.nodes.items() if self.spec}
        covered = {models[name] for name in self.tested}
        return {
            "profile": self.profile,
            "selection": self.selection,
            "opted_in": sorted(self.opted_in),
            "nodes_tested": len(self.tested),
            "nodes_total": len(self.nodes),
            "devices": dict(self.tested),
            "nodes_not_tested": {
                name: self.passed_over.get(name, NOT_SELECTED)
                for name in self.nodes
                if name not in self.tested
            },
            "models_tested": sorted(covered),
            "models_not_tested": sorted(set(models.values()) - covered),
            "enforcement_proved": outcomes == {Outcome.PASSED},
            "enforcement_proved_on": sorted(proved_on),
        }


def _result(result: CheckResult) -> Tree:
    stored = {"outcome": result.outcome, "message": result.message, "evidence": result.evidence}
    extras = {"ceilings": result.ceilings, "bundle": result.bundle}
    if result.finding and result.outcome in (Outcome.FAILED, Outcome.UNTESTED):
        extras["finding"] = _finding(result.finding)
    if result.cause:
        extras["cause"] = {"id": result.cause.id, "seen": result.cause.seen}
    return stored | {key: value for key, value in extras.items() if value}


def _finding(finding: Finding) -> Tree:
    return {"message": finding.message, "next_step": finding.next_step}


def problems_in(report: Tree) -> list[Finding]:
    """Return what went wrong outside any check. An older report has only the messages, with no next step."""
    next_steps = {each["message"]: each.get("next_step", "") for each in report.get("problem_findings", [])}
    return [Finding(message, next_steps.get(message, "")) for message in report.get("problems", [])]


def without_secrets(report: Tree) -> Tree:
    """Return a report or a record with every value from Vault masked. The cluster's name identifies it, and stays."""
    return {key: value if key == "cluster" else concealed(value, key) for key, value in report.items()}


def write(report: Tree, path: Path) -> None:
    write_atomically(path, json.dumps(without_secrets(report), indent=2) + "\n")


def remove_bundles(folder: Path) -> None:
    """Delete an earlier run's bundles. The folder is the user's, so only files named after a check go."""
    for area in AREAS:
        for path in folder.glob(f"{BUNDLES}/{area}.*.json"):
            path.unlink()
