"""Finds and repairs the live objects that differ from their release's manifest.

Helm cannot be asked: Helm 3 keeps a hand edit to a custom resource, and Helm 4's dry run hides it.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from aliquot.deploy.plan.differences import departures
from aliquot.deploy.plan.model import Change, Drift
from aliquot.helm.manifests import parse_manifests
from aliquot.helm.releases import Release
from aliquot.kube import ApiError, Cluster
from aliquot.kube.client import UnknownKindError
from aliquot.upstream.chart_objects import RENDERED_ONCE
from aliquot.upstream.object_names import (
    MANAGED_BY_LABEL,
    RELEASE_NAME_ANNOTATION,
    RELEASE_NAMESPACE_ANNOTATION,
)
from aliquot.util import objects
from aliquot.util.merge import merge
from aliquot.util.trees import Tree

PARALLEL_READS = 8


def find_drift(cluster: Cluster, release: Release) -> tuple[Drift, ...]:
    """Return each object of the release that is gone or differs. It writes nothing but dry runs."""
    passed_over = RENDERED_ONCE.get(release.chart, ())
    declared = [item for item in parse_manifests(release.manifest) if item["kind"] not in passed_over]
    with ThreadPoolExecutor(PARALLEL_READS) as pool:
        return tuple(filter(None, pool.map(partial(_compare, cluster, release), declared)))


def repair(cluster: Cluster, release: Release, drift: Drift) -> None:
    """Patch a drifted object back, or create it again as part of its release."""
    if drift.changes:
        _restore(cluster, drift.declared, dry_run=False)
        return
    marks = {
        "labels": {MANAGED_BY_LABEL: "Helm"},
        "annotations": {
            RELEASE_NAME_ANNOTATION: release.name,
            RELEASE_NAMESPACE_ANNOTATION: release.namespace,
        },
    }
    cluster.create(merge(drift.declared, {"metadata": marks}))


def _compare(cluster: Cluster, release: Release, item: Tree) -> Drift | None:
    declared = _without_nulls({key: value for key, value in item.items() if key != "status"})
    try:
        kind = cluster.kind_of(declared)
    except UnknownKindError:
        return Drift(declared, ())
    namespace = declared["metadata"].pop("namespace", None) or release.namespace
    if kind.namespaced:
        declared["metadata"]["namespace"] = namespace
    live = cluster.get(kind, objects.name(declared), namespace)
    if live is None:
        return Drift(declared, ())
    changes = () if kind.kind == "Secret" else tuple(departures(live, declared))
    if changes:
        changes = _confirmed(cluster, declared, live, changes)
    return Drift(declared, changes) if changes else None


def _confirmed(
    cluster: Cluster, declared: Tree, live: Tree, suspected: tuple[Change, ...]
) -> tuple[Change, ...]:
    """Return the changes that a repair would really make. The server and admission rewrite some fields."""
    try:
        repaired = _restore(cluster, declared, dry_run=True)
    except ApiError:
        return suspected
    lasting = [(change.path, change.before) for change in departures(repaired, declared)]
    return tuple(change for change in suspected if (change.path, change.before) not in lasting)


def _restore(cluster: Cluster, declared: Tree, *, dry_run: bool) -> Tree:
    kind = cluster.kind_of(declared)
    is_built_in = "." not in kind.group or kind.group.endswith(
        ("authorization.k8s.io", "registration.k8s.io")
    )
    name, namespace = objects.name(declared), objects.namespace(declared)
    return cluster.patch(kind, name, declared, namespace, dry_run=dry_run, strategic=is_built_in)


def _without_nulls(tree: Tree) -> Tree:
    """Return the tree without nulls, which say nothing in a manifest but delete a field in a patch."""
    return {
        key: _without_nulls(value) if isinstance(value, dict) else value
        for key, value in tree.items()
        if value is not None
    }
