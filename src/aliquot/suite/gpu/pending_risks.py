"""What a pod that is left Pending can do to others: buy a node, stall the binder, or evict a tenant."""

from collections.abc import Iterator
from contextlib import contextmanager

from aliquot.kube import kinds
from aliquot.suite.cluster.cluster_under_test import ClusterUnderTest
from aliquot.suite.declaration import OptIn
from aliquot.suite.outcomes import NotApplicable
from aliquot.suite.pods.manifests import NAMESPACE
from aliquot.suite.waiting import wait_for
from aliquot.upstream.pod_keys import SCALING_NAMESPACE
from aliquot.util import objects
from aliquot.util.trees import Tree, dig


def of_pending(cluster: ClusterUnderTest, node: str) -> str | None:
    if cluster.has_scale_adjuster:
        return "KAI's scale adjuster could buy a node for it"
    return _of_eviction(cluster, node)


@contextmanager
def pending_on_purpose(cluster: ClusterUnderTest, node: str) -> Iterator[None]:
    """Stops the check where that is not safe. The block must delete its pods at KAI's first verdict."""
    if eviction := _of_eviction(cluster, node):
        raise NotApplicable(f"it would leave a pod Pending, and {eviction}")
    if (hazard := of_pending(cluster, node)) and OptIn.PENDING not in cluster.options.opted_in:
        raise NotApplicable(f"it would leave a pod Pending, and {hazard}. It runs with --opt-in pending")
    yield
    await_no_scaling_pod(cluster)


def await_no_scaling_pod(cluster: ClusterUnderTest) -> None:
    """While one is unschedulable, KAI's binder opens no new shared GPU anywhere."""
    if not cluster.has_scale_adjuster:
        return

    def ours(pods: list[Tree]) -> str | None:
        return ", ".join(name for pod in pods if (name := objects.name(pod)).startswith(NAMESPACE)) or None

    namespace = scaling_namespace(cluster)
    what = f"KAI to remove the suite's scaling pods from {namespace}"
    wait_for(cluster.cluster, what, ours, kinds.POD, namespace, seconds=cluster.timeouts.release)


def scaling_namespace(cluster: ClusterUnderTest) -> str:
    return str(dig(cluster.kai_config, "spec.nodeScaleAdjuster.args.nodeScaleNamespace", SCALING_NAMESPACE))


def _of_eviction(cluster: ClusterUnderTest, node: str) -> str | None:
    """The suite's pods are tied to one node, so only an eviction there could make room for them."""
    if not cluster.has_preemption_delay and cluster.survey(node).tenants:
        return f"KAI before v0.17 could evict a tenant of {node} to make room"
    return None
