"""Reads what is known about each GPU node of a fleet: its proof, its fractions and its admission. Nothing is written.

The result has the form of `schemas/nodes.json`. The states are those that the suite's verdict rests on.
"""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial

from aliquot.cluster import caps, nodes, pods
from aliquot.cluster.causes import Places, stored_cause
from aliquot.cluster.facts import Facts
from aliquot.cluster.node_admission import admission_of
from aliquot.cluster.proofs.coverage import CoverageInputs, FractionStart, NodeCoverage, ProofState, assess
from aliquot.cluster.proofs.entries import CapFailure, Fingerprint, NodeRecord, ProofRecord
from aliquot.cluster.proofs.fingerprint import daemon_fields
from aliquot.cluster.proofs.store import read_proofs
from aliquot.deploy.preflight.identity import confirm_identity
from aliquot.errors import AliquotError
from aliquot.kube import Cluster, kinds
from aliquot.model.finding import Finding
from aliquot.model.spec import Spec
from aliquot.suite.cluster.snapshot import is_tenant
from aliquot.suite.guarantees import CAPPING
from aliquot.suite.node_eligibility import is_simulated
from aliquot.suite.outcomes import finding_of
from aliquot.suite.skips import skip_reason
from aliquot.util import objects
from aliquot.util.trees import Tree

FORMAT_VERSION = 1
CLUSTERS_AT_A_TIME = 4
NOT_APPLICABLE = "not_applicable"
"""The state of a node that needs no proof, because its mode or its pool promises no cap."""
UNKNOWN = "unknown"
"""The state of a node that has no entry in what could be read of the record, when a part could not."""
STATES = (
    ProofState.FAILED,
    UNKNOWN,
    ProofState.STALE,
    ProofState.NEVER_TESTED,
    ProofState.PROVED,
    NOT_APPLICABLE,
)
"""The states, the worst first."""


def read_fleet(specs: Sequence[Spec]) -> Tree:
    """Return the nodes of each cluster. One that cannot be read has a problem, and no list of nodes."""
    now = datetime.now(UTC)
    with ThreadPoolExecutor(CLUSTERS_AT_A_TIME) as pool:
        clusters = list(pool.map(partial(_read_cluster, now=now), specs))
    return {"format_version": FORMAT_VERSION, "read_at": _time(now), "clusters": clusters}


def _read_cluster(spec: Spec, now: datetime) -> Tree:
    found: Tree = {"cluster": spec.name, "mode": spec.mode.value}
    try:
        with Cluster(spec.context, spec.kubeconfig) as cluster:
            facts = Facts(cluster)
            confirm_identity(spec, facts)
            return found | _read_nodes(spec, facts, now)
    except AliquotError as error:
        unread = dict.fromkeys(("simulated", "counts", "coverage", "nodes"))
        return found | {"problems": [_problem(finding_of(error))]} | unread


def _read_nodes(spec: Spec, facts: Facts, now: datetime) -> Tree:
    gpu_nodes = facts.cluster.list(kinds.NODE, keep=partial(_node_fields, spec))
    kept = facts.cluster.list(kinds.POD, fields=pods.UNFINISHED, keep=_pod_fields)
    fractions = [each["fraction"] for each in kept if "fraction" in each]
    if is_capping := spec.mode in CAPPING:
        record = read_proofs(facts.cluster).excusing(partial(skip_reason, spec.skip_checks))
        daemons = (each["daemon"] for each in kept if each["daemon"])
        inputs = CoverageInputs.of_starts(spec, gpu_nodes, fractions, daemons, facts.cluster_policy)
    else:
        record, inputs = ProofRecord(), CoverageInputs({}, {}, ())
    coverage = assess(record, inputs, now=now, max_age=spec.proof_max_age)

    rows, fractions_on = [], Counter(each.node for each in fractions)
    for node in gpu_nodes:
        name, uid = objects.name(node), node["metadata"]["uid"]
        row = _node_row(spec, node) | {"fractions": fractions_on[name]}
        if judged := coverage.nodes.get(name):
            row |= _proof_fields(judged, record.entries.get(uid), inputs.fingerprints[uid], now)
            row["failures"] = [_failure(spec, name, *each) for each in sorted(judged.failures.items())]
            if record.problems and uid not in record.entries:
                row |= {"state": UNKNOWN, "reason": "its entry in the record may not have been read"}
        rows.append(row)
    rows.sort(key=lambda row: (STATES.index(row["state"]), row["name"]))
    counts = Counter(row["state"] for row in rows)
    figures = {
        "fractions": coverage.fractions,
        "covered": coverage.covered,
        "percent": coverage.percent,
        "required": spec.required_coverage,
        "reached": coverage.reaches(spec.required_coverage),
    }
    return {
        "problems": list(map(_problem, record.problems)),
        "simulated": any(node["is_simulated"] for node in gpu_nodes),
        "counts": {state: counts[state] for state in STATES},
        "coverage": figures if is_capping else None,
        "nodes": rows,
    }


