"""Closes the nodes that a run of the suite found failed, up to a share of each pool.

The share counts every node that already takes no tenants, so a false red cannot close a cluster, even night by night.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from enum import StrEnum

from aliquot.cluster import listing, nodes
from aliquot.cluster.facts import Facts
from aliquot.cluster.node_admission import AdmissionReason, admission_of, has_taint
from aliquot.cluster.node_closing import quarantine_node
from aliquot.cluster.proofs.coverage import ProofState
from aliquot.cluster.proofs.entries import CapFailure, ProofRecord
from aliquot.cluster.proofs.store import read_proofs
from aliquot.deploy.preflight.identity import confirm_identity
from aliquot.errors import AliquotError
from aliquot.kube import Cluster
from aliquot.model.spec import Spec
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import count


class QuarantineAction(StrEnum):
    """What a run did about a node that failed."""

    CLOSED = "closed"
    ALREADY_CLOSED = "already_closed"
    HELD_BACK = "held_back"


@dataclass(frozen=True)
class QuarantineDecision:
    """The action for one node."""

    node: str
    action: QuarantineAction
    reason: str = ""
    """The failure for which it is closed, or why it is held back."""


def quarantine_failed(spec: Spec, report: Tree, percent: int) -> list[Tree]:
    """Close the report's failed nodes as far as `percent` allows, and return what was done about each."""
    failed = {
        name: node["failed_checks"]
        for name, node in dig(report, "coverage.nodes", {}).items()
        if node["state"] == ProofState.FAILED
    }
    if not failed:
        return []
    if not spec.node_admission:
        return _all_held_back(
            failed, "aliquot_node_admission is false, so a closed node could not be proved again"
        )
    try:
        with Cluster(spec.context, spec.kubeconfig) as cluster:
            confirm_identity(spec, Facts(cluster))
            record = read_proofs(cluster)
            decisions = decide(spec, listing.read_nodes(cluster), record, failed, percent)
            return [asdict(_carry_out(cluster, spec, each)) for each in decisions]
    except AliquotError as error:
        return _all_held_back(failed, str(error))


def decide(
    spec: Spec,
    cluster_nodes: Iterable[Tree],
    record: ProofRecord,
    failed: Mapping[str, Sequence[str]],
    percent: int,
) -> Iterator[QuarantineDecision]:
    """Yield a decision for each node that is still there. `failed` has the ids of the checks that each has failed."""
    pools = defaultdict(list)
    for node in cluster_nodes:
        if (pool := nodes.pool_of(node, spec.pools)) or nodes.is_gpu_node(node):
            pools[f"pool {pool.name}" if pool else "the GPU nodes outside any pool"].append(node)
    for pool_name, members in sorted(pools.items()):
        most = len(members) * percent // 100
        unavailable = {objects.name(node) for node in members if _is_unavailable(node, spec)}
        candidates = []
        for node in members:
            if (name := objects.name(node)) not in failed:
                continue
            if has_taint(node, spec.node_admission_taint):
                yield QuarantineDecision(name, QuarantineAction.ALREADY_CLOSED)
            elif worst := _worst_failure(record, node, failed[name]):
                candidates.append((_urgency(worst[1]), name, f"it failed {worst[0]}: {worst[1].message}"))
            else:
                reason = (
                    "the record of proofs shows no such failure: the node has since passed or been replaced"
                )
                yield QuarantineDecision(name, QuarantineAction.HELD_BACK, f"{reason}, or it was not stored")
        for _, name, failure in sorted(candidates):
            if len(unavailable | {name}) <= most:
                unavailable.add(name)
                yield QuarantineDecision(name, QuarantineAction.CLOSED, failure)
            else:
                limit = f"{percent}% of {pool_name} is {most} of {count(len(members), 'node')}"
                reason = f"{limit}, with {len(unavailable)} already closed, cordoned or NotReady"
                yield QuarantineDecision(name, QuarantineAction.HELD_BACK, reason)


def _is_unavailable(node: Tree, spec: Spec) -> bool:
    # The Node Readiness Controller may close a node by its condition, with a taint of another name.
    admission = admission_of(node, spec.node_admission_taint)
    is_closed = admission.tainted or admission.reason not in (None, AdmissionReason.PROVED)
    return bool(is_closed or dig(node, "spec.unschedulable") or nodes.why_left_out(node))


def _worst_failure(record: ProofRecord, node: Tree, checks: Sequence[str]) -> tuple[str, CapFailure] | None:
    """Return the most urgent of these checks' failures that stand on this very Node, with its check's id."""
    entry = record.entries.get(node["metadata"]["uid"])
    standing = [(check, each) for check, each in (entry.failures if entry else {}).items() if check in checks]
    return min(standing, key=lambda pair: _urgency(pair[1]), default=None)


def _urgency(failure: CapFailure) -> tuple[bool, float]:
    """Return a key that sorts the failures of the proof first, where there may be no cap at all, and then by age."""
    return not failure.is_of_proof, failure.since.timestamp()


def _carry_out(cluster: Cluster, spec: Spec, decision: QuarantineDecision) -> QuarantineDecision:
    if decision.action is not QuarantineAction.CLOSED:
        return decision
    try:
        if quarantine_node(cluster, decision.node, spec.node_admission_taint, decision.reason):
            return decision
        reason = "it has left the cluster"
    except AliquotError as error:
        reason = str(error)
    return replace(decision, action=QuarantineAction.HELD_BACK, reason=reason)


def _all_held_back(names: Iterable[str], reason: str) -> list[Tree]:
    return [asdict(QuarantineDecision(name, QuarantineAction.HELD_BACK, reason)) for name in names]
