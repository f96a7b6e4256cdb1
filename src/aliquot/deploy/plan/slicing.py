"""Plans which nodes select another time-slicing profile, and finds what that does to the pods on them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from aliquot.cluster import nodes, pods
from aliquot.cluster.nodes import replicas_on
from aliquot.deploy.plan.consent import digest
from aliquot.deploy.plan.model import Disruption, MetadataPatch, Step
from aliquot.deploy.plan.state import ClusterState, Tenants
from aliquot.kube import kinds
from aliquot.model.spec import GPU_OPERATOR, GPU_POOLS, Pool, Spec
from aliquot.upstream.node_labels import PROFILE_LABEL
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import count, some
from aliquot.values import time_slicing

_MOST_NAMES = 25


def edits(
    pools: Sequence[Pool], every_node: Iterable[Tree], *, restarts_readers: bool = False
) -> tuple[MetadataPatch, ...]:
    """Return the changes to the nodes' profile label. Outside the time-sliced pools, only ours is taken off.

    With `restarts_readers`, a node that leaves a profile of ours also gets a new device plugin and GFD.
    """
    found = []
    for node in every_node:
        now, wanted = time_slicing.selected_by(node), time_slicing.profile_of(nodes.pool_of(node, pools))
        if now != wanted and (wanted or time_slicing.is_ours(now)) and not objects.is_deleting(node):
            what = f"label {PROFILE_LABEL}={wanted}" if wanted else f"remove the label {PROFILE_LABEL}={now}"
            restarts = restarts_readers and time_slicing.is_ours(now)
            labels = {"labels": {PROFILE_LABEL: wanted}}
            found.append(MetadataPatch(kinds.NODE, objects.name(node), labels, what, restarts))
    return tuple(found)


def disruptions(
    spec: Spec, state: ClusterState, steps: Mapping[str, Step], tenants: Tenants
) -> Iterator[Disruption]:
    """Yield one disruption if the number of slices changes on a node that has GPU pods."""
    changes = _changing_nodes(spec, state, steps)
    affected = [
        objects.full_name(pod)
        for pod in tenants.gpu_pods
        if dig(pod, "spec.nodeName") in changes and not pods.is_reservation(pod)
    ]
    if affected:
        target = ",".join(f"{pool.name}={pool.replicas}" for pool in spec.pools if pool.replicas) or "none"
        described = (f"{name} ({old} -> {new})" for name, (old, new) in changes.items())
        yield Disruption(
            "time_slicing",
            target,
            digest(changes),
            f"The slices of each GPU change on {count(len(changes), 'node')} with running GPU pods. aliquot deletes "
            "none, but the kubelet loses count of the devices that they hold: new pods may join their cards, and "
            "they may be refused when the kubelet restarts.",
            (f"nodes: {some(described, _MOST_NAMES)}", f"GPU pods: {some(affected, _MOST_NAMES)}"),
        )


def _changing_nodes(spec: Spec, state: ClusterState, steps: Mapping[str, Step]) -> dict[str, tuple[int, int]]:
    """Return the replicas of each node's GPUs now and afterwards, where they differ."""
    relabelled = {edit.name for step in steps.values() for edit in step.edits if edit.kind == kinds.NODE}
    # A node that has its label already changes when its profile arrives.
    brings_profiles = (GPU_OPERATOR in steps and steps[GPU_OPERATOR].has_work) or (
        GPU_POOLS in steps and steps[GPU_POOLS].runs_helm
    )
    changes = {}
    for node in state.nodes if relabelled or brings_profiles else ():
        pool = nodes.pool_of(node, spec.pools)
        old, new = replicas_on(node), (pool and pool.replicas) or 1
        if old != new and (objects.name(node) in relabelled or (brings_profiles and new > 1)):
            changes[objects.name(node)] = old, new
    return changes
