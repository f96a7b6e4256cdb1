"""Every node and every pod of a cluster, cut down page by page so that ten thousand fit in memory."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from aliquot.cluster import pods
from aliquot.kube import Cluster, kinds
from aliquot.upstream.pod_keys import HAMI_LIMIT, PRELOAD_FILE
from aliquot.util import objects
from aliquot.util.trees import Tree

# Source: kubernetes/api@v0.34.3 core/v1/annotation_key_constants.go
_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_CONDITIONS = ("Ready", "PodScheduled")


@contextmanager
def without_collecting() -> Iterator[None]:
    """Decoded JSON has no cycles, and Python's search for them would take twice as long as the decoding."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@without_collecting()
def read_nodes(cluster: Cluster) -> list[Tree]:
    """Whole, but for their lists of images."""
    return cluster.list(kinds.NODE, keep=_without_images)


@without_collecting()
def read_pods(
    cluster: Cluster,
    namespace: str | None = None,
    *,
    labels: str | None = None,
    fields: str | None = None,
    only: Callable[[Tree], object] = lambda _: True,
) -> list[Tree]:
    """With the fields that `slim` keeps. `only` sees each pod whole."""
    return cluster.list(
        kinds.POD, namespace, labels=labels, fields=fields, keep=lambda pod: slim(pod) if only(pod) else None
    )


def slim(pod: Tree) -> Tree:
    """Whose it is, where it runs, what it asks for and whether it is Ready.

    Of variables and mounts only HAMi's stay, and of volumes one emptyDir, which shows that an eviction loses data.
    A Ready pod with no GPU, as most are, also loses its selectors and the states of its containers.
    """
    spec, status = pod["spec"], pod.get("status", {})
    objects.annotations(pod).pop(_APPLIED, None)
    kept_spec = _fields(spec, "nodeName", "schedulerName")
    kept_status = _fields(status, "phase") | {
        "conditions": [
            _fields(each, "type", "status")
            for each in status.get("conditions", ())
            if each["type"] in _CONDITIONS
        ]
    }
    for key in _fields(spec, "containers", "initContainers"):
        kept_spec[key] = list(map(_container, spec[key]))
    if pods.trouble(pod) or pods.asks_for_fraction(pod) or pods.requests_gpus(pod):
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
    return _fields(container | hami, "name", "image", "resources", *hami)


def _without_images(node: Tree) -> Tree:
    node.get("status", {}).pop("images", None)
    return node


def _fields(tree: Tree, *keys: str) -> Tree:
    """Those that are not empty."""
    return {key: tree[key] for key in keys if tree.get(key)}
