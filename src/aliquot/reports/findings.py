"""Groups a cluster's failed and untested checks into findings, one for each cause."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from aliquot.inventory import vault_options
from aliquot.model.severity import Severity
from aliquot.suite.causes import wording
from aliquot.suite.outcomes import Outcome
from aliquot.suite.runner.report import problems_in
from aliquot.suite.runner.selection import Selection
from aliquot.util.trees import Tree

Rerun = Callable[[str, Sequence[str], Sequence[str]], str]
"""A function that returns the command to rerun some checks on some nodes of a cluster. No checks means all."""

MOST_NAMED = 6
"""With more checks or nodes than this, a command reruns all that the run had."""

_DEFAULT_NEXT_STEP = {
    Outcome.FAILED: "Compare the cluster with its inventory: run site.yml with --check --diff.",
    Outcome.UNTESTED: "Fix what kept the check from running, and run it again. Until then its result is unknown.",
}


def rerun_by_cli(inventory: Path | None, reports: Path, selection: Selection) -> Rerun:
    """Return a Rerun that makes `aliquot conform` commands, which leave the reports in `reports` alone."""

    def command(cluster: str, checks: Sequence[str], nodes: Sequence[str]) -> str:
        narrower = replace(
            selection, checks=tuple(checks) or selection.checks, nodes=tuple(nodes) or selection.nodes
        )
        named = [f"--inventory={inventory}"] if inventory else []
        words = [
            "aliquot",
            "conform",
            *named,
            *vault_options.given(),
            f"--cluster={cluster}",
            *narrower.options,
        ]
        return shlex.join([*words, f"--report-dir={reports / '.rerun'}"])

    return command


def severity_of(check: Tree) -> Severity:
    """Return the severity of a check in a report. An older report has none, and its failures count as critical."""
    return Severity(check.get("severity", Severity.CRITICAL))


def findings(report: Tree, reports: Path, folder: str, rerun: Rerun) -> list[Tree]:
    """Return the `findings` of fleet.json for the cluster whose report.json is in `reports / folder`.

    Failures come first, by severity. Then come the run's problems, which are often why other checks are untested.
    """
    causes: dict[tuple[Outcome, str], list[Tree]] = defaultdict(list)
    for check in wording.unexplained(report):
        if check["outcome"] in _DEFAULT_NEXT_STEP:
            causes[Outcome(check["outcome"]), check["message"]].append(check)
    for problem in report["problems"]:
        causes.setdefault((Outcome.UNTESTED, problem), [])
    found = [_cause_finding(report, cause, reports, folder, rerun) for cause in report.get("causes", ())]
    found += [_finding(report, *cause, checks, reports, folder, rerun) for cause, checks in causes.items()]
    return sorted(found, key=lambda each: ([*Severity, None].index(each["severity"]), bool(each["checks"])))


def _cause_finding(report: Tree, cause: Tree, reports: Path, folder: str, rerun: Rerun) -> Tree:
    """Return the one finding of a broken link, whichever checks it has turned red."""
    check, result = wording.first_result(report, cause)
    checks = [
        check,
        *(each for each in report["checks"] if each["id"] in cause["checks"] and each is not check),
    ]
    failed = [each for each in checks if each["outcome"] == Outcome.FAILED]
    # A coverage check alone proves no node.
    ids = [each["id"] for each in checks if not each["id"].startswith("coverage.")]
    nodes = cause["nodes"]
    return {
        "outcome": cause["outcome"],
        "severity": _worst_severity(failed) if cause["outcome"] == Outcome.FAILED else None,
        "checks": [each["id"] for each in checks],
        "claim": check["claim"],
        "nodes": nodes,
        "seen": wording.symptom(result),
        "next_step": cause["fix"],
        "cause": cause,
        "evidence": result["evidence"],
        "bundle": _bundle([result], reports, folder),
        "rerun": rerun(report["cluster"], ids * (len(ids) <= MOST_NAMED), nodes * (len(nodes) <= MOST_NAMED)),
    }


def _worst_severity(checks: Sequence[Tree]) -> Severity:
    return min(map(severity_of, checks), key=list(Severity).index)


def _bundle(results: Sequence[Tree], reports: Path, folder: str) -> Tree | None:
    """Return the first bundle of these results, with the commands that ask it about each of its pods."""
    if not (bundle := next((each["bundle"] for each in results if each.get("bundle")), None)):
        return None
    file = f"{folder}/{bundle['file']}"
    why = [shlex.join(["aliquot", "why", pod, f"--from={reports / file}"]) for pod in bundle["pods"]]
    return {**bundle, "file": file, "why": why}


def _finding(
    report: Tree, outcome: Outcome, message: str, checks: list[Tree], reports: Path, folder: str, rerun: Rerun
) -> Tree:
    ids = [check["id"] for check in checks]
    on_nodes = [pair for check in checks for pair in check["nodes"].items() if pair[1]["outcome"] == outcome]
    nodes, results = sorted({node for node, _ in on_nodes}), [*(each for _, each in on_nodes), *checks]
    # An older report has no findings, only messages. They are shown whole.
    if results:
        stored = results[0].get("finding", results[0])
    else:
        stored = next(asdict(each) for each in problems_in(report) if each.message == message)
    are_few = len(ids) <= MOST_NAMED and _can_be_named(ids, outcome, report)
    return {
        "outcome": outcome,
        "severity": _worst_severity(checks) if outcome is Outcome.FAILED else None,
        "checks": ids,
        "claim": checks[0]["claim"] if len(checks) == 1 else None,
        "nodes": nodes,
        "seen": stored["message"],
        "next_step": stored.get("next_step") or _DEFAULT_NEXT_STEP[outcome],
        "evidence": checks[0]["evidence"] if checks else {},
        "bundle": _bundle(results, reports, folder),
        "rerun": rerun(report["cluster"], ids * are_few, nodes * (are_few and len(nodes) <= MOST_NAMED)),
    }


def _can_be_named(ids: list[str], outcome: Outcome, report: Tree) -> bool:
    """Return whether a rerun may name these checks, or has to repeat the whole run."""
    # A problem also stops checks that would not have run, and an exact id opts in to a kernel fault.
    was_stopped = outcome is Outcome.UNTESTED and bool(report["problems"])
    # A coverage check alone proves no node, so it would only read the same record again.
    return not was_stopped and not any(each.startswith("coverage.") for each in ids)
