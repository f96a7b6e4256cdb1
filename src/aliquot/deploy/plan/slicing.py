"""Which nodes must select another time-slicing profile, and what that does to the pods on them."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from aliquot.cluster import nodes, pods
from aliquot.cluster.facts import Facts
from aliquot.cluster.nodes import replicas_on
from aliquot.deploy.plan.consent import digest
from aliquot.deploy.plan.model import Disruption, MetadataPatch, Step
from aliquot.kube import Cluster, kinds
from aliquot.model.spec import GPU_OPERATOR, GPU_POOLS, Pool, Spec
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import count, some
from aliquot.values import time_slicing
from aliquot.values.time_slicing import PROFILE_LABEL

_MOST_NAMES = 25
# Source: NVIDIA/gpu-operator@v26.7.0 assets/state-device-plugin/0500_daemonset.yaml assets/gpu-feature-discovery/0500_daemonset.yaml
_PROFILE_READERS = "app in (nvidia-device-plugin-daemonset,gpu-feature-discovery)"


def edits(
    pools: Sequence[Pool], every_node: Iterable[Tree], *, restarts_readers: bool = False
) -> tuple[MetadataPatch, ...]:
    """Return the changes to the nodes' profile label. Outside the time-sliced pools, only ours is taken off.

    With `restarts_readers`, an edit also says where `restart_profile_readers` will follow it.
    """
    found = []
    for node in every_node:
        now, wanted = time_slicing.selected_by(node), time_slicing.profile_of(nodes.pool_of(node, pools))
        if now != wanted and (wanted or time_slicing.is_ours(now)) and not objects.is_deleting(node):
            what = f"label {PROFILE_LABEL}={wanted}" if wanted else f"remove the label {PROFILE_LABEL}={now}"
            if restarts_readers and time_slicing.is_ours(now):
                what += ", and restart its device plugin and GFD"
            found.append(
                MetadataPatch(kinds.NODE, objects.name(node), {"labels": {PROFILE_LABEL: wanted}}, what)
            )
    return tuple(found)


def restart_profile_readers(cluster: Cluster, namespace: str, node_names: Collection[str]) -> None:
    """Delete the pods of the device plugin and GFD on nodes that have left one of our profiles.

    That profile leaves the ConfigMap in the same run. config-manager cannot replace its link to a file that is
    gone (`updateSymlink` in the plugin's cmd/config-manager/main.go), and crashes until its pod is replaced.
    Running GPU pods keep their devices.
    """
    for pod in cluster.list(kinds.POD, namespace, labels=_PROFILE_READERS) if node_names else ():
        if dig(pod, "spec.nodeName") in node_names and not objects.is_deleting(pod):
            cluster.delete(kinds.POD, objects.name(pod), namespace, uid=pod["metadata"]["uid"])


def leaving_our_profiles(relabelling: Iterable[MetadataPatch], every_node: Iterable[Tree]) -> set[str]:
    """Return the names of the nodes that these edits take off a profile of ours."""
    on_ours = {
        objects.name(node) for node in every_node if time_slicing.is_ours(time_slicing.selected_by(node))
    }
    return on_ours & {edit.name for edit in relabelling}


def disruptions(spec: Spec, steps: dict[str, Step], facts: Facts) -> Iterator[Disruption]:
    changes = _changing_nodes(spec, steps, facts)
    affected = [
        objects.full_name(pod)
        for pod in (facts.gpu_pods if changes else ())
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


def _changing_nodes(spec: Spec, steps: dict[str, Step], facts: Facts) -> dict[str, tuple[int, int]]:
    """Replicas now and afterwards. A node that has its label already changes when its profile arrives."""
    if GPU_POOLS not in steps:
        return {}
    relabelled = {edit.name for edit in steps[GPU_POOLS].edits}
    brings_profiles = steps[GPU_OPERATOR].has_work or steps[GPU_POOLS].runs_helm
    changes = {}
    for node in facts.nodes:
        pool = nodes.pool_of(node, spec.pools)
        old, new = replicas_on(node), (pool and pool.replicas) or 1
        if old != new and (objects.name(node) in relabelled or (brings_profiles and new > 1)):
            changes[objects.name(node)] = old, new
    return changes
