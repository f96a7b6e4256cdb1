"""Taking the GPU pods off one node.

The GPU Operator cannot: a fraction asks for no GPU, so it is not chosen, and its reservation pod has no
controller, so the node would fail.
"""

from collections.abc import Iterator

from aliquot.cluster import pods
from aliquot.deploy.gates.waiting import UnmetCondition
from aliquot.kube import ApiError, Cluster, kinds
from aliquot.util import objects
from aliquot.util.trees import Tree, dig


def is_pinned(pod: Tree) -> bool:
    """Whether an eviction would only bring it back."""
    return dig(pods.controller(pod), "kind") in ("DaemonSet", "Node")


def is_evicted(pod: Tree) -> bool:
    """Whether a driver restart costs this pod its place."""
    return (
        (pods.is_fraction(pod) or pods.requests_gpus(pod)) and not is_pinned(pod) and not pods.has_ended(pod)
    )


def clear(cluster: Cluster, node: str) -> Iterator[UnmetCondition]:
    """Ask every GPU pod that is still on the node to go, and say which remain."""
    here = list(filter(is_evicted, cluster.list(kinds.POD, fields=f"spec.nodeName={node}")))
    tenants = [pod for pod in here if not pods.is_reservation(pod)]
    # Reservations go last. KAI's binder would answer their loss by deleting the fractions, past any budget.
    for pod in tenants or here:
        subject = f"pod {objects.full_name(pod)} on {node}"
        try:
            if not objects.is_deleting(pod):
                cluster.evict(pod)
        except ApiError as error:
            if error.status not in (429, 500):  # a budget refuses, or there are two for one pod
                raise
            yield UnmetCondition(
                subject, "its eviction", error.message, "Give its PodDisruptionBudget room, or stop it."
            )
        else:
            yield UnmetCondition(subject, "it to go", "it terminating", suspects=(pod,))
