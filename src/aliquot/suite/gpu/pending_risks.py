"""Decides whether a pod may be left Pending, which could buy a node, stall the binder or evict a tenant."""

from collections.abc import Iterator
from contextlib import contextmanager

from aliquot.kube import kinds
from aliquot.suite.cluster.cluster_under_test import ClusterUnderTest
from aliquot.suite.declaration import OptIn
from aliquot.suite.outcomes import NotApplicable
from aliquot.suite.pods.manifests import NAMESPACE
from aliquot.suite.waiting import wait_for
from aliquot.util import objects
from aliquot.util.trees import Tree


def of_pending(cluster: ClusterUnderTest, node: str) -> str | None:
    """Return the harm that a Pending pod tied to this node could do, or None if it could do none."""
    if cluster.has_scale_adjuster:
        return "KAI's scale adjuster could buy a node for it"
    return _risk_of_eviction(cluster, node)


@contextmanager
def pending_on_purpose(cluster: ClusterUnderTest, node: str) -> Iterator[None]:
    """End the check unless a pod may be left Pending. The block must delete its pods at KAI's first decision."""
    if eviction := _risk_of_eviction(cluster, node):
        raise NotApplicable(f"it would leave a pod Pending, and {eviction}")
    if (risk := of_pending(cluster, node)) and OptIn.PENDING not in cluster.options.opted_in:
        raise NotApplicable(f"it would leave a pod Pending, and {risk}. It runs with --opt-in pending")
    yield
    await_no_scaling_pod(cluster)


def await_no_scaling_pod(cluster: ClusterUnderTest) -> None:
    """Wait until the suite's scaling pods are gone. While one is unschedulable, KAI opens no new shared GPU."""
    if not cluster.has_scale_adjuster:
        return

    def ours(pods: list[Tree]) -> str | None:
        return ", ".join(name for pod in pods if (name := objects.name(pod)).startswith(NAMESPACE)) or None

    namespace = scaling_namespace(cluster)
    what = f"KAI to remove the suite's scaling pods from {namespace}"
    wait_for(cluster.api, what, ours, kinds.POD, namespace, seconds=cluster.timeouts.release)


def scaling_namespace(cluster: ClusterUnderTest) -> str:
    """Return the namespace in which KAI's scale adjuster makes its pods."""
    return cluster.installed.kai.scaling_namespace


def _risk_of_eviction(cluster: ClusterUnderTest, node: str) -> str | None:
    # The suite's pods are tied to one node, so only an eviction there could make room for them.
    if not cluster.has_preemption_delay and cluster.occupancy(node).tenants:
        return f"KAI before v0.17 could evict a tenant of {node} to make room"
    return None
