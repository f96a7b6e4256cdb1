"""These functions list all nodes or pods of a cluster, cut down page by page so that they fit in memory."""

from collections.abc import Callable

from aliquot.cluster import pods
from aliquot.cluster.gpu_requests import read_gpu_request
from aliquot.kube import Cluster, kinds
from aliquot.upstream.pod_keys import HAMI_LIMIT, LAST_APPLIED_ANNOTATION, PRELOAD_FILE
from aliquot.util import objects
from aliquot.util.trees import Tree

_CONDITIONS = ("Ready", "PodScheduled")


def read_nodes(cluster: Cluster) -> list[Tree]:
    """Return the nodes without `status.images`, which is large and unused."""
    return cluster.list(kinds.NODE, keep=_without_images)


def read_pods(
    cluster: Cluster,
    namespace: str | None = None,
    *,
    labels: str | None = None,
    fields: str | None = None,
    only: Callable[[Tree], object] = lambda _: True,
) -> list[Tree]:
    """Return the pods that `only` accepts, with the fields that `slim` keeps. `only` is given each pod whole."""
    return cluster.list(
        kinds.POD, namespace, labels=labels, fields=fields, keep=lambda pod: slim(pod) if only(pod) else None
    )


def slim(pod: Tree) -> Tree:
    """Return a pod with only its metadata, its node, its requests and what shows whether it is Ready.

    Of variables and mounts only HAMi's stay, and of volumes one emptyDir, which shows that an eviction loses data.
    A Ready pod with no GPU, as most are, also loses its selectors and the states of its containers.
    """
    spec, status = pod["spec"], pod.get("status", {})
    objects.annotations(pod).pop(LAST_APPLIED_ANNOTATION, None)
    kept_spec = _fields(spec, "nodeName", "schedulerName", "resourceClaims", "overhead")
    kept_status = _fields(status, "phase") | {
        "conditions": [
            _fields(each, "type", "status")
            for each in status.get("conditions", ())
            if each["type"] in _CONDITIONS
        ]
    }
    for key in _fields(spec, "containers", "initContainers"):
        kept_spec[key] = list(map(_container, spec[key]))
    request = read_gpu_request(pod)
    if request.has_fraction_annotation or request.has_gpu_devices or request.claims or pods.trouble(pod):
        kept_spec |= _fields(spec, "nodeSelector", "affinity")
        kept_spec["volumes"] = [each for each in spec.get("volumes", ()) if "emptyDir" in each][:1]
        for key in _fields(status, "containerStatuses", "initContainerStatuses"):
            kept_status[key] = [_fields(each, "name", "ready", "state") for each in status[key]]
    return pod | {"spec": kept_spec, "status": kept_status}


def _container(container: Tree) -> Tree:
    hami = {
        "env": [each for each in container.get("env", ()) if each["name"] == HAMI_LIMIT],
        "volumeMounts": [
            each for each in container.get("volumeMounts", ()) if each["mountPath"] == PRELOAD_FILE
        ],
    }
    return _fields(container | hami, "name", "image", "resources", "restartPolicy", *hami)


def _without_images(node: Tree) -> Tree:
    node.get("status", {}).pop("images", None)
    return node


def _fields(tree: Tree, *keys: str) -> Tree:
    """Return those of the named fields that are not empty."""
    return {key: tree[key] for key in keys if tree.get(key)}
