"""Small writes to objects that no release owns. An object that has gone meanwhile needs no write."""

from collections.abc import Collection

from aliquot.kube import ApiError, Cluster, kinds
from aliquot.upstream.chart_objects import PROFILE_READERS
from aliquot.util import objects
from aliquot.util.trees import Tree, dig


def patch_if_present(cluster: Cluster, kind: kinds.Kind, name: str, changes: Tree) -> bool:
    """Patch a cluster-scoped object, and return whether it exists."""
    try:
        cluster.patch(kind, name, changes)
    except ApiError as error:
        if error.status != 404:
            raise
        return False
    return True


def create_or_patch(cluster: Cluster, item: Tree) -> None:
    """Create the object, or add what it lacks and leave the rest, because it may be someone else's."""
    kind, name, namespace = cluster.kind_of(item), objects.name(item), objects.namespace(item)
    if cluster.get(kind, name, namespace) is None:
        cluster.create(item)
    else:
        cluster.patch(kind, name, item, namespace)


def delete_exactly(cluster: Cluster, item: Tree) -> None:
    """Delete this very object, and not a later one of the same name."""
    cluster.delete(
        cluster.kind_of(item), objects.name(item), objects.namespace(item), uid=item["metadata"]["uid"]
    )


def restart_profile_readers(cluster: Cluster, namespace: str, node_names: Collection[str]) -> None:
    """Delete the pods of the device plugin and GFD on nodes that have left one of our profiles.

    That profile leaves the ConfigMap in the same run. config-manager cannot replace its link to a file that is
    gone (`updateSymlink` in the plugin's cmd/config-manager/main.go), and crashes until its pod is replaced.
    Running GPU pods keep their devices.
    """
    for pod in cluster.list(kinds.POD, namespace, labels=PROFILE_READERS) if node_names else ():
        if dig(pod, "spec.nodeName") in node_names and not objects.is_deleting(pod):
            delete_exactly(cluster, pod)
