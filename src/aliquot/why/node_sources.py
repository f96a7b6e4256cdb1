"""Nodes that could be started: Karpenter's NodePools, or else the inventory's autoscaled pools."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from aliquot.cluster import nodes
from aliquot.kube import kinds
from aliquot.upstream import karpenter
from aliquot.upstream.karpenter import POOL_LABEL
from aliquot.upstream.node_labels import GPU_RESOURCE, HOSTNAME_LABEL, NFD_PREFIX
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.why import selection
from aliquot.why.pod_context import PodContext, once

# Source: kubernetes/api@v0.34.3 core/v1/well_known_labels.go
# Source: aws/karpenter-provider-aws@v1.14.1 pkg/apis/v1/labels.go
# Source: Azure/karpenter-provider-azure@v1.14.2 pkg/apis/v1beta1/labels.go
_SET_BY_THE_CLOUD = re.compile(
    r"([\w.-]+\.)?(kubernetes\.io|amazonaws\.com|azure\.com|k8s\.aws)/|karpenter\."
)
_GPU_MACHINE = re.compile(r"[gp]\d?|[gp]r?\d\w*(\.\w+)?|N|Standard_N\w+")
_MACHINE_KEYS = ("instance-type", *karpenter.AWS_MACHINE_LABELS, *karpenter.AZURE_MACHINE_LABELS)


@dataclass(frozen=True)
class NodeSource:
    name: str
    labels: Mapping[str, str]
    taints: Sequence[Mapping[str, str]]
    requirements: Sequence[Tree] = ()
    node_pool: Tree | None = None

    def __str__(self) -> str:
        return f"{'NodePool' if POOL_LABEL in self.labels else 'pool'} {self.name}"

    def can_meet(self, wanted: Tree) -> bool:
        """Whether some node of it might. Labels that only appear after boot are unknown to an autoscaler."""
        key = wanted["key"]
        if key in self.labels:
            return objects.satisfies(self.labels[key], wanted)
        own = [each for each in self.requirements if each["key"] == key]
        if not own:
            is_later = key.startswith(NFD_PREFIX) or key == HOSTNAME_LABEL
            return objects.satisfies(None, wanted) or (bool(_SET_BY_THE_CLOUD.match(key)) and not is_later)
        choices = [
            value for each in (*own, wanted) if each["operator"] == "In" for value in each.get("values", [])
        ]
        return not choices or any(
            all(objects.satisfies(value, each) for each in (*own, wanted)) for value in choices
        )

    def admits(self, terms: list[list[Tree]]) -> bool:
        return selection.admits(terms, self.can_meet)


@once
def supplies(case: PodContext) -> list[NodeSource]:
    """Those that are known to start GPU nodes, or that the pod picks by a label of theirs."""
    claims = case.snapshot.seen(kinds.NODE_CLAIM)
    found = [*map(from_node_pool, case.listed(kinds.NODE_POOL))] or [*map(_from_claim, claims)]
    if not found:
        return [
            NodeSource(pool.name, pool.selector, pool.taints) for pool in case.stack.pools if pool.autoscaled
        ]
    with_gpus = [
        *filter(nodes.is_gpu_node, case.snapshot.seen(kinds.NODE)),
        *(claim for claim in claims if GPU_RESOURCE in dig(claim, "spec.resources.requests", {})),
    ]
    proven = {objects.labels(each).get(POOL_LABEL) for each in with_gpus}
    wanted = [each for term in case.terms for each in term if each["operator"] == "In"]
    return [
        supply
        for supply in found
        if supply.name in proven
        or _looks_like_gpus(supply)
        or any(
            supply.labels.get(each["key"]) in each.get("values", [])
            for each in wanted
            if each["key"] == POOL_LABEL or not _SET_BY_THE_CLOUD.match(each["key"])
        )
    ]


def willing(case: PodContext) -> list[NodeSource]:
    """Those whose nodes would take the pod."""
    return [
        supply
        for supply in supplies(case)
        if supply.admits(case.terms) and not selection.untolerated(case.pod, supply.taints)
    ]


def from_node_pool(item: Tree) -> NodeSource:
    template = dig(item, "spec.template", {})
    labels = dig(template, "metadata.labels", {}) | {POOL_LABEL: objects.name(item)}
    taints, requirements = (dig(template, f"spec.{key}", []) for key in ("taints", "requirements"))
    return NodeSource(objects.name(item), labels, taints, requirements, item)


def _from_claim(claim: Tree) -> NodeSource:
    """What a NodeClaim gives away of a NodePool that was not seen."""
    taints, requirements = (dig(claim, f"spec.{key}", []) for key in ("taints", "requirements"))
    return NodeSource(objects.labels(claim).get(POOL_LABEL, ""), objects.labels(claim), taints, requirements)


def _looks_like_gpus(supply: NodeSource) -> bool:
    asked = [each for each in supply.requirements if each["operator"] in ("In", "Exists", "Gt", "Gte")]
    keys = [*supply.labels, *(each["key"] for each in (*supply.taints, *asked))]
    return any(
        "gpu" in key or "nvidia" in key for key in (*keys, *dig(supply.node_pool, "spec.limits", {}))
    ) or any(
        _GPU_MACHINE.fullmatch(value)
        for each in asked
        if each["key"].endswith(_MACHINE_KEYS)
        for value in each.get("values", [])
    )