def _node_row(spec: Spec, node: Tree) -> Tree:
    """Return the row of a node that needs no proof."""
    pool = nodes.pool_of(node, spec.pools)
    return {
        "name": objects.name(node),
        "pool": pool and pool.name,
        "state": NOT_APPLICABLE,
        "since": None,
        "age_seconds": None,
        "reason": "",
        "changes": [],
        "failures": [],
        "uncovered": [],
        "uncapped": [],
        "left_out": nodes.why_left_out(node),
        "admission": _admission(spec, node),
    }


def _proof_fields(
    judged: NodeCoverage, entry: NodeRecord | None, fingerprint: Fingerprint, now: datetime
) -> Tree:
    then = entry.proof.fingerprint if entry and entry.proof else fingerprint
    return {
        "state": judged.state,
        "since": judged.since and _time(judged.since),
        "age_seconds": judged.since and int((now - judged.since).total_seconds()),
        "reason": judged.reason,
        "changes": [
            {"part": part, "then": then.get(part), "now": value}
            for part, value in fingerprint.items()
            if value != then.get(part)
        ],
        "uncovered": [each.fraction.full_name for each in judged.uncovered],
        "uncapped": [
            {"pod": each.fraction.full_name, "check": each.sighting.check, "since": _time(each.sighting.at)}
            for each in judged.uncapped
        ],
    }


def _failure(spec: Spec, node: str, check: str, failure: CapFailure) -> Tree:
    cause = stored_cause(failure, Places.of(spec, node))
    return {
        "check": check,
        "since": _time(failure.since),
        "message": failure.message,
        "cause": cause and {"id": cause.id, "title": cause.title, "fix": cause.fix},
    }


def _admission(spec: Spec, node: Tree) -> Tree:
    found = admission_of(node, spec.node_admission_taint)
    return {
        "tainted": found.tainted,
        "reason": found.reason,
        "message": found.message,
        "since": found.since and _time(found.since),
    }


def _node_fields(spec: Spec, node: Tree) -> Tree | None:
    """Return the fields that are used of a GPU node or a pool's node, and None for any other."""
    if not (nodes.is_gpu_node(node) or nodes.pool_of(node, spec.pools)):
        return None
    metadata = _only(node["metadata"], "name", "uid", "labels", "deletionTimestamp")
    status = _only(node.get("status", {}), "nodeInfo", "allocatable", "conditions")
    return {"metadata": metadata, "spec": node["spec"], "status": status, "is_simulated": is_simulated(node)}


def _pod_fields(pod: Tree) -> Tree | None:
    """Return what a pod adds to a fingerprint or to the running fractions, or None. A whole pod is far larger."""
    daemon = daemon_fields(pod)
    if caps.is_running(pod) and caps.holds_share(pod) and is_tenant(pod):
        return {"daemon": daemon, "fraction": FractionStart.of(pod)}
    return daemon and {"daemon": daemon}


def _only(tree: Tree, *keys: str) -> Tree:
    return {key: tree[key] for key in keys if key in tree}


def _problem(finding: Finding) -> Tree:
    return {"message": finding.message, "next_step": finding.next_step}


def _time(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="seconds")
