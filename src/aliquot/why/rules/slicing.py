"""These rules find time-slicing that is off, is unknown to the autoscaler, or reaches a pod that did not want it."""

from fractions import Fraction

from aliquot.cluster import nodes
from aliquot.cluster.fitness import overbooking_fault
from aliquot.cluster.nodes import replicas_on
from aliquot.kube import kinds
from aliquot.model.finding import Finding, Level
from aliquot.model.spec import PoolKind
from aliquot.upstream.karpenter import POOL_LABEL, VALIDATION_SUCCEEDED
from aliquot.upstream.node_labels import COUNT_LABEL, GPU_RESOURCE, PROFILE_LABEL
from aliquot.util import objects, quantity
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import some
from aliquot.values.time_slicing import is_ours, profile_of
from aliquot.why import fit, node_sources, selection
from aliquot.why.findings import Stage, quoted, rule
from aliquot.why.node_sources import NodeSource
from aliquot.why.pod_context import PodContext
from aliquot.why.rules.autoscaling import needs_a_node


@rule("time-slicing-unselected", Stage.WAITING)
def profile_unselected(context: PodContext) -> Finding | None:
    found = fit.fit_of(context)
    if not context.request.gpus or not (found.stops_at(fit.gpus_taken) or found.stops_at(fit.too_small)):
        return None
    nearest = set(found.nearest)
    whole = [node for node in context.nodes if objects.name(node) in nearest and replicas_on(node) == 1]
    if context.stack.pools:
        meant = {objects.name(node): nodes.pool_of(node, context.stack.pools) for node in whole}
        meant = {name: pool for name, pool in meant.items() if pool and pool.kind is PoolKind.TIME_SLICED}
        if not (pool := next(iter(meant.values()), None)):
            return None
        names, reason = list(meant), f"Pool {pool.name} is declared with {pool.replicas} slices of each GPU."
        profiles = [str(profile_of(pool))]
    else:
        node_pools = map(node_sources.from_node_pool, context.snapshot.seen(kinds.NODE_POOL))
        in_use = [*map(objects.labels, context.nodes), *(each.labels for each in node_pools)]
        if not whole or not (profiles := list(context.stack.slices_by_profile)):
            return None
        default = dig(context.installed.cluster_policy, "spec.devicePlugin.config.default")
        if any(labels.get(PROFILE_LABEL, default) in profiles for labels in in_use):
            return None
        names = list(map(objects.name, whole))
        reason = f"The device plugin has the time-slicing profile {some(profiles)}, and no node selects it."
    return Finding(
        f"Time-slicing is not on for {some(names, 3)}, so each GPU there takes one pod.",
        f"Label the nodes {PROFILE_LABEL}={profiles[0] if len(profiles) == 1 else 'PROFILE'}, and put the same "
        "label in the template of their NodePool.",
        details=(reason, *found.summary(fit.gpus_taken)),
    )


@rule("slice-count-unknown", Stage.WAITING, Stage.PLACED)
def slice_count_unknown(context: PodContext) -> Finding | None:
    if not context.request.gpus or not context.snapshot.seen(kinds.NODE_POOL):
        return None
    if context.stage is Stage.WAITING:
        concerned = node_sources.matching_sources(context) if needs_a_node(context) else []
    else:
        name = objects.labels(context.node or context.pod).get(POOL_LABEL, "")
        own = context.snapshot.peek(kinds.NODE_POOL, name)
        concerned = [node_sources.from_node_pool(own)] if own else []
    for each in concerned:
        if (slices := _slices_from(context, each)) == 1:
            continue
        overlays = [one for one in context.snapshot.list(kinds.NODE_OVERLAY) if _is_for(one, each)]
        accepted = [one for one in overlays if objects.holds(one, VALIDATION_SUCCEEDED)]
        if not any(_gpus_in(one) >= slices for one in accepted):
            return Finding(
                f"Karpenter does not know that {each} cuts each GPU into {slices} slices, so it starts a GPU for "
                "every pod.",
                "Give the time-sliced pool a karpenter entry in aliquot_pools, or write a NodeOverlay with GPUs x "
                f"{slices}. Karpenter's feature gate NodeOverlay must be on.",
                Level.BLOCKER if context.stage is Stage.WAITING else Level.WARNING,
                details=tuple(map(_overlay_state, overlays)) or (f"No NodeOverlay sets its {GPU_RESOURCE}.",),
            )
    return None


