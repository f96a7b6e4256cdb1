"""Surveys a cluster. It reads no Secret, so a read-only user will do."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict
from decimal import Decimal
from typing import TypeVar

from aliquot.cluster import fitness, nodes
from aliquot.cluster.facts import Facts
from aliquot.cluster.live_pools import find_pools
from aliquot.kube import ApiError, kinds
from aliquot.upstream.node_labels import DEPLOY_DRIVER_LABEL, DRIVER_LABEL
from aliquot.util import objects
from aliquot.util.trees import Tree, dig

_Read = TypeVar("_Read")
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/apis/scheduling/v2/queue_types.go pkg/apis/scheduling/v2/resources.go
_QUEUE_KEYS = {
    "parent": "parentQueue",
    "priority": "priority",
    "preempt_min_runtime": "preemptMinRuntime",
    "reclaim_min_runtime": "reclaimMinRuntime",
}
_UNITS = {"gpu": "", "cpu": "m", "memory": "M"}


def survey(facts: Facts) -> Tree:
    """Return what runs on the cluster, who manages it, its pools and queues, and the nodes fit for NvFractions."""
    gpu_nodes = [node for node in facts.nodes if nodes.is_gpu_node(node)]
    unfit = defaultdict(list)
    for node in gpu_nodes:
        for reason in _against_nv_fractions(node):
            unfit[reason].append(objects.name(node))
    drivers = {objects.labels(node).get(DRIVER_LABEL) for node in gpu_nodes}
    queues, node_pools = _if_allowed(lambda: facts.queues), _if_allowed(lambda: facts.node_pools)
    return {
        "uid": facts.uid,
        "kubernetes": facts.kubernetes,
        "platform": facts.platform,
        "mode": facts.mode and facts.mode.value,
        "installed_as": facts.record and facts.record.name,
        "components": {
            name: [asdict(install) | {"manager": install.manager.value} for install in installs]
            for name, installs in facts.installs.items()
        },
        "drivers": sorted(filter(None, drivers)),
        "gpu_nodes": len(gpu_nodes),
        "nv_fractions_fit": len(gpu_nodes) - len({name for names in unfit.values() for name in names}),
        "nv_fractions_unfit": dict(unfit),
        "pools": list(find_pools(gpu_nodes, node_pools or (), facts.mode)),
        "queues": [_queue(name, each.get("spec", {})) for name, each in sorted((queues or {}).items())],
        "not_readable": [
            kind.plural
            for kind, found in ((kinds.QUEUE, queues), (kinds.NODE_POOL, node_pools))
            if found is None
        ],
    }


def _if_allowed(read: Callable[[], _Read]) -> _Read | None:
    try:
        return read()
    except ApiError as error:
        if error.status != 403:
            raise
        return None


def _queue(name: str, spec: Tree) -> Tree:
    """Return a live queue in the short form of `aliquot_queues`. KAI takes what is left out for 0."""
    found: Tree = {"name": name} | {
        short: spec[key] for short, key in _QUEUE_KEYS.items() if spec.get(key) not in (None, "")
    }
    for resource, unit in _UNITS.items():
        share = dig(spec, f"resources.{resource}", {})
        found[resource] = {key: _amount(dig(share, key, 0), unit) for key in ("quota", "limit")}
        found[resource]["weight"] = dig(share, "overQuotaWeight", 0)
    return found


def _amount(number: float, unit: str) -> str | float:
    if number < 0:
        return "unlimited"
    return f"{Decimal(str(number)):f}{unit}" if unit and number else number


def _against_nv_fractions(node: Tree) -> list[str]:
    driver = fitness.driver_fault(node)
    if DRIVER_LABEL not in objects.labels(node):
        driver = "its driver's version is not known"
    elif driver and objects.labels(node).get(DEPLOY_DRIVER_LABEL) == "true":
        driver += ", which the GPU Operator can change"
    reasons = nodes.why_left_out(node), driver, fitness.nri_fault(node), fitness.overbooking_fault(node)
    return list(filter(None, reasons))
