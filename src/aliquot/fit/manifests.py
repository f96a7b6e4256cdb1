"""This module reads the files that a user is about to apply."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from aliquot.errors import InputError
from aliquot.fit.workloads import PlannedWorkload, asks_for_gpus, workload_of
from aliquot.kube import kinds
from aliquot.upstream.workload_kinds import SCALER_MINIMUMS
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import some
from aliquot.why import field_shapes, kept_fields
from aliquot.why.dump import read_objects

DECIDING_KINDS = (kinds.QUEUE, kinds.PRIORITY_CLASS, kinds.POD_GROUP, kinds.TOPOLOGY, kinds.RESOURCE_CLAIM)
"""A manifest's objects of these kinds bear on where its pods can go."""

NO_TEMPLATE = (
    "Its controller builds the pods from other fields than a pod template. Check a Pod that is like them."
)

_RENDERERS = {
    "Chart.yaml": "helm template",
    **dict.fromkeys(("kustomization.yaml", "kustomization.yml"), "kubectl kustomize"),
}
_API_VERSION = re.compile(r"([a-z0-9][a-z0-9.-]*/)?[a-z0-9]+")


@dataclass(frozen=True)
class Manifest:
    """The objects of one or more files, in the order in which they would be applied."""

    workloads: list[PlannedWorkload]
    others: list[Tree]
    """The objects that create no pods. Each has a namespace, which a cluster-scoped one ignores."""

    @property
    def unjudged(self) -> list[str]:
        """The objects that ask for a GPU and have no pod template, so that nothing can be said of their pods."""
        return [
            f"{each['kind']} {objects.namespace(each)}/{name}"
            for each in filter(asks_for_gpus, self.others)
            for name in [dig(each, "metadata.name") or dig(each, "metadata.generateName", "")]
        ]

    def defines(self, kind: str, name: str, namespace: str | None = None) -> bool:
        """Return whether applying the manifest would create this object."""
        return any(
            (each["kind"], dig(each, "metadata.name")) == (kind, name)
            and namespace in (None, each["metadata"]["namespace"])
            for each in self.others
        )

    def defines_kind(self, kind: str) -> bool:
        """Return whether the manifest holds the CustomResourceDefinition of a kind."""
        definitions = (each for each in self.others if each["kind"] == kinds.CRD.kind)
        return any(dig(each, "spec.names.kind") == kind for each in definitions)


def read_manifest(paths: Sequence[Path], namespace: str | None = None, default: str = "default") -> Manifest:
    """Return the manifest in these files and folders, or raise InputError.

    As with kubectl, an object that names no namespace goes to `namespace` or else `default`, and a workload that names
    another than `namespace` is an error.
    """
    workloads: dict[str | int, PlannedWorkload] = {}
    others, placed = [], []
    _refuse_unrendered(paths)
    for path, item in read_objects(paths):
        with _naming(path, item):
            placed.append((path, _placed(item, namespace or default)))
    scalers = [item for _, item in placed if item["kind"] in SCALER_MINIMUMS]
    for path, item in placed:
        with _naming(path, item):
            if (workload := workload_of(item, scalers)) is None:
                if (kind := kept_fields.kind_of(item)) in DECIDING_KINDS:
                    kept_fields.reduced(item, kind)
                others.append(item)
                continue
        if namespace and workload.namespace != namespace:
            raise InputError(f"{path}: {workload} is not in the namespace {namespace}, which -n names")
        # A later object of the same name replaces the earlier, unless the API server is to choose the name.
        workloads[str(workload) if "name" in item["metadata"] else len(workloads)] = workload
    if not workloads:
        found = some({str(each["kind"]) for each in others}) or "no object"
        found += f". {NO_TEMPLATE}" * any(map(asks_for_gpus, others))
        raise InputError(
            f"{some(map(str, paths), 3)}: expected a Pod or a workload with a pod template, found {found}"
        )
    return Manifest(list(workloads.values()), others)


@contextmanager
def _naming(path: Path, item: Tree) -> Iterator[None]:
    try:
        yield
    except field_shapes.ShapeError as error:
        name = dig(item, "metadata.name") or "without a name"
        raise InputError(f"{path}: {item['kind']} {name}: {error}") from None


def _refuse_unrendered(paths: Sequence[Path]) -> None:
    """Refuse a chart or a kustomization, whose files are not what would be applied."""
    for path, (name, command) in product(paths, _RENDERERS.items()):
        if path.name == name or os.access(path / name, os.F_OK):
            folder = shlex.quote(str(path.parent if path.name == name else path))
            raise InputError(f"{path} has yet to be rendered. Run `{command} {folder} | aliquot fit -`.")


def _placed(item: Tree, namespace: str) -> Tree:
    """Return the object with its namespace, and without what `kubectl get` adds to one."""
    if not isinstance(item["kind"], str) or not _API_VERSION.fullmatch(str(item["apiVersion"])):
        raise field_shapes.ShapeError("an apiVersion such as apps/v1, and a kind such as Deployment")
    if not isinstance(metadata := item.get("metadata") or {}, dict):
        raise field_shapes.ShapeError("a mapping in metadata")
    added = ("uid", "resourceVersion", "creationTimestamp", "managedFields", "generation")
    own = {key: value for key, value in metadata.items() if key not in added and value is not None}
    placed = item | {"metadata": own | {"namespace": own.get("namespace") or namespace}}
    return {key: value for key, value in placed.items() if key != "status"}
