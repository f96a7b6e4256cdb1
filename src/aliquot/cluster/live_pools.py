"""Groups a cluster's GPU nodes into pools where no inventory says what they are."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from aliquot.cluster import fitness, nodes
from aliquot.cluster.node_pools import pools_of
from aliquot.model.modes import Mode
from aliquot.model.spec import ADMISSION_TAINT, Pool, PoolKind
from aliquot.upstream import karpenter
from aliquot.upstream.node_labels import (
    NODE_GROUP_LABELS,
    PRODUCT_LABEL,
    PROFILE_LABEL,
    TRANSIENT_TAINT_PREFIXES,
)
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.values import time_slicing

_EVERY_GPU_NODE = Pool("default", PoolKind.FRACTIONAL)


def find_pools(gpu_nodes: Sequence[Tree], node_pools: Sequence[Tree], mode: Mode | None) -> Iterator[Tree]:
    """Yield a pool for each node group and each way in which its GPUs are shared, and for each empty GPU NodePool."""
    groups = defaultdict(list)
    for node in gpu_nodes:
        labels = objects.labels(node)
        marks = [(key, labels[key]) for key in (karpenter.POOL_LABEL, *NODE_GROUP_LABELS) if key in labels][
            :1
        ]
        marks += [(PROFILE_LABEL, labels[PROFILE_LABEL])] if not marks and PROFILE_LABEL in labels else []
        groups[tuple(marks), nodes.replicas_on(node), fitness.overbooking_fault(node) is not None].append(
            node
        )
    whole = PoolKind.EXCLUSIVE if mode in (None, Mode.DISABLED) else PoolKind.FRACTIONAL
    for (selector, replicas, is_split), members in sorted(groups.items()):
        first, *others = (dig(node, "spec.taints", []) for node in members)
        yield _pool(
            dict(selector),
            PoolKind.TIME_SLICED if replicas > 1 else PoolKind.EXCLUSIVE if is_split else whole,
            [taint for taint in first if all(taint in each for each in others)],
            members,
        ) | {"replicas": replicas if replicas > 1 else None}
    for node_pool in node_pools:
        own = {karpenter.POOL_LABEL: objects.name(node_pool)}
        if not any(objects.matches(node, own) for node in gpu_nodes) and pools_of(
            node_pool, [_EVERY_GPU_NODE], ()
        ):
            # Only a node shows how its profile shares GPUs.
            kind = None if PROFILE_LABEL in dig(node_pool, "spec.template.metadata.labels", {}) else whole
            yield _pool(own, kind, dig(node_pool, "spec.template.spec.taints", []), [])


def _pool(
    selector: dict[str, str], kind: PoolKind | None, taints: Sequence[Tree], members: Sequence[Tree]
) -> Tree:
    profiles = set(map(time_slicing.selected_by, members))
    return {
        "name": next(iter(selector.values()), _EVERY_GPU_NODE.name),
        "kind": kind and kind.value,
        "selector": selector,
        "taints": [
            {field: taint[field] for field in ("key", "value", "effect") if taint.get(field)}
            for taint in taints
            if not taint["key"].startswith((*TRANSIENT_TAINT_PREFIXES, ADMISSION_TAINT))
        ],
        "replicas": None,
        "profile": profiles.pop() if len(profiles) == 1 else None,
        "is_karpenters": karpenter.POOL_LABEL in selector,
        "nodes": len(members),
        "gpus": sum(time_slicing.cards_of(node) or nodes.allocatable_gpus(node) for node in members),
        "models": sorted({model for node in members if (model := objects.labels(node).get(PRODUCT_LABEL))}),
    }
