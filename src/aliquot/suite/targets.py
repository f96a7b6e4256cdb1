"""Which nodes a probe can go to, and which carry a simulator's mark."""

from aliquot import objects
from aliquot.nodes import COUNT_LABEL, MEMORY_LABEL, allocatable_gpus, pool_of
from aliquot.spec import PoolKind, Spec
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


def unfit(node: Tree, spec: Spec, *, for_fractions: bool) -> str | None:
    """Why no probe should go to this node, whether or not it has room."""
    pool, labels = pool_of(node, spec.pools), objects.labels(node)
    if pool is None:
        return "in no pool"
    if pool.kind is PoolKind.TIME_SLICED or (for_fractions and pool.kind is not PoolKind.FRACTIONAL):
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
    count = labels.get(COUNT_LABEL, "")
    is_sliced = count.isdecimal() and allocatable_gpus(node) > int(count)
    if is_sliced or "-MIG-" in labels.get("nvidia.com/gpu.product", ""):
        return "offers slices of its GPUs"
    if for_fractions and not card_mib(node):
        return f"lacks the label {MEMORY_LABEL}"
    return None
