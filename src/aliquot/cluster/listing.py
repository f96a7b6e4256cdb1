"""These functions list all nodes or pods of a cluster, cut down page by page so that they fit in memory."""

from collections.abc import Callable
from typing import Any

from aliquot.cluster import pods
from aliquot.cluster.caps import fields as cap_fields
from aliquot.cluster.gpu_requests import read_gpu_request
from aliquot.kube import Cluster, kinds
from aliquot.upstream.pod_keys import LAST_APPLIED_ANNOTATION
from aliquot.util import objects
from aliquot.util.memo import by_content
from aliquot.util.trees import Tree

_CONDITIONS = ("Ready", "PodScheduled")
_COMMON_PARTS = {
    "metadata": ("labels", "ownerReferences"),
    "spec": ("containers", "initContainers", "nodeSelector", "volumes"),
    "status": ("conditions",),
}


def read_nodes(cluster: Cluster) -> list[Tree]:
    """Return the nodes without `status.images`, which is large and unused."""
    return cluster.list(kinds.NODE, keep=without_images)


def read_pods(
    cluster: Cluster,
    namespace: str | None = None,
    *,
    labels: str | None = None,
    fields: str | None = None,
    only: Callable[[Tree], object] = lambda _: True,
) -> list[Tree]:
    """Return the pods that `only` accepts, with the fields that `slim` keeps. `only` is given each pod whole.

    Pods may share their equal parts, so copy a part before you change it.
    """
    share = by_content(lambda part: part)

    def keep(pod: Tree) -> Tree | None:
        return _with_shared_parts(slim(pod), share) if only(pod) else None

    return cluster.list(kinds.POD, namespace, labels=labels, fields=fields, keep=keep)


def _with_shared_parts(pod: Tree, share: Callable[[Any], Any]) -> Tree:
    """Replace each part that a workload's pods have in common by one copy, which halves the memory of a long list."""
    for section, keys in _COMMON_PARTS.items():
        fields = pod[section]
        for key in keys:
            if key in fields:
                fields[key] = share(fields[key])
    return pod


def slim(pod: Tree) -> Tree:
    """Return a pod with only its metadata, its node, its requests and what shows whether it is Ready.

    Of variables, mounts and volumes it keeps what bears on its cap, and one emptyDir, which shows that an eviction
    loses data. A Ready pod with no GPU, as most are, also loses its selectors and the states of running containers.
    """
    spec, status = pod["spec"], pod.get("status", {})
    objects.annotations(pod).pop(LAST_APPLIED_ANNOTATION, None)
    kept_spec = _fields(
        spec, "nodeName", "schedulerName", "resourceClaims", "overhead", "runtimeClassName", "restartPolicy"
    )
    kept_status = _fields(status, "phase") | {
        "conditions": [
            _fields(each, "type", "status")
            for each in status.get("conditions", ())
            if each["type"] in _CONDITIONS
        ]
    }
    for key in _fields(spec, "containers", "initContainers", "ephemeralContainers"):
        kept_spec[key] = list(map(_container, spec[key]))
    request = read_gpu_request(pod)
    is_notable = (
        request.has_fraction_annotation or request.has_gpu_devices or request.claims or pods.trouble(pod)
    )
    if is_notable:
        kept_spec |= _fields(spec, "nodeSelector", "affinity")
        scratch = [each for each in spec.get("volumes", ()) if "emptyDir" in each][:1]
        kept_spec["volumes"] = scratch + cap_fields.preload_volumes(pod)
    for key in _fields(status, *pods.STATUS_LISTS):
        if kept := [each for each in status[key] if is_notable or "terminated" in each.get("state", ())]:
            kept_status[key] = [_fields(each, "name", "ready", "state", "restartCount") for each in kept]
    return pod | {"spec": kept_spec, "status": kept_status}


def _container(container: Tree) -> Tree:
    usual = _fields(container, "name", "image", "resources", "restartPolicy")
    return usual | cap_fields.container_fields(container)


def without_images(node: Tree) -> Tree:
    """Drop the node's list of images, and return the node."""
    node.get("status", {}).pop("images", None)
    return node


def _fields(tree: Tree, *keys: str) -> Tree:
    """Return those of the named fields that are not empty."""
    return {key: tree[key] for key in keys if tree.get(key)}
