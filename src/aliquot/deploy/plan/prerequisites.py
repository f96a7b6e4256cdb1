"""The objects that must exist before a release, and outlive it: namespaces, above all."""

from collections.abc import Iterator

from aliquot.deploy.plan.differences import departures
from aliquot.kube import Cluster
from aliquot.model.spec import (
    GPU_FRACTIONING,
    GPU_OPERATOR,
    GPU_POOLS,
    KAI_SCHEDULER,
    TENANCY,
    Component,
    Spec,
)
from aliquot.upstream.object_names import POD_SECURITY_LABEL
from aliquot.upstream.platforms import PLATFORMS
from aliquot.upstream.pod_keys import SCALING_NAMESPACE
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.values.enforcers import DAEMON_ACCOUNT

# Source: helm/helm@v4.2.0 pkg/kube/resource_policy.go
KEEP = {"helm.sh/resource-policy": "keep"}
QUEUE_LABEL_PREFIX = "queue.aliquot.dev/"

# Source: kubernetes/kubernetes@v1.29.0 pkg/apis/scheduling/types.go
_CRITICAL_CLASSES = ["system-node-critical", "system-cluster-critical"]
_CRITICAL_PODS = "10k"
"""Each GPU node runs about eight of them, and NFD one on every node."""


def namespace(
    name: str, labels: dict[str, str] | None = None, annotations: dict[str, str] | None = None
) -> Tree:
    metadata = {"name": name, "labels": labels or {}, "annotations": annotations or {}}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}


def unmet(cluster: Cluster, component: Component, spec: Spec, values: Tree) -> tuple[Tree, ...]:
    return tuple(item for item in _wanted(component, spec, values) if not _is_in_place(cluster, item))


def put_in_place(cluster: Cluster, item: Tree) -> None:
    """Create it, or add what it lacks and leave the rest: it may be someone else's."""
    kind, name, space = cluster.kind_of(item), objects.name(item), objects.namespace(item)
    if cluster.get(kind, name, space) is None:
        cluster.create(item)
    else:
        cluster.patch(kind, name, item, space)


def _is_in_place(cluster: Cluster, item: Tree) -> bool:
    live = cluster.get(cluster.kind_of(item), objects.name(item), objects.namespace(item))
    return live is not None and not any(departures(live, item))


def _wanted(component: Component, spec: Spec, values: Tree) -> Iterator[Tree]:
    if component.name == TENANCY:
        for name in dict.fromkeys(name for queue in spec.queues for name in queue.namespaces):
            queues = [queue.name for queue in spec.queues if name in queue.namespaces]
            yield namespace(name, {QUEUE_LABEL_PREFIX + queue: "true" for queue in queues})
    elif component.name == KAI_SCHEDULER:
        yield namespace(component.namespace)
        if dig(
            values, "global.clusterAutoscaling"
        ):  # left to the chart, every second upgrade would delete it
            scaling = dig(values, "nodescaleadjuster.scalingPodNamespace", SCALING_NAMESPACE)
            yield namespace(scaling, annotations=KEEP)
    elif component.name != GPU_POOLS:  # which runs no pod
        yield namespace(component.namespace, {POD_SECURITY_LABEL: "privileged"})

    if component.name == GPU_OPERATOR and PLATFORMS[spec.platform].rations_critical_priority:
        scope = {"operator": "In", "scopeName": "PriorityClass", "values": _CRITICAL_CLASSES}
        yield {
            "apiVersion": "v1",
            "kind": "ResourceQuota",
            "metadata": {"name": "aliquot-critical-pods", "namespace": component.namespace},
            "spec": {"hard": {"pods": _CRITICAL_PODS}, "scopeSelector": {"matchExpressions": [scope]}},
        }
    if component.name == GPU_FRACTIONING and dig(values, "daemonServiceAccount.name") == DAEMON_ACCOUNT:
        yield {
            "apiVersion": "v1",
            "kind": "ServiceAccount",
            "metadata": {"name": DAEMON_ACCOUNT, "namespace": component.namespace},
            "imagePullSecrets": spec.pull_secret_references,
        }
