"""Which nodes a probe can go to, and which carry a simulator's mark."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta

from aliquot.cluster import fitness
from aliquot.cluster.nodes import allocatable_gpus, card_mib, pool_of, replicas_on
from aliquot.model.spec import Pool, PoolKind, Spec
from aliquot.suite.timeouts import Timeouts
from aliquot.upstream.node_labels import GPU_RESOURCE, MEMORY_LABEL, PRODUCT_LABEL
from aliquot.util import objects
from aliquot.util.trees import Tree, dig

FOR_FRACTIONS = (PoolKind.FRACTIONAL,)
FOR_WHOLE_GPUS = (PoolKind.FRACTIONAL, PoolKind.EXCLUSIVE)

_SIMULATOR_KEYS = {
    "aliquot.dev/simulated",
    # Source: kubernetes-sigs/kwok@v0.8.0 charts/kwok/conf/kwok.yaml
    "kwok.x-k8s.io/node",
    # Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/operator/operands/binder/resources.go hack/e2e-kind-config-1-32.yaml
    "run.ai/fake.gpu",
    "run.ai/simulated-gpu-node-pool",
}


def is_simulated(node: Tree) -> bool:
    marks = objects.labels(node) | objects.annotations(node)
    return marks.get("type") == "kwok" or any(marks.get(key, "false") != "false" for key in _SIMULATOR_KEYS)


def model(node: Tree) -> str:
    return objects.labels(node).get(PRODUCT_LABEL, "unknown model")


def sort_of(node: Tree, spec: Spec) -> str:
    """Nodes of one pool and GPU model are taken to be alike."""
    pool = pool_of(node, spec.pools)
    return f"{pool.name if pool else 'no pool'}/{model(node)}"


def is_joining(node: Tree, pool: Pool, timeouts: Timeouts) -> bool:
    """A node that an autoscaler has just added needs minutes for its driver."""
    age = datetime.now(UTC) - datetime.fromisoformat(node["metadata"]["creationTimestamp"])
    return pool.autoscaled and age < timedelta(seconds=timeouts.scale_up)


def tolerations(spec: Spec) -> list[Tree]:
    """Return the tolerations of the suite's pods: for nvidia.com/gpu, and for the taints of every pool."""
    found = [{"key": GPU_RESOURCE, "operator": "Exists", "effect": "NoSchedule"}]
    for pool in spec.pools:
        found += [toleration for toleration in pool.tolerations if toleration not in found]
    return found


def unreachable(node: Tree, spec: Spec) -> str | None:
    """Why no pod of the suite can be placed on this node."""
    if not objects.holds(node, "Ready"):
        return "not Ready"
    if dig(node, "spec.unschedulable"):
        return "cordoned"
    for taint in dig(node, "spec.taints", []):
        if taint["effect"] != "PreferNoSchedule" and not objects.tolerates(tolerations(spec), taint):
            return f"has the taint {taint['key']}, which no pool declares"
    return None


def unfit(node: Tree, spec: Spec, pool_kinds: Collection[PoolKind] = FOR_FRACTIONS) -> str | None:
    """Why no probe for these kinds of pool should go to this node, whether or not it has room."""
    pool = pool_of(node, spec.pools)
    if pool is None:
        return "in no pool"
    if pool.kind not in pool_kinds:
        return f"in the {pool.kind} pool {pool.name}"
    if reason := unreachable(node, spec):
        return reason
    if not allocatable_gpus(node):
        return "offers no nvidia.com/gpu"
    # There an nvidia.com/gpu is only a part of a card, and the rest may be a tenant's.
    if pool.kind is PoolKind.TIME_SLICED:
        return None if replicas_on(node) > 1 else "offers no slices"
    if fitness.overbooking_fault(node):
        return "offers slices of its GPUs"
    if pool_kinds == FOR_FRACTIONS and not card_mib(node):
        return f"lacks the label {MEMORY_LABEL}"
    return None
