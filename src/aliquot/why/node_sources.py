"""This module finds what could start a node: Karpenter's NodePools, or else the inventory's autoscaled pools."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from aliquot.cluster import nodes
from aliquot.cluster.node_pools import suggests_gpus
from aliquot.kube import kinds
from aliquot.upstream import karpenter
from aliquot.upstream.karpenter import POOL_LABEL
from aliquot.upstream.node_labels import GPU_RESOURCE, HOSTNAME_LABEL, NFD_PREFIX
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.why import selection
from aliquot.why.pod_context import PodContext, per_context


@dataclass(frozen=True)
class NodeSource:
    """A pool that can start nodes, with the labels and taints that they would have."""

    name: str
    labels: Mapping[str, str]
    taints: Sequence[Mapping[str, str]]
    requirements: Sequence[Tree] = ()
    node_pool: Tree | None = None

    def __str__(self) -> str:
        return f"{'NodePool' if POOL_LABEL in self.labels else 'pool'} {self.name}"

    def can_meet(self, wanted: Tree) -> bool:
        """Return whether a node of the pool might meet a requirement, by the labels that are known before it boots."""
        key = wanted["key"]
        if key in self.labels:
            return objects.satisfies(self.labels[key], wanted)
        own = [each for each in self.requirements if each["key"] == key]
        if not own:
            is_later = key.startswith(NFD_PREFIX) or key == HOSTNAME_LABEL
            return objects.satisfies(None, wanted) or (
                bool(karpenter.CLOUD_LABEL.match(key)) and not is_later
            )
        choices = [
            value for each in (*own, wanted) if each["operator"] == "In" for value in each.get("values", [])
        ]
        return not choices or any(
            all(objects.satisfies(value, each) for each in (*own, wanted)) for value in choices
        )

    def admits(self, terms: list[list[Tree]]) -> bool:
        return selection.admits(terms, self.can_meet)


@per_context
def gpu_sources(context: PodContext) -> list[NodeSource]:
    """Return the pools that are known to start GPU nodes, or that the pod selects by a label of theirs."""
    claims = context.snapshot.seen(kinds.NODE_CLAIM)
    found = [*map(from_node_pool, context.list_or_empty(kinds.NODE_POOL))] or [*map(_from_claim, claims)]
    if not found:
        return [
            NodeSource(pool.name, pool.selector, pool.taints)
            for pool in context.stack.pools
            if pool.autoscaled
        ]
    with_gpus = [
        *filter(nodes.is_gpu_node, context.snapshot.seen(kinds.NODE)),
        *(claim for claim in claims if GPU_RESOURCE in dig(claim, "spec.resources.requests", {})),
    ]
    proven = {objects.labels(each).get(POOL_LABEL) for each in with_gpus}
    wanted = [each for term in context.terms for each in term if each["operator"] == "In"]
    return [
        source
        for source in found
        if source.name in proven
        or _looks_like_gpus(source)
        or any(
            source.labels.get(each["key"]) in each.get("values", [])
            for each in wanted
            if each["key"] == POOL_LABEL or not karpenter.CLOUD_LABEL.match(each["key"])
        )
    ]


def matching_sources(context: PodContext) -> list[NodeSource]:
    """Return those of the GPU pools whose nodes would take the pod."""
    return [
        source
        for source in gpu_sources(context)
        if source.admits(context.terms) and not selection.untolerated(context.pod, source.taints)
    ]


def from_node_pool(item: Tree) -> NodeSource:
    template = dig(item, "spec.template", {})
    labels = dig(template, "metadata.labels", {}) | {POOL_LABEL: objects.name(item)}
    taints, requirements = (dig(template, f"spec.{key}", []) for key in ("taints", "requirements"))
    return NodeSource(objects.name(item), labels, taints, requirements, item)


def _from_claim(claim: Tree) -> NodeSource:
    """Return what a NodeClaim shows of a NodePool that was not seen."""
    taints, requirements = (dig(claim, f"spec.{key}", []) for key in ("taints", "requirements"))
    return NodeSource(objects.labels(claim).get(POOL_LABEL, ""), objects.labels(claim), taints, requirements)


def _looks_like_gpus(source: NodeSource) -> bool:
    keys = [*source.labels, *dig(source.node_pool, "spec.limits", {})]
    return suggests_gpus(keys, source.taints, source.requirements)
