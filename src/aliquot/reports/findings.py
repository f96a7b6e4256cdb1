"""What a reader has to act on: one finding for each cause, however many checks it stopped."""

import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from aliquot.suite.outcomes import Outcome
from aliquot.suite.runner.selection import Selection
from aliquot.util.trees import Tree

Rerun = Callable[[str, Sequence[str], Sequence[str]], str]
"""From a cluster, checks and nodes to the command that runs them again. No checks means all."""

MOST_NAMED = 6
"""With more checks or nodes than this, a command reruns all that the run had."""

_ADVICE = re.compile(
    r"(?<=\. )(?:Check|Run|Set|Remove|Wait|Look|Install|Delete|Stop|Restart|Read|Upgrade|Turn|Try:|Mend|Keep"
    r"|Raise|Restore|Use|Name|Confirm|Change|Declare) "
)
_USUAL_STEPS = {
    "cannot reach the API server": "Check that the cluster is up, and the route to it from this machine.",
    ": 401 ": "Renew the credentials in the cluster's kubeconfig.",
    ": 403 ": "Grant the rights of the chart gpu-conformance to the kubeconfig's user.",
    "no free GPU": "Free one GPU, or run at a quieter hour.",
    "was interrupted": "Run it again.",
    "aliquot_": "Correct the cluster's variables. `aliquot validate` lists their errors.",
}
_LAST_RESORT = {
    Outcome.FAILED: "Compare the cluster with its inventory: run site.yml with --check --diff.",
    Outcome.UNTESTED: "Remove that obstacle and run it again. Until then nothing is known about this.",
}


def rerun_by_cli(inventory: Path, reports: Path, selection: Selection) -> Rerun:
    """It writes to a folder of its own, and so leaves the report that names it alone."""

    def command(cluster: str, checks: Sequence[str], nodes: Sequence[str]) -> str:
        narrower = replace(
            selection, checks=tuple(checks) or selection.checks, nodes=tuple(nodes) or selection.nodes
        )
        words = ["aliquot", "conform", f"--inventory={inventory}", f"--cluster={cluster}", *narrower.options]
        return shlex.join([*words, f"--report-dir={reports / '.rerun'}"])

    return command


def findings(report: Tree, reports: Path, folder: str, rerun: Rerun) -> list[Tree]:
    """Failures first, then problems, which are often why the rest is untested. `folder` is the cluster's own."""
    found = [
        _finding(report, outcome, message, checks, reports, folder, rerun)
        for outcome in (Outcome.FAILED, Outcome.UNTESTED)
        for message, checks in _by_message(report, outcome).items()
    ]
    told = {check["message"] for check in report["checks"]}
    problems = [problem for problem in report["problems"] if problem not in told]
    found += [_finding(report, Outcome.UNTESTED, each, [], reports, folder, rerun) for each in problems]
    return sorted(found, key=lambda each: (each["outcome"] is not Outcome.FAILED, bool(each["checks"])))


def split(message: str, outcome: Outcome) -> tuple[str, str]:
    """What was seen, and the next step. A check's message ends with the step, where it knows one."""
    if advice := _ADVICE.search(message):
        return message[: advice.start()].rstrip(), message[advice.start() :]
    usual = (step for mark, step in _USUAL_STEPS.items() if mark in message and outcome is Outcome.UNTESTED)
    return message, next(usual, _LAST_RESORT[outcome])


def _by_message(report: Tree, outcome: Outcome) -> dict[str, list[Tree]]:
    grouped: dict[str, list[Tree]] = {}
    for check in report["checks"]:
        if check["outcome"] == outcome:
            grouped.setdefault(check["message"], []).append(check)
    return grouped


def _affected(check: Tree) -> Iterator[tuple[str, Tree]]:
    return ((node, each) for node, each in check["nodes"].items() if each["outcome"] == check["outcome"])


def _finding(
    report: Tree, outcome: Outcome, message: str, checks: list[Tree], reports: Path, folder: str, rerun: Rerun
) -> Tree:
    cluster, ids = report["cluster"], [check["id"] for check in checks]
    results = [each for check in checks for _, each in _affected(check)]
    nodes = sorted({node for check in checks for node, _ in _affected(check)})
    seen, step = split(results[0]["message"] if results else message, outcome)
    are_few = len(ids) <= MOST_NAMED and message not in report["problems"]
    bundle = next((each["bundle"] for each in (*results, *checks) if each.get("bundle")), None)
    if bundle:
        file = f"{folder}/{bundle['file']}"
        why = [shlex.join(["aliquot", "why", pod, f"--from={reports / file}"]) for pod in bundle["pods"]]
        bundle = bundle | {"file": file, "why": why}
    return {
        "outcome": outcome,
        "checks": ids,
        "claim": checks[0]["claim"] if len(checks) == 1 else None,
        "nodes": nodes,
        "seen": seen,
        "next_step": step,
        "evidence": checks[0]["evidence"] if checks else {},
        "bundle": bundle,
        "rerun": rerun(cluster, ids * are_few, nodes * (are_few and len(nodes) <= MOST_NAMED)),
    }
