"""From a pod up to its workload, and back."""

from collections.abc import Iterator

from aliquot.cluster import pods
from aliquot.kube.kinds import Kind
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.why import kept_fields
from aliquot.why.snapshot import Snapshot
from aliquot.why.target import Target

_DEEPEST = 10


def owner_of(item: Tree) -> Tree | None:
    return pods.controller(item) or next(iter(dig(item, "metadata.ownerReferences", [])), None)


def lineage(snapshot: Snapshot, item: Tree) -> Iterator[tuple[Tree, Tree | None]]:
    """Each owner reference upwards with its object, as far as the first that was not seen."""
    namespace = objects.namespace(item)
    for _ in range(_DEEPEST):
        if not (reference := owner_of(item)):
            return
        kind = kept_fields.kind_of(reference)
        owner = snapshot.peek(kind, reference["name"], namespace) if kind else None
        yield reference, owner
        if owner is None:
            return
        item = owner


def owned(snapshot: Snapshot, target: Target, kind: Kind) -> list[Tree]:
    """The objects of a kind that the target owns, at any depth."""

    def is_target(reference: Tree, owner: Tree | None, item: Tree) -> bool:
        word = reference["kind"].lower()
        if (word, target.word, owner) == ("replicaset", "deployment", None):  # its name gives its owner away
            # Source: kubernetes/api@v0.34.3 apps/v1/types.go
            return bool(reference["name"] == f"{target.name}-{objects.labels(item).get('pod-template-hash')}")
        return target.word in (word, f"{word}s") and reference["name"] == target.name

    return [
        item
        for item in snapshot.seen(kind, target.namespace)
        if any(is_target(reference, owner, item) for reference, owner in lineage(snapshot, item))
    ]
