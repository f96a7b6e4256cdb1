"""Tells the releases that aliquot installed from those that the cluster's record only claims.

In aliquot 0.1.0, one role alone recorded every release of the stack, installed or not. Someone may since have
installed one of those with Helm. It must not be upgraded without adoption, and must never be uninstalled.
"""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime
from itertools import chain

from aliquot.cluster.facts import Facts
from aliquot.cluster.record import ClusterRecord
from aliquot.deploy import lock
from aliquot.helm.releases import earlier_values
from aliquot.model.spec import COMPONENTS, GPU_FRACTIONING, GPU_OPERATOR, HAMI_ISOLATOR, KAI_SCHEDULER
from aliquot.util.trees import has

_ALWAYS_SET = {
    GPU_OPERATOR: "daemonsets.tolerations",
    GPU_FRACTIONING: "daemonTolerations",
    HAMI_ISOLATOR: "librarySync.tolerations",
    KAI_SCHEDULER: "admission.gpuFractionRuntimeClassName",
}
"""For each chart, a value that aliquot sets on every cluster."""


def verified_record(facts: Facts, components: Collection[str] = COMPONENTS) -> ClusterRecord | None:
    """Return the cluster's record without its claims to those releases of `components` that are someone else's."""
    if facts.record is None:
        return None
    last_run = lock.last_run_ended(facts.cluster)
    kept = {
        name: place
        for name, place in facts.record.releases.items()
        if not (name in components and name in _ALWAYS_SET and _is_foreign(facts, name, place, last_run))
    }
    return replace(facts.record, releases=kept)


def _is_foreign(facts: Facts, component: str, place: str, last_run: datetime | None) -> bool:
    """Return whether a release began after aliquot's last run, or has never had aliquot's values."""
    namespace, _, name = place.partition("/")
    if (release := facts.release(name, namespace)) is None:
        return False
    if last_run and release.first_written > last_run:
        return True
    history = chain([release.values], earlier_values(facts.cluster, release))
    return not any(has(values, _ALWAYS_SET[component]) for values in history)