@rule("double-sharing", Stage.PLACED)
def double_sharing(context: PodContext) -> Finding | None:
    if not (context.request.is_fraction and (node := context.node) and (fault := overbooking_fault(node))):
        return None
    return Finding(
        f"The pod's fraction is booked on {context.node_name}, but {fault}.",
        "Give the pod the node selector of a fractional pool, or turn time-slicing and MIG off on that node.",
        details=(
            "KAI treats each device as a whole card. The node offers "
            f"{nodes.allocatable_gpus(node)}, and {COUNT_LABEL} is "
            f"{objects.labels(node).get(COUNT_LABEL, 'absent')}.",
        ),
    )


@rule("slice-not-whole-gpu", Stage.PLACED)
def slice_for_whole(context: PodContext) -> Finding | None:
    if not (context.request.gpus and (node := context.node)):
        return None
    is_slice = replicas_on(node) > 1
    alternatives = [
        objects.name(other)
        for other in context.snapshot.seen(kinds.NODE)
        if nodes.allocatable_gpus(other)
        and (replicas_on(other) > 1) != is_slice
        and selection.selects(context.terms, other)
        and not fit.tainted(context, other)
    ]
    if context.snapshot.seen(kinds.NODE_POOL) or context.stack.pools:
        sources = node_sources.matching_sources(context)
        alternatives += [str(each) for each in sources if (_slices_from(context, each) > 1) != is_slice]
    if not alternatives:
        if is_slice and not any(context.terms):
            return Finding(
                _got_a_slice(context, node), "Select a pool, to say that this is meant.", Level.WARNING
            )
        return None
    other_kind = "whole GPUs" if is_slice else "slices"
    return Finding(
        _got_a_slice(context, node)
        if is_slice
        else "The pod has a whole GPU, but the next one like it may get a slice.",
        "Give the pod the node selector of the pool that it is meant for, or give each pool its own taint.",
        Level.BLOCKER if is_slice else Level.WARNING,
        details=(f"Its selector and tolerations also admit {some(alternatives, 3)}, with {other_kind}.",),
    )


def _got_a_slice(context: PodContext, node: Tree) -> str:
    return (
        f"The pod asked for {GPU_RESOURCE}, and on {context.node_name} that is one of {replicas_on(node)} time "
        "slices of a GPU, with no memory of its own."
    )


def _slices_from(context: PodContext, source: NodeSource) -> int:
    """Return a pool's slices of each GPU, by its nodes, by the inventory, or by the profile that it names."""
    for node in context.snapshot.seen(kinds.NODE):
        if objects.labels(node).get(POOL_LABEL) == source.name and replicas_on(node) > 1:
            return replicas_on(node)
    for pool in context.stack.pools:
        if pool.replicas and pool.selector and pool.selector.items() <= source.labels.items():
            return pool.replicas
    if not (profile := source.labels.get(PROFILE_LABEL)):
        return 1
    if is_ours(profile):
        return int(profile.rpartition("-")[2])
    return context.stack.slices_by_profile.get(profile, 1)


def _gpus_in(overlay: Tree) -> Fraction:
    capacity = dig(overlay, "spec.capacity", {})
    return max(quantity.parse(each) for name, each in capacity.items() if name.startswith(GPU_RESOURCE))


def _overlay_state(overlay: Tree) -> str:
    name, verdict = f"NodeOverlay {objects.name(overlay)}", objects.condition(overlay, VALIDATION_SUCCEEDED)
    if verdict.get("status") == "True":
        return f"{name} sets {GPU_RESOURCE} to {_gpus_in(overlay)}."
    if verdict.get("status") == "False":
        return quoted(f"{name} was rejected", f"{verdict.get('reason', '')}: {verdict.get('message', '')}")
    return f"{name} has no verdict from Karpenter, which gives none while that feature gate is off."


def _is_for(overlay: Tree, source: NodeSource) -> bool:
    has_gpus = any(name.startswith(GPU_RESOURCE) for name in dig(overlay, "spec.capacity", {}))
    return has_gpus and source.admits([dig(overlay, "spec.requirements", [])])
