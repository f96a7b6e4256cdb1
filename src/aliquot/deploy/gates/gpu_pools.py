"""The pools are ready when each time-sliced node offers GPUs x replicas, and Karpenter rejects no overlay."""

from collections.abc import Iterator

from aliquot.cluster import listing, nodes
from aliquot.cluster.nodes import replicas_on
from aliquot.cluster.stack import InstalledStack
from aliquot.deploy.gates.waiting import GateContext, UnmetCondition
from aliquot.deploy.gates.workloads import judged_nodes, spell_condition
from aliquot.kube import kinds
from aliquot.model.spec import GPU_OPERATOR, GPU_POOLS, Pool, PoolKind
from aliquot.upstream import karpenter
from aliquot.upstream.node_labels import COUNT_LABEL, GPU_RESOURCE
from aliquot.upstream.object_names import INSTANCE_LABEL
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import count
from aliquot.values import time_slicing
from aliquot.values.time_slicing import PROFILE_LABEL


def gate(look: GateContext) -> Iterator[UnmetCondition]:
    every_node = listing.read_nodes(look.cluster)
    plugin = dig(InstalledStack(look.cluster).cluster_policy, "spec.devicePlugin", {})
    yield from judged_nodes(look, every_node, PoolKind.TIME_SLICED)[1]
    for members in nodes.by_pool(look.spec.pools, every_node):
        for node in members.live:
            if members.pool.replicas:
                yield from _offers_slices(look, node, members.pool, plugin)
            elif _is_becoming_whole(node, plugin):
                seen = f"{replicas_on(node)} slices of each"
                yield UnmetCondition(f"node {objects.name(node)}", "whole GPUs", seen, _READ_THE_LOG)
    if any(pool.karpenter for pool in look.spec.pools):
        yield from _overlays_are_accepted(look)


_READ_THE_LOG = "Read the log of config-manager in the device plugin's pod on that node."


def _offers_slices(look: GateContext, node: Tree, pool: Pool, plugin: Tree) -> Iterator[UnmetCondition]:
    replicas = pool.replicas or 1
    subject, profile = f"node {objects.name(node)}", time_slicing.profile_of(pool)
    cards, offered = time_slicing.cards_of(node), nodes.allocatable_gpus(node)
    if cards is None:
        yield UnmetCondition(
            subject, f"the label {COUNT_LABEL}", "none", "Read the log of gpu-feature-discovery."
        )
    elif offered != cards * replicas:
        advice = _READ_THE_LOG
        if not dig(plugin, "config.name"):
            advice = (
                "Run the role gpu_operator, whose release holds the profiles."
                if look.spec.components[GPU_OPERATOR].managed
                else f"Set the ClusterPolicy's devicePlugin.config.name to {time_slicing.CHARTS_PROFILES}."
            )
        elif time_slicing.selected_by(node) != profile:
            advice = (
                f"It lacks the label {PROFILE_LABEL}={profile}. Run again, and put that in its node template."
            )
        expected = f"{cards * replicas} {GPU_RESOURCE} ({count(cards, 'GPU')} x {replicas} replicas)"
        yield UnmetCondition(subject, expected, str(offered), advice)


def _is_becoming_whole(node: Tree, plugin: Tree) -> bool:
    """It still offers slices, though no profile asks for them. Slices that the user arranged are not waited on."""
    has_profile = time_slicing.selected_by(node) or dig(plugin, "config.default")
    return not has_profile and plugin.get("enabled", True) and replicas_on(node) > 1


def _overlays_are_accepted(look: GateContext) -> Iterator[UnmetCondition]:
    """With its feature gate off Karpenter says nothing, which no wait can tell from being slow."""
    ours = f"{INSTANCE_LABEL}={look.spec.components[GPU_POOLS].release}"
    # Source: kubernetes-sigs/karpenter@v1.14.1 pkg/apis/v1alpha1/nodeoverlay_status.go
    for overlay in look.cluster.list(kinds.NODE_OVERLAY, labels=ours):
        subject, verdict = (
            f"NodeOverlay {objects.name(overlay)}",
            objects.condition(overlay, karpenter.VALIDATION_SUCCEEDED),
        )
        if verdict.get("status") == "False":
            advice = (
                f"Another overlay of the same weight sets {GPU_RESOURCE} for the same nodes. Remove it."
                if verdict.get("reason") == karpenter.CONFLICT
                else "Check the pool's karpenter.gpu_count_label."
            )
            yield UnmetCondition(subject, "Karpenter to accept it", spell_condition(verdict), advice)
        elif verdict.get("status") != "True":
            look.remarks.append(
                f"Karpenter has not yet accepted {subject}. If that lasts, turn on its feature gate NodeOverlay"
            )
