"""Builds the `coverage` section of report.json."""

from collections.abc import Mapping
from datetime import UTC

from aliquot.cluster.proofs.coverage import NodeCoverage, ProofCoverage
from aliquot.suite.declaration import Check
from aliquot.suite.outcomes import CheckResult, Outcome
from aliquot.util.trees import Tree

FAILED_NODES_CHECK, FRACTIONS_CHECK = "coverage.failed-nodes", "coverage.fractions"
UNCAPPED_PODS_CHECK = "coverage.uncapped-pods"
_AUDIT = "audit.caps"
NO_ROOM = "no_room"
"""This key of a check's evidence says that the check is `not_applicable` because no node had room for it."""


def covered_in_words(covered: int, fractions: int) -> str:
    return f"{covered:,} of {fractions:,} running fractions are on proved nodes"


def coverage_section(
    coverage: ProofCoverage,
    required: float,
    results: Mapping[Check, CheckResult],
    passed_over: Mapping[str, str],
) -> Tree:
    """Return the section. `passed_over` says for a node why this run could not try it."""
    uncapped = {
        pod
        for result in results.values()
        for each in (result, *result.nodes.values())
        for pod in each.evidence.get("uncapped_pods", ())
    } | {each.fraction.full_name for each in coverage.uncapped}
    is_audited = any(
        check.id == _AUDIT and result.outcome in (Outcome.PASSED, Outcome.FAILED)
        for check, result in results.items()
    )
    return {
        "fractions": coverage.fractions,
        "covered": coverage.covered,
        "percent": coverage.percent,
        "required": required,
        "judged": any(
            check.id == FRACTIONS_CHECK and result.outcome is not Outcome.NOT_APPLICABLE
            for check, result in results.items()
        ),
        "record_complete": not coverage.problems,
        "uncovered": [
            {
                "pod": each.fraction.full_name,
                "node": each.fraction.node,
                "cause": each.cause,
                "reason": each.reason,
            }
            for each in coverage.uncovered
        ],
        "uncapped_pods": sorted(uncapped) if uncapped or is_audited else None,
        "nodes": {name: _node(node, passed_over.get(name)) for name, node in coverage.nodes.items()},
    }


def _node(node: NodeCoverage, obstacle: str | None) -> Tree:
    return {
        "state": node.state,
        "since": node.since and node.since.astimezone(UTC).isoformat(timespec="seconds"),
        "fractions": len(node.fractions),
        "covered": len(node.fractions) - len(node.uncovered),
        "reason": f"{node.reason}; this run could not test it: {obstacle}"
        if node.reason and obstacle
        else node.reason,
        "failed_checks": sorted(node.failures),
    }
