"""Waiting until an uninstalled component is really gone. A dead webhook would keep refusing pods."""

from collections.abc import Iterator

from aliquot import objects
from aliquot.catalog import TITLES
from aliquot.gates.diagnosis import await_or_explain
from aliquot.gates.waiting import Unmet
from aliquot.kube import Cluster, kinds
from aliquot.spec import GPU_FRACTIONING, GPU_OPERATOR, KAI_SCHEDULER
from aliquot.trees import dig

_OWNER_KINDS = {
    GPU_OPERATOR: ("ClusterPolicy",),
    GPU_FRACTIONING: ("GpuFractioningConfig",),
    KAI_SCHEDULER: ("Config", "SchedulingShard"),
}
"""Through these each operator owns what it has created."""


def await_gone(cluster: Cluster, component: str, namespace: str, seconds: int) -> None:
    def remaining() -> Iterator[Unmet]:
        candidates = [*cluster.list(kinds.DAEMON_SET, namespace), *cluster.list(kinds.DEPLOYMENT, namespace)]
        if component == KAI_SCHEDULER:
            candidates += [*cluster.list(kinds.MUTATING_WEBHOOKS), *cluster.list(kinds.VALIDATING_WEBHOOKS)]
        for item in candidates:
            owners = {owner["kind"] for owner in dig(item, "metadata.ownerReferences", [])}
            if owners.intersection(_OWNER_KINDS[component]):
                yield Unmet(f"{item['kind']} {objects.full_name(item)}", "it to go", "it", suspects=(item,))

    if component in _OWNER_KINDS:
        await_or_explain(cluster, remaining, seconds, f"{TITLES[component]} does not go away")
