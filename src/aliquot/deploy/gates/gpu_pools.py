"""The pools' gate passes when each time-sliced node offers GPUs x replicas, and Karpenter rejects no overlay."""

from collections.abc import Iterator

from aliquot.cluster import listing, nodes
from aliquot.cluster.stack import InstalledStack
from aliquot.deploy.gates.waiting import GateContext, UnmetCondition
from aliquot.deploy.gates.workloads import describe_condition, nodes_to_check, pools_to_check
from aliquot.kube import kinds
from aliquot.model.spec import GPU_OPERATOR, GPU_POOLS, Pool, PoolKind
from aliquot.upstream import karpenter
from aliquot.upstream.node_labels import COUNT_LABEL, GPU_RESOURCE, PROFILE_LABEL
from aliquot.upstream.object_names import INSTANCE_LABEL
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import count
from aliquot.values import time_slicing

_READ_THE_LOG = "Read the log of config-manager in the device plugin's pod on that node."


def gate(context: GateContext) -> Iterator[UnmetCondition]:
    """Yield each node that does not yet offer what its pool declares, and each overlay that Karpenter rejects."""
    every_node = listing.read_nodes(context.cluster)
    plugin = dig(InstalledStack(context.cluster).cluster_policy, "spec.devicePlugin", {})
    yield from nodes_to_check(context, every_node, PoolKind.TIME_SLICED)[1]
    for members in pools_to_check(context, every_node):
        for node in members.live:
            if members.pool.replicas:
                yield from _offers_slices(context, node, members.pool, plugin)
            elif _is_becoming_whole(node, plugin):
                seen = f"{nodes.replicas_on(node)} slices of each"
                yield UnmetCondition(f"node {objects.name(node)}", "whole GPUs", seen, _READ_THE_LOG)
    if any(pool.karpenter for pool in context.spec.pools):
        yield from _overlays_are_accepted(context)


def _offers_slices(context: GateContext, node: Tree, pool: Pool, plugin: Tree) -> Iterator[UnmetCondition]:
    replicas = pool.replicas or 1
    subject, profile = f"node {objects.name(node)}", time_slicing.profile_of(pool)
    cards, offered = time_slicing.cards_of(node), nodes.allocatable_gpus(node)
    if cards is None:
        yield UnmetCondition(
            subject, f"the label {COUNT_LABEL}", "none", "Read the log of gpu-feature-discovery."
        )
    elif offered != cards * replicas:
        next_step = _READ_THE_LOG
        if not dig(plugin, "config.name"):
            next_step = (
                "Run the role gpu_operator, whose release holds the profiles."
                if context.spec.components[GPU_OPERATOR].managed
                else f"Set the ClusterPolicy's devicePlugin.config.name to {time_slicing.CHARTS_PROFILES}."
            )
        elif time_slicing.selected_by(node) != profile:
            next_step = (
                f"It lacks the label {PROFILE_LABEL}={profile}. Run again, and put that in its node template."
            )
        expected = f"{cards * replicas} {GPU_RESOURCE} ({count(cards, 'GPU')} x {replicas} replicas)"
        yield UnmetCondition(subject, expected, str(offered), next_step)


def _is_becoming_whole(node: Tree, plugin: Tree) -> bool:
    """Return whether the node still offers slices although it selects no profile and there is no default one."""
    has_profile = time_slicing.selected_by(node) or dig(plugin, "config.default")
    return not has_profile and plugin.get("enabled", True) and nodes.replicas_on(node) > 1


def _overlays_are_accepted(context: GateContext) -> Iterator[UnmetCondition]:
    """Yield each NodeOverlay that Karpenter rejects.

    An overlay with no status is only a remark, since Karpenter writes none while its feature gate is off.
    """
    ours = f"{INSTANCE_LABEL}={context.spec.components[GPU_POOLS].release}"
    for overlay in context.cluster.list(kinds.NODE_OVERLAY, labels=ours):
        subject = f"NodeOverlay {objects.name(overlay)}"
        validation = objects.condition(overlay, karpenter.VALIDATION_SUCCEEDED)
        if validation.get("status") == "False":
            next_step = (
                f"Another overlay of the same weight sets {GPU_RESOURCE} for the same nodes. Remove it."
                if validation.get("reason") == karpenter.CONFLICT
                else "Check the pool's karpenter.gpu_count_label."
            )
            yield UnmetCondition(subject, "Karpenter to accept it", describe_condition(validation), next_step)
        elif validation.get("status") != "True":
            context.remarks.append(
                f"Karpenter has not yet accepted {subject}. If that lasts, turn on its feature gate NodeOverlay"
            )
