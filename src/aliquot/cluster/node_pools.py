"""Tells which of Karpenter's NodePools launch GPU nodes, and for which of the inventory's pools."""

from collections.abc import Iterable, Mapping, Sequence

from aliquot.cluster.nodes import pool_of
from aliquot.model.spec import Pool
from aliquot.upstream import karpenter
from aliquot.upstream.node_labels import PROFILE_LABEL
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.values import time_slicing


def template_labels(node_pool: Tree) -> dict[str, str]:
    """Return the labels that every node of a NodePool is born with."""
    return {
        **dig(node_pool, "spec.template.metadata.labels", {}),
        karpenter.POOL_LABEL: objects.name(node_pool),
    }


def launches(node_pool: Tree, pool: Pool) -> bool:
    """Return whether a NodePool's nodes can be in this pool. Without a selector, only the profile label tells."""
    labels = template_labels(node_pool)
    if not pool.selector:
        return PROFILE_LABEL in labels and labels[PROFILE_LABEL] == time_slicing.profile_of(pool)
    choices = {
        each["key"]: each.get("values", [])
        for each in dig(node_pool, "spec.template.spec.requirements", [])
        if each.get("operator") == "In"
    } | {key: [value] for key, value in labels.items()}
    return all(value in choices.get(key, ()) for key, value in pool.selector.items())


def pools_of(node_pool: Tree, pools: Sequence[Pool], every_node: Iterable[Tree]) -> list[Pool]:
    """Return the pools that a NodePool launches nodes for, by its template and by the nodes that it has now."""
    own = {karpenter.POOL_LABEL: objects.name(node_pool)}
    seen = [pool_of(node, pools) for node in every_node if objects.matches(node, own)]
    found = [pool for pool in pools if pool in seen or launches(node_pool, pool)]
    template = dig(node_pool, "spec.template.spec", {})
    keys = [*template_labels(node_pool), *dig(node_pool, "spec.limits", {})]
    if found or not suggests_gpus(keys, template.get("taints", []), template.get("requirements", [])):
        return found
    return [pool for pool in pools if not pool.selector]


def suggests_gpus(
    keys: Iterable[str], taints: Sequence[Mapping[str, str]], requirements: Sequence[Tree]
) -> bool:
    """Return whether a NodePool looks as if it launched GPU nodes. `keys` are those of its labels and limits."""
    required = [each for each in requirements if each["operator"] in ("In", "Exists", "Gt", "Gte")]
    keys = [*keys, *(each["key"] for each in (*taints, *required))]
    return any("gpu" in key or "nvidia" in key for key in keys) or any(
        karpenter.GPU_MACHINE.fullmatch(value)
        for each in required
        if each["key"].endswith(karpenter.MACHINE_LABELS)
        for value in each.get("values", [])
    )
