"""Evicts the GPU pods from one node.

The GPU Operator cannot do this. A fraction requests no GPU, so the operator overlooks it, and its
reservation pod has no controller, so the node would fail.
"""

from collections.abc import Iterator

from aliquot.cluster import pods
from aliquot.deploy.gates.waiting import UnmetCondition
from aliquot.deploy.plan.disruptions import is_evicted
from aliquot.kube import ApiError, Cluster, kinds
from aliquot.util import objects


def clear(cluster: Cluster, node: str) -> Iterator[UnmetCondition]:
    """Ask every GPU pod that is still on the node to go, and yield those that remain."""
    here = list(filter(is_evicted, cluster.list(kinds.POD, fields=f"spec.nodeName={node}")))
    tenants = [pod for pod in here if not pods.is_reservation(pod)]
    # Reservations go last. KAI's binder would answer their loss by deleting the fractions, past any budget.
    for pod in tenants or here:
        subject = f"pod {objects.full_name(pod)} on {node}"
        try:
            if not objects.is_deleting(pod):
                cluster.evict(pod)
        except ApiError as error:
            if error.status not in (429, 500):  # A disruption budget refuses, or the pod has two.
                raise
            yield UnmetCondition(
                subject,
                "its eviction",
                error.message,
                "Change its PodDisruptionBudget to allow an eviction, or stop the pod.",
                predicate=f"cannot be evicted: {error.message.removesuffix('.')}",
            )
        else:
            yield UnmetCondition(
                subject,
                "it to be gone",
                "that it is still terminating",
                suspects=(pod,),
                predicate="was evicted, and is still terminating",
            )
