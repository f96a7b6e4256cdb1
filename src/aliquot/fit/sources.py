"""This module gets what a prediction needs from a cluster, and fits a snapshot to the manifest."""

from dataclasses import dataclass

from aliquot.fit import dry_run, pod_fields
from aliquot.fit.bookings import ObservedKai, copy_of
from aliquot.fit.dry_run import ServerAnswers
from aliquot.fit.manifests import DECIDING_KINDS, Manifest
from aliquot.fit.planned_pod import with_owners_labels
from aliquot.fit.workloads import PlannedWorkload
from aliquot.kube import Cluster, kinds
from aliquot.model.spec import KAI_SCHEDULER, Spec
from aliquot.upstream.karpenter import POOL_LABEL
from aliquot.upstream.object_names import KAI_NAMESPACE
from aliquot.util import objects
from aliquot.util.wording import count
from aliquot.why import kept_fields
from aliquot.why.collection import gather_for_new_pods
from aliquot.why.snapshot import ANYWHERE, NOT_IN_FILES, InventoryFacts, Scope, Snapshot
from aliquot.why.stack import ObservedStack


@dataclass(frozen=True)
class ClusterReading:
    """All that a cluster said about a manifest."""

    snapshot: Snapshot
    answers: dict[PlannedWorkload, ServerAnswers]
    kai: ObservedKai


def read_cluster(cluster: Cluster, manifest: Manifest, spec: Spec | None) -> ClusterReading:
    """Dry-run the workloads, and read what their pods' fate depends on. Nothing is stored in the cluster."""
    answers = {each: dry_run.ask_server(cluster, manifest, each) for each in manifest.workloads}
    planned = [
        (
            each.target,
            with_owners_labels(each, pod_fields.for_rules(answers[each].admitted.get(one, one.pod))),
        )
        for each in manifest.workloads
        for one in each.pod_sets
    ]
    facts = (
        InventoryFacts(spec.pools, spec.pool_policy_exempt, spec.node_admission_taint)
        if spec
        else InventoryFacts()
    )
    kai_namespace = spec.components[KAI_SCHEDULER].namespace if spec else KAI_NAMESPACE
    snapshot = gather_for_new_pods(cluster, planned, kai_namespace, facts.admission_taint)
    snapshot.inventory = facts
    stack = ObservedStack(snapshot)
    is_hidden = snapshot.refused and not (stack.mode and stack.version)
    return ClusterReading(
        snapshot,
        answers,
        ObservedKai(*dry_run.observe_kai(cluster, manifest)) if is_hidden else ObservedKai(),
    )


def with_new_objects(snapshot: Snapshot, manifest: Manifest) -> tuple[Snapshot, list[str]]:
    """Return a copy of the snapshot that has the manifest's queues and the like, and what it assumes."""
    seen, assumed = copy_of(snapshot, snapshot), []
    if snapshot.is_from_kubectl:
        assumed += _take_as_complete(seen)
    for item in manifest.others:
        if (kind := kept_fields.kind_of(item)) in DECIDING_KINDS:
            status = (
                seen.peek(kind, objects.name(item), objects.namespace(item) * kind.namespaced) or {}
            ).get("status", {})
            seen.add(kind, kept_fields.reduced(item, kind) | {"status": status})
    return seen, assumed


def _take_as_complete(seen: Snapshot) -> list[str]:
    """Take kubectl's output to hold all objects of each kind that it has any of. It does not say what was asked for."""
    for kind in kept_fields.SHAPES:
        if found := seen.seen(kind):
            seen.covered |= {Scope(kind.kind, objects.namespace(each)) for each in found}
        elif kind is not kinds.NODE_POOL:
            seen.refused[Scope(kind.kind)] = NOT_IN_FILES
    nodes, pods = seen.seen(kinds.NODE), seen.seen(kinds.POD)
    seen.covered |= {Scope(kinds.POD.kind, ANYWHERE)} if pods else set()
    seen.refused[Scope(kinds.POD.kind, ANYWHERE)] = NOT_IN_FILES
    if not any(POOL_LABEL in objects.labels(node) for node in nodes):
        seen.covered.add(Scope(kinds.NODE_POOL.kind))
    queues = count(len(seen.seen(kinds.QUEUE)), "queue")
    return [
        f"the files hold the whole cluster: {count(len(nodes), 'node')}, {count(len(pods), 'pod')} and {queues}"
    ]
