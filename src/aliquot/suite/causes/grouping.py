"""Builds the `causes` of report.json: one entry for each cause, with all the checks and tenants that it touches."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime

from aliquot.cluster.causes import ChainLink, KnownCause, NodeCause, first_broken_link, stored_cause
from aliquot.cluster.proofs.coverage import NodeCoverage, ProofState
from aliquot.errors import AliquotError
from aliquot.suite.causes.tracing import evidence_without_probe, places_of, tries_the_cap
from aliquot.suite.causes.wording import PROOF
from aliquot.suite.cluster.cluster_under_test import ClusterUnderTest
from aliquot.suite.declaration import Check
from aliquot.suite.outcomes import CheckResult, Outcome
from aliquot.util.trees import Tree, dig

_ENDED_BADLY = (Outcome.FAILED, Outcome.UNTESTED)
_ORDER = list(KnownCause)
_WEBHOOK_BROKEN = {KnownCause.WEBHOOK_DOWN, KnownCause.WEBHOOK_WITHOUT_CA, KnownCause.WEBHOOK_SILENT}
_OLD_OPERAND = {KnownCause.OLD_DEVICE_PLUGIN, KnownCause.OLD_TOOLKIT}
_NO_DAEMON = {
    KnownCause.FRACTIOND_GONE,
    KnownCause.FRACTIOND_NEVER_RAN,
    KnownCause.FRACTIOND_NOT_READY,
    KnownCause.LIBSYNC_NOT_RUNNING,
}
_NO_GPU = {each for each in KnownCause if each.link in (ChainLink.FRACTIOND, ChainLink.DEVICE)} | {
    KnownCause.VARIABLES_MISSING
}
_LIST_THEIR_GPUS = ("quarters", "by-memory", "multi-device", "named-container", "deployment")
"""These checks of scheduling only list a fraction's GPUs, and fail in their own words if it has none."""
_SHOWS: dict[str, Collection[KnownCause]] = {
    **{f"scheduling.{name}": _NO_GPU for name in _LIST_THEIR_GPUS},
    "node.cdi": {KnownCause.HOOK_MISSING, KnownCause.OLD_DEVICE_PLUGIN},
    "node.runtime": {KnownCause.OLD_HOST_TOOLKIT, KnownCause.OLD_TOOLKIT},
    "node.driver": {KnownCause.ACCOUNTING_OFF},
    "node.nri": {KnownCause.FRACTIOND_NOT_READY},
    "stack.enforcer-on-nodes": _NO_DAEMON | _OLD_OPERAND,
    "stack.enforcer-settings": {KnownCause.ANNOTATION_PREFIX},
    "audit.caps": {
        each
        for each in KnownCause
        if each.link in (ChainLink.ANNOTATION, ChainLink.WEBHOOK, ChainLink.LIMIT_VALUE)
    },
    "stack.cdi": {KnownCause.BARE_UUID},
    "stack.mode": {KnownCause.ANNOTATION_UNUSABLE, KnownCause.LIMIT_MISSING},
    "stack.services": {KnownCause.WEBHOOK_DOWN},
    "stack.webhooks": _WEBHOOK_BROKEN,
    "admission.next-pod": _WEBHOOK_BROKEN | {KnownCause.WEBHOOK_NOT_CALLED, KnownCause.LIMIT_MISSING},
}
"""The causes that each of these checks can fail on, although it does not trace the chain itself."""
_LETS_PODS_ESCAPE = {
    each for each in KnownCause if each.link not in (ChainLink.REPORTED_TOTAL, ChainLink.RECLAIM)
}
"""Any other cluster-wide check can follow only from these, through the nodes or the pods that it names."""
_ONE_FAULT_EACH = ("stack.services", "stack.webhooks")
"""These checks list faults of several components, and a cause accounts for only one."""


def causes_section(cluster: ClusterUnderTest, results: Mapping[Check, CheckResult]) -> list[Tree]:
    """Return the section, with the earliest link first."""
    bad = {check.id: result for check, result in results.items() if result.outcome in _ENDED_BADLY}
    if not (cluster.guarantees.caps_memory and bad):
        return []
    traced: dict[str, list[NodeCause]] = defaultdict(list)
    for result in bad.values():
        for node, each in result.nodes.items():
            traced[node] += filter(None, [each.cause])
    coverage: Mapping[str, NodeCoverage] = {}
    with suppress(AliquotError):  # The causes stand without their tenants.
        if any(traced.values()) or _suspects(bad):
            coverage = cluster.final_coverage.nodes
            for cause in _seen_without_probe(cluster, bad, coverage, traced):
                traced[cause.places.node].append(cause)
    by_cause: dict[KnownCause, dict[str, NodeCause]] = defaultdict(dict)
    for node in sorted(traced):
        for cause in _first_causes(traced[node]):
            by_cause[cause.known][node] = cause
    checks = _explained(bad, by_cause, coverage)
    return [
        _entry(by_cause[known], checks[known], bad, coverage)
        for known in sorted(by_cause, key=_ORDER.index)
        if checks[known]
    ]


def _suspects(bad: Mapping[str, CheckResult]) -> set[str]:
    """Return the nodes at fault in the checks that do not trace the chain themselves."""
    on_nodes = {
        node for name in bad.keys() & _SHOWS.keys() for node in bad[name].nodes if _failed(bad[name], node)
    }
    return on_nodes.union(*(_names(each, "faulty_nodes", "failed_nodes") for each in bad.values()))


def _names(result: CheckResult, *keys: str) -> set[str]:
    """Return the names that the evidence lists under these keys. A site's own check may keep anything there."""
    listed = (each for each in map(result.evidence.get, keys) if isinstance(each, Collection))
    return {name for each in listed if not isinstance(each, str) for name in each if isinstance(name, str)}


