"""Arranges a report's `coverage` for the formats that show it. Older reports have none."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from aliquot.cluster.proofs.coverage import ProofState
from aliquot.suite.guarantees import CAPPING
from aliquot.suite.outcomes import Outcome
from aliquot.util.trees import Tree, dig

NODE_STATES: dict[str, str] = {
    ProofState.FAILED: "failed",
    ProofState.STALE: "stale",
    ProofState.NEVER_TESTED: "never tested",
    ProofState.PROVED: "proved",
}
"""Each state of a node's proof in words, the worst first."""


@dataclass(frozen=True)
class CoverageGap:
    """A node that is not proved, or whose proof does not cover all of its fractions."""

    node: str
    state: str
    since: str | None
    reason: str
    pods: list[str]
    """The fractions on it that are not covered."""


def gaps(coverage: Tree) -> list[CoverageGap]:
    """Return the gaps: failed nodes first, and then those with the most fractions that are not covered."""
    uncovered = defaultdict(list)
    for fraction in coverage["uncovered"]:
        uncovered[fraction["node"]].append(fraction)
    found = [
        CoverageGap(
            name,
            node["state"],
            node["since"],
            uncovered[name][0]["reason"] if uncovered[name] else node.get("reason", ""),
            [each["pod"] for each in uncovered[name]],
        )
        for name, node in coverage["nodes"].items()
        if node["state"] != ProofState.PROVED or uncovered[name]
    ]
    return sorted(found, key=lambda gap: (gap.state != ProofState.FAILED, -len(gap.pods), gap.node))


def nodes_by_state(report: Tree) -> dict[str, int]:
    """Return how many nodes are in each state, the worst first. All are 0 if the report has no coverage."""
    tally = Counter(node["state"] for node in dig(report, "coverage.nodes", {}).values())
    return {state: tally[state] for state in NODE_STATES}


def tone(report: Tree) -> Outcome:
    """Return the outcome in whose colour the page shows the coverage."""
    coverage = report["coverage"]
    if coverage["uncapped_pods"] or nodes_by_state(report)[ProofState.FAILED]:
        return Outcome.FAILED
    return Outcome.UNTESTED if coverage["uncovered"] else Outcome.PASSED


def cell(report: Tree) -> str:
    """Return how many fractions are covered in a few words, for a table."""
    if coverage := report.get("coverage"):
        return f"{coverage['covered']:,} of {coverage['fractions']:,}"
    return "n/a" if report["mode"] and report["mode"] not in CAPPING else "unknown"
