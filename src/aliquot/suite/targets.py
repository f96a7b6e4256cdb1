"""Which nodes a probe can go to, and which carry a simulator's mark."""

from aliquot import fitness, objects
from aliquot.nodes import MEMORY_LABEL, allocatable_gpus, pool_of
from aliquot.spec import Pool, PoolKind, Spec
from aliquot.suite.manifests import tolerations
from aliquot.trees import Tree, dig

_SIMULATOR_KEYS = {
    "aliquot.dev/simulated",
    "kwok.x-k8s.io/node",
    "run.ai/fake.gpu",
    "run.ai/simulated-gpu-node-pool",
}


def is_simulated(node: Tree) -> bool:
    marks = objects.labels(node) | objects.annotations(node)
    return marks.get("type") == "kwok" or any(marks.get(key, "false") != "false" for key in _SIMULATOR_KEYS)


def card_mib(node: Tree) -> int | None:
    """The memory of each GPU, from which KAI works out a share. Like KAI, reads a huge number as bytes."""
    label = objects.labels(node).get(MEMORY_LABEL, "")
    if not label.isdecimal():
        return None
    return int(label) if int(label) < 2**20 else int(label) // 2**20


def model(node: Tree) -> str:
    return objects.labels(node).get("nvidia.com/gpu.product", "unknown model")


def sort_of(node: Tree, spec: Spec) -> str:
    """Nodes of one pool and GPU model are taken to be alike."""
    pool = pool_of(node, spec.pools)
    return f"{pool.name if pool else 'no pool'}/{model(node)}"


def serves(pool: Pool, *, for_fractions: bool) -> bool:
    return pool.kind is PoolKind.FRACTIONAL or (pool.kind is PoolKind.EXCLUSIVE and not for_fractions)


def unfit(node: Tree, spec: Spec, *, for_fractions: bool) -> str | None:
    """Why no probe should go to this node, whether or not it has room."""
    pool = pool_of(node, spec.pools)
    if pool is None:
        return "in no pool"
    if not serves(pool, for_fractions=for_fractions):
        return f"in the {pool.kind} pool {pool.name}"
    if not objects.holds(node, "Ready"):
        return "not Ready"
    if dig(node, "spec.unschedulable"):
        return "cordoned"
    for taint in dig(node, "spec.taints", []):
        if taint["effect"] != "PreferNoSchedule" and not objects.tolerates(tolerations(spec), taint):
            return f"has the taint {taint['key']}, which no pool declares"
    if not allocatable_gpus(node):
        return "offers no nvidia.com/gpu"
    # There an nvidia.com/gpu is only a part of a card, and the rest may be a tenant's.
    if fitness.overbooking_fault(node):
        return "offers slices of its GPUs"
    if for_fractions and not card_mib(node):
        return f"lacks the label {MEMORY_LABEL}"
    return None
