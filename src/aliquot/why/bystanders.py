"""Reads the pods that matter to a diagnosis only because they take room on a node. There may be 50,000."""

from collections.abc import Container
from functools import partial
from typing import NamedTuple

from aliquot.cluster import pods
from aliquot.cluster.caps import fields as cap_fields
from aliquot.kube import Cluster, kinds
from aliquot.util import objects
from aliquot.util.memo import by_content
from aliquot.util.trees import Tree
from aliquot.why import kept_fields
from aliquot.why.field_shapes import ShapeError, text, trim
from aliquot.why.kept_fields import METADATA, SHAPES, is_kept_variable

_ON_A_NODE = f"spec.nodeName!=,{pods.UNFINISHED}"
_OF_ONE_POD = ("nodeName", "hostname", "volumes")


class PlacedPods(NamedTuple):
    """The pods that have a node and have not ended, reduced, and what was wrong with each that is left out."""

    found: list[Tree]
    faults: list[ShapeError]


def list_placed_pods(cluster: Cluster, subjects: Container[str]) -> PlacedPods:
    """Return the pods of all nodes. Those that `subjects` has as namespace/name keep all that any rule reads."""
    reduce_bystander, faults = BystanderReducer(), []

    def keep(pod: Tree) -> Tree | None:
        try:
            if objects.full_name(pod) in subjects:
                return kept_fields.reduced(pod, kinds.POD)
            return reduce_bystander(pod)
        except ShapeError as error:
            faults.append(error)
            return None

    # No selector can narrow this list: a pod of any scheduler and with any labels may hold a GPU, or a node's last CPU.
    return PlacedPods(cluster.list(kinds.POD, fields=_ON_A_NODE, keep=keep), faults)


class BystanderReducer:
    """Reduces pods that an API server has listed. What the pods of a workload have in common is reduced once.

    The result equals `reduced(trim_if_ready(pod))`, but its parts are shared between pods, and must not be changed.
    """

    def __init__(self) -> None:
        self._reduce_template = by_content(SHAPES[kinds.POD]["spec"])
        common = {
            key: by_content(partial(trim, shape=METADATA[key]))
            for key in ("labels", "annotations", "ownerReferences")
        }
        self._shape = SHAPES[kinds.POD] | {
            "metadata": METADATA | common | {"creationTimestamp": text},
            "spec": self._reduce_spec,
        }

    def __call__(self, pod: Tree) -> Tree:
        return kept_fields.reduced(kept_fields.trim_if_ready(pod), kinds.POD, self._shape)

    def _reduce_spec(self, spec: Tree) -> Tree:
        """Return the reduced spec. What differs between replicas and is not kept anyway is dropped first."""
        template, has_mounts = dict(spec), False
        for key in _OF_ONE_POD:
            template.pop(key, None)
        for key in ("containers", "initContainers"):
            if spec.get(key):
                template[key] = containers = list(map(_without_unread_entries, spec[key]))
                has_mounts |= any(each.get("volumeMounts") for each in containers)
        if has_mounts:
            template["volumes"] = spec.get("volumes")
        reduced: Tree = self._reduce_template(template)
        return reduced | {"nodeName": spec["nodeName"]} if "nodeName" in spec else reduced


def _without_unread_entries(container: Tree) -> Tree:
    """Return a container without the variables and mounts that are not kept, such as that of its own token."""
    kept = dict(container)
    if variables := container.get("env"):
        kept["env"] = [each for each in variables if is_kept_variable(each["name"])]
    if container.get("volumeMounts"):
        kept["volumeMounts"] = cap_fields.mounts(container)
    return kept
