"""Lists the objects that must exist before a release and that outlive it, which are mostly namespaces."""

from collections.abc import Iterable, Iterator

from aliquot.deploy.plan.differences import departures
from aliquot.model.queues import QUEUE_LABEL_PREFIX
from aliquot.model.spec import (
    GPU_FRACTIONING,
    GPU_OPERATOR,
    GPU_POOLS,
    KAI_SCHEDULER,
    TENANCY,
    Component,
    Spec,
)
from aliquot.upstream.chart_objects import CRITICAL_CLASSES, KEEP
from aliquot.upstream.object_names import POD_SECURITY_LABEL
from aliquot.upstream.platforms import PLATFORMS
from aliquot.upstream.pod_keys import SCALING_NAMESPACE
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.values.enforcers import DAEMON_ACCOUNT

_CRITICAL_PODS = "10k"
"""Each GPU node runs about eight of them, and NFD one on every node."""


def namespace(
    name: str, labels: dict[str, str] | None = None, annotations: dict[str, str] | None = None
) -> Tree:
    metadata = {"name": name, "labels": labels or {}, "annotations": annotations or {}}
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}


def unmet(wanted: Iterable[Tree], live: Iterable[Tree]) -> tuple[Tree, ...]:
    """Return the wanted objects that are missing from the live ones, or that lack one of their fields there."""
    present = {(item["kind"], objects.full_name(item)): item for item in live}
    return tuple(
        item for item in wanted if any(departures(present.get((item["kind"], objects.full_name(item))), item))
    )


def of(component: Component, spec: Spec, values: Tree) -> Iterator[Tree]:
    """Yield the objects that must exist before the component's release is installed with these values."""
    if component.name == TENANCY:
        for name in dict.fromkeys(name for queue in spec.queues for name in queue.namespaces):
            queues = [queue.name for queue in spec.queues if name in queue.namespaces]
            yield namespace(name, {QUEUE_LABEL_PREFIX + queue: "true" for queue in queues})
    elif component.name == KAI_SCHEDULER:
        yield namespace(component.namespace)
        # If this namespace were left to the chart, every second upgrade would delete it.
        if dig(values, "global.clusterAutoscaling"):
            scaling = dig(values, "nodescaleadjuster.scalingPodNamespace", SCALING_NAMESPACE)
            yield namespace(scaling, annotations=KEEP)
    elif component.name != GPU_POOLS:  # That chart runs no pod.
        yield namespace(component.namespace, {POD_SECURITY_LABEL: "privileged"})

    if component.name == GPU_OPERATOR and PLATFORMS[spec.platform].rations_critical_priority:
        scope = {"operator": "In", "scopeName": "PriorityClass", "values": CRITICAL_CLASSES}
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