def _failed(result: CheckResult, node: str) -> bool:
    return result.nodes[node].outcome is Outcome.FAILED


def _seen_without_probe(
    cluster: ClusterUnderTest,
    bad: Mapping[str, CheckResult],
    coverage: Mapping[str, NodeCoverage],
    traced: Mapping[str, list[NodeCause]],
) -> Iterator[NodeCause]:
    """Yield the causes on nodes that no probe has explained: those that show now, or else those in the record."""
    pods_on = defaultdict(list)
    for pod in cluster.snapshot.every_pod:
        pods_on[dig(pod, "spec.nodeName")].append(pod)
    for node in sorted(_suspects(bad) & coverage.keys() & cluster.nodes.keys()):
        if traced.get(node) or coverage[node].state is ProofState.PROVED:
            continue
        evidence = evidence_without_probe(cluster, node, pods_on[node])
        places = places_of(cluster, evidence)
        if cause := first_broken_link(evidence, places):
            yield cause
        else:
            yield from filter(None, (stored_cause(each, places) for each in coverage[node].failures.values()))


def _first_causes(causes: list[NodeCause]) -> list[NodeCause]:
    """Return those of a node's causes that no earlier one explains."""
    kept: list[NodeCause] = []
    for cause in sorted(causes, key=lambda each: _ORDER.index(each.known)):
        if not any(_covers(each.known, cause.known) for each in kept):
            kept.append(cause)
    return kept


def _covers(first: KnownCause, later: KnownCause) -> bool:
    return first.link.breaks_whole_cap or first.link is later.link


def _explained(
    bad: Mapping[str, CheckResult],
    by_cause: Mapping[KnownCause, Mapping[str, NodeCause]],
    coverage: Mapping[str, NodeCoverage],
) -> dict[KnownCause, dict[str, list[str]]]:
    """Return the checks that each cause accounts for, each with its nodes. A cluster-wide check has none."""
    checks: dict[KnownCause, dict[str, list[str]]] = defaultdict(dict)
    for name, result in bad.items():
        for known, nodes in by_cause.items():
            if own := [node for node in nodes if _follows_from(known, name, result.nodes.get(node))]:
                checks[known][name] = own
        if not result.nodes:
            for known in _behind_cluster_check(name, result, by_cause, coverage):
                checks[known][name] = []
    return checks


def _behind_cluster_check(
    check: str,
    result: CheckResult,
    by_cause: Mapping[KnownCause, Mapping[str, NodeCause]],
    coverage: Mapping[str, NodeCoverage],
) -> list[KnownCause]:
    """Return the causes that account for a cluster-wide check. There are none unless they account for all of it."""
    candidates = [known for known in by_cause if known in _SHOWS.get(check, _LETS_PODS_ESCAPE)]
    if about := _nodes_named(check, result, coverage):
        is_whole = about <= {node for known in candidates for node in by_cause[known]}
        return [known for known in candidates if is_whole and about & by_cause[known].keys()]
    has_others = check in _ONE_FAULT_EACH and len(result.evidence.get("faults", ())) != 1
    return candidates if check in _SHOWS and result.outcome is Outcome.FAILED and not has_others else []


def _follows_from(known: KnownCause, check: str, result: CheckResult | None) -> bool:
    """Return whether a check's result on a node follows from a cause that the node has."""
    if result is None or result.outcome not in _ENDED_BADLY:
        return False
    if result.cause:
        return _covers(known, result.cause.known)
    if check in _SHOWS:
        return result.outcome is Outcome.FAILED and known in _SHOWS[check]
    was_stopped = result.outcome is Outcome.UNTESTED and check.startswith("isolation.")
    return known.link.breaks_whole_cap and (tries_the_cap(check) or was_stopped)


def _nodes_named(check: str, result: CheckResult, coverage: Mapping[str, NodeCoverage]) -> set[str]:
    """Return the nodes that a cluster-wide check finds fault with, itself or through their pods."""
    if check == "coverage.fractions":
        return {name for name, node in coverage.items() if node.uncovered}
    if pods := _names(result, "uncapped_pods", "suspects"):
        node_of = {each.full_name: name for name, node in coverage.items() for each in node.fractions}
        return {node_of.get(pod, "") for pod in pods}
    return _names(result, "faulty_nodes", "failed_nodes")


def _entry(
    on_nodes: Mapping[str, NodeCause],
    checks: Mapping[str, list[str]],
    bad: Mapping[str, CheckResult],
    coverage: Mapping[str, NodeCoverage],
) -> Tree:
    first = on_nodes[min(on_nodes)]
    results = [bad[name].nodes[node] for name, nodes in checks.items() for node in nodes]
    results += [bad[name] for name, nodes in checks.items() if not nodes]
    last_good = {node: coverage[node].last_good.get(PROOF) for node in on_nodes if node in coverage}
    exposed = defaultdict(list)
    for node, proved in last_good.items():
        for each in coverage[node].fractions:
            is_later = not (proved and each.started and each.started < proved)
            exposed[each.namespace].append({"pod": each.name, "node": node, "started_since_proof": is_later})
    return {
        "id": first.id,
        "link": first.known.link,
        "title": first.title,
        "outcome": Outcome.FAILED
        if any(each.outcome is Outcome.FAILED for each in results)
        else Outcome.UNTESTED,
        "nodes": sorted(on_nodes),
        "seen": first.seen,
        "fix": first.fix,
        "commands": [each._asdict() for each in first.commands],
        "checks": dict(checks),
        "last_good_proofs": {node: _time(moment) for node, moment in last_good.items()},
        "exposed": dict(sorted(exposed.items())) if last_good else None,
    }


def _time(moment: datetime | None) -> str | None:
    return moment.astimezone(UTC).isoformat(timespec="seconds") if moment else None
