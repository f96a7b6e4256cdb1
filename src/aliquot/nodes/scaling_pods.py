"""Keeps the tenants that wait for a closed node from blocking its proof.

KAI's scale adjuster makes a scaling pod for a waiting fraction, and while one is unschedulable the binder opens no
shared GPU anywhere. The pod waits for the taint to go, the taint for the proof, and the proof for the binder. So
scaling pods are given the toleration. One never calls CUDA, and ends as soon as a node has taken it.
"""

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/binder/binding/resourcereservation/resource_reservation.go
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/nodescaleadjuster/scaler/scaler.go cmd/scalingpod/main.go

from aliquot.cluster import pods
from aliquot.cluster.node_admission import taint
from aliquot.kube import ApiError, Cluster, kinds
from aliquot.model.spec import Spec
from aliquot.suite.outcomes import Untested
from aliquot.suite.waiting import TimedOut, wait_for
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import some


def let_through(cluster: Cluster, spec: Spec, namespace: str) -> None:
    """Add the admission toleration to each scaling pod that no node has taken."""
    for pod in cluster.list(kinds.POD, namespace):
        tolerations = dig(pod, "spec.tolerations", [])
        if dig(pod, "spec.nodeName") or objects.tolerates(tolerations, taint(spec.node_admission_taint)):
            continue
        changes = {"spec": {"tolerations": [*tolerations, *spec.admission_tolerations]}}
        try:
            cluster.patch(kinds.POD, objects.name(pod), changes, namespace)
        except ApiError as error:
            if error.status != 404:
                raise


def await_open_binder(cluster: Cluster, namespace: str, node: str, seconds: float) -> None:
    """Wait until no scaling pod stops the binder or holds a GPU of the node, or raise Untested."""

    def in_the_way(found: list[Tree]) -> str | None:
        unended = (pod for pod in found if not pods.has_ended(pod))
        return some(objects.name(pod) for pod in unended if dig(pod, "spec.nodeName") in (None, node)) or None

    try:
        wait_for(
            cluster,
            f"KAI's scaling pods in {namespace} to end",
            in_the_way,
            kinds.POD,
            namespace,
            seconds=seconds,
        )
    except TimedOut as late:
        raise Untested(
            f"KAI opens no shared GPU while a scaling pod is unschedulable: {late}.",
            "Run `aliquot why` on the waiting fractions that they are named after.",
        ) from None
