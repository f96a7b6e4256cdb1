"""Time-slicing that is not on, is unknown to the autoscaler, or meets a pod that did not want it."""

from fractions import Fraction

from aliquot.cluster import nodes
from aliquot.cluster.fitness import overbooking_fault
from aliquot.cluster.nodes import replicas_on
from aliquot.kube import kinds
from aliquot.model.spec import PoolKind
from aliquot.upstream.karpenter import POOL_LABEL, VALIDATION_SUCCEEDED
from aliquot.upstream.node_labels import COUNT_LABEL, GPU_RESOURCE
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import some
from aliquot.values.time_slicing import PROFILE_LABEL, is_ours, profile_of
from aliquot.why import fit, node_sources, selection
from aliquot.why.findings import Finding, Stage, Weight, quoted, rule
from aliquot.why.kept_fields import amount
from aliquot.why.node_sources import NodeSource
from aliquot.why.pod_context import PodContext
from aliquot.why.rules.autoscaling import needs_a_node


@rule("time-slicing-unselected", Stage.WAITING)
def profile_unselected(case: PodContext) -> Finding | None:
    found = fit.fit_of(case)
    if not case.request.gpus or not (found.stops_at(fit.gpus_taken) or found.stops_at(fit.too_small)):
        return None
    nearest = set(found.nearest)
    whole = [node for node in case.nodes if objects.name(node) in nearest and replicas_on(node) == 1]
    if case.stack.pools:
        meant = {objects.name(node): case.stack.pool_of(node) for node in whole}
        meant = {name: pool for name, pool in meant.items() if pool and pool.kind is PoolKind.TIME_SLICED}
        if not (pool := next(iter(meant.values()), None)):
            return None
        names, reason = list(meant), f"Pool {pool.name} is declared with {pool.replicas} slices of each GPU."
        profiles = [str(profile_of(pool))]
    else:
        in_use = [objects.labels(node) for node in case.nodes]
        in_use += [
            dict(node_sources.from_node_pool(each).labels) for each in case.snapshot.seen(kinds.NODE_POOL)
        ]
        if not whole or not (profiles := list(case.stack.slices_by_profile)):
            return None
        default = dig(case.stack.policy, "spec.devicePlugin.config.default")
        if any(labels.get(PROFILE_LABEL, default) in profiles for labels in in_use):
            return None
        names = list(map(objects.name, whole))
        reason = f"The device plugin has the time-slicing profile {some(profiles)}, and no node selects it."
    return Finding(
        f"Time-slicing is not on for {some(names, 3)}, so each GPU there takes one pod.",
        [reason, *found.account(fit.gpus_taken)],
        f"Label the nodes {PROFILE_LABEL}={profiles[0] if len(profiles) == 1 else 'PROFILE'}, and put the same "
        "label in the template of their NodePool.",
    )


@rule("slice-count-unknown", Stage.WAITING, Stage.PLACED)
def slice_count_unknown(case: PodContext) -> Finding | None:
    if not case.request.gpus or not case.snapshot.seen(kinds.NODE_POOL):
        return None
    if case.stage is Stage.WAITING:
        concerned = node_sources.willing(case) if needs_a_node(case) else []
    else:
        own = case.snapshot.peek(kinds.NODE_POOL, objects.labels(case.node or case.pod).get(POOL_LABEL, ""))
        concerned = [node_sources.from_node_pool(own)] if own else []
    for each in concerned:
        if (slices := _slices_from(case, each)) == 1:
            continue
        overlays = [one for one in case.snapshot.every(kinds.NODE_OVERLAY) if _is_for(one, each)]
        accepted = [one for one in overlays if objects.holds(one, VALIDATION_SUCCEEDED)]
        if not any(_gpus_in(one) >= slices for one in accepted):
            return Finding(
                f"Karpenter does not know that {each} cuts each GPU into {slices} slices, so it starts a GPU for "
                "every pod.",
                [*map(_overlay_state, overlays)] or [f"No NodeOverlay sets its {GPU_RESOURCE}."],
                "Give the time-sliced pool a karpenter entry in aliquot_pools, or write a NodeOverlay with GPUs x "
                f"{slices}. Karpenter's feature gate NodeOverlay must be on.",
                Weight.CAUSE if case.stage is Stage.WAITING else Weight.WARNING,
            )
    return None


@rule("double-sharing", Stage.PLACED)
def double_sharing(case: PodContext) -> Finding | None:
    if not (case.request.is_fraction and (node := case.node) and (fault := overbooking_fault(node))):
        return None
    return Finding(
        f"The pod's fraction is booked on {case.node_name}, but {fault}.",
        [
            "KAI takes each device for a whole card. The node offers "
            f"{nodes.allocatable_gpus(node)}, and {COUNT_LABEL} is "
            f"{objects.labels(node).get(COUNT_LABEL, 'absent')}."
        ],
        "Give the pod the node selector of a fractional pool, or turn time-slicing and MIG off on that node.",
    )


@rule("slice-not-whole-gpu", Stage.PLACED)
def slice_for_whole(case: PodContext) -> Finding | None:
    if not (case.request.gpus and (node := case.node)):
        return None
    is_slice = replicas_on(node) > 1
    rivals = [
        objects.name(other)
        for other in case.snapshot.seen(kinds.NODE)
        if nodes.allocatable_gpus(other)
        and (replicas_on(other) > 1) != is_slice
        and selection.selects(case.terms, other)
        and not fit.tainted(case, other)
    ]
    if case.snapshot.seen(kinds.NODE_POOL) or case.stack.pools:
        rivals += [
            str(each) for each in node_sources.willing(case) if (_slices_from(case, each) > 1) != is_slice
        ]
    if not rivals:
        if is_slice and not any(case.terms):
            return Finding(
                _got_a_slice(case, node),
                fix="Select a pool, to say that this is meant.",
                weight=Weight.WARNING,
            )
        return None
    return Finding(
        _got_a_slice(case, node)
        if is_slice
        else "The pod has a whole GPU, but the next one like it may get a slice.",
        [
            f"Its selector and tolerations also admit {some(rivals, 3)}, with {'whole GPUs' if is_slice else 'slices'}."
        ],
        "Give the pod the node selector of the pool that it is meant for, or give each pool its own taint.",
        Weight.CAUSE if is_slice else Weight.WARNING,
    )


def _got_a_slice(case: PodContext, node: Tree) -> str:
    return (
        f"The pod asked for {GPU_RESOURCE}, and on {case.node_name} that is one of {replicas_on(node)} time "
        "slices of a GPU, with no memory of its own."
    )


def _slices_from(case: PodContext, source: NodeSource) -> int:
    """By its nodes, by the inventory, or by the profile that its template names."""
    for node in case.snapshot.seen(kinds.NODE):
        if objects.labels(node).get(POOL_LABEL) == source.name and replicas_on(node) > 1:
            return replicas_on(node)
    for pool in case.stack.pools:
        if pool.replicas and pool.selector and pool.selector.items() <= source.labels.items():
            return pool.replicas
    profile = source.labels.get(PROFILE_LABEL)
    if not profile:
        return 1
    return (
        int(profile.rpartition("-")[2]) if is_ours(profile) else case.stack.slices_by_profile.get(profile, 1)
    )


def _gpus_in(overlay: Tree) -> Fraction:
    capacity = dig(overlay, "spec.capacity", {})
    return max(amount(each) for name, each in capacity.items() if name.startswith(GPU_RESOURCE))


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
