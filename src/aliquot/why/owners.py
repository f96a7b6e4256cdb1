"""These functions follow owner references from a pod up to its workload, and back down."""

from collections.abc import Iterator

from aliquot.cluster import pods
from aliquot.kube.kinds import Kind
from aliquot.upstream.pod_keys import TEMPLATE_HASH_LABEL
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.why import kept_fields
from aliquot.why.snapshot import Snapshot
from aliquot.why.target import Target

MOST_ANCESTORS = 10


def owner_of(item: Tree) -> Tree | None:
    """Return the reference to an object's controller, or else to its first owner."""
    return pods.controller(item) or next(iter(dig(item, "metadata.ownerReferences", [])), None)


def owner_chain(snapshot: Snapshot, item: Tree) -> Iterator[tuple[Tree, Tree | None]]:
    """Yield each owner reference upwards with its object. The last has None if its object was not seen."""
    namespace = objects.namespace(item)
    for _ in range(MOST_ANCESTORS):
        if not (reference := owner_of(item)):
            return
        kind = kept_fields.kind_of(reference)
        owner = snapshot.peek(kind, reference["name"], namespace) if kind else None
        yield reference, owner
        if owner is None:
            return
        item = owner


def owned(snapshot: Snapshot, target: Target, kind: Kind) -> list[Tree]:
    """Return the objects of a kind that the target owns, at any depth."""

    def is_target(reference: Tree, owner: Tree | None, item: Tree) -> bool:
        kind_name, uid = reference["kind"].lower(), dig(owner, "metadata.uid")
        if uid and reference.get("uid", uid) != uid:  # it is left over from an earlier workload of that name
            return False
        if (kind_name, target.kind_name, owner) == (
            "replicaset",
            "deployment",
            None,
        ):  # its name gives its owner away
            return bool(reference["name"] == f"{target.name}-{objects.labels(item).get(TEMPLATE_HASH_LABEL)}")
        return target.kind_name in (kind_name, f"{kind_name}s") and reference["name"] == target.name

    return [
        item
        for item in snapshot.seen(kind, target.namespace)
        if any(is_target(reference, owner, item) for reference, owner in owner_chain(snapshot, item))
    ]
