"""This module works out the memory that a pod would book, and the most that it could hold, on each model of GPU."""

import math
from collections import defaultdict
from dataclasses import dataclass
from fractions import Fraction

from aliquot.cluster import nodes
from aliquot.cluster.gpu_requests import read_short_limit
from aliquot.model.modes import Mode
from aliquot.upstream import node_labels, pod_keys, thresholds
from aliquot.util import objects, versions
from aliquot.util.trees import Tree
from aliquot.why import fit
from aliquot.why.pod_context import PodContext


@dataclass(frozen=True)
class ModelLimit:
    """What a pod would get on each GPU of one model."""

    model: str | None
    """This is None for figures that hold on any model."""
    card_mib: int | None
    nodes: int
    booked_mib: int | None
    """The memory that is kept for the pod. A time slice has none."""
    limit_mib: int | None
    """The most that the pod could allocate, or None if nothing caps it or that is not known."""
    obstacle: str | None = None
    """What keeps the pod off all those nodes, even when they are idle."""


_LASTING = (
    fit.unselected,
    fit.other_shard,
    fit.tainted,
    fit.not_offered,
    fit.unfit_for_fractions,
    fit.unlabelled,
    fit.too_small,
)


def lasting_obstacle(context: PodContext, node: Tree) -> str | None:
    """Return what keeps the pod off the node even when that is idle and healthy."""
    return next(filter(None, (each(context, node) for each in _LASTING)), None)


def portion(context: PodContext, node: Tree | None) -> Fraction:
    """Return the part of each GPU that KAI charges for a fraction on the node, or 0 if that is not known."""
    # KAI does this in floating point, which now and then gives a hundredth more than exact numbers do.
    request, card = context.request, context.stack.card_mib(node) if node else None
    if request.fraction:
        return Fraction(f"{float(request.fraction):.2f}")
    return (
        Fraction(math.ceil(math.ceil(request.mib) / card * 100), 100) if request.mib and card else Fraction(0)
    )


def sizes_on(context: PodContext, node: Tree | None) -> tuple[int | None, int | None]:
    """Return the MiB that the pod would book of each GPU on the node, and its limit there."""
    request, mode, card = context.request, context.stack.mode, nodes.card_mib(node) if node else None
    if not request.is_fraction:
        is_whole = node and request.gpus and nodes.replicas_on(node) == 1
        return (card, card) if is_whole else (None, None)

    def part(share: Fraction) -> int | None:
        return int(card * float(share)) if card and 0 < share <= 1 else None

    booked = math.ceil(request.mib) if request.mib and request.is_by_memory else part(portion(context, node))
    if mode is Mode.HAMI_CORE:
        return booked, part(portion(context, node))
    if mode is not Mode.NV_FRACTIONS:
        return booked, None
    is_old = versions.below(context.stack.version, thresholds.KAI_LIMIT_SHORTHANDS)
    short = None if is_old else read_short_limit(context.pod)
    if share := _portion_limit(context) or (short and short.share):
        return booked, part(share)
    limit = request.limit_mib or (short and short.mib)
    return booked, math.ceil(limit) if limit else booked


def limits_by_model(context: PodContext) -> list[ModelLimit]:
    """Return the pod's figures on each model of the nodes that were seen, those that can take it first."""
    if not context.request.wants_gpu:
        return []
    models = defaultdict(list)
    for node in context.attempt(lambda: context.nodes, None) or []:
        if nodes.is_gpu_node(node):
            product = objects.labels(node).get(node_labels.PRODUCT_LABEL, "unlabelled")
            slices = f", in {replicas} slices" if (replicas := nodes.replicas_on(node)) > 1 else ""
            models[product + slices, nodes.card_mib(node)].append(node)
    rows = []
    for (model, card), members in models.items():
        obstacles = [lasting_obstacle(context, node) for node in members]
        usable = obstacles.count(None)
        sizes = sizes_on(context, members[0])
        rows.append(ModelLimit(model, card, usable or len(members), *sizes, None if usable else obstacles[0]))
    if not rows and any(sizes := sizes_on(context, None)):
        rows.append(ModelLimit(None, None, 0, *sizes))
    return sorted(rows, key=lambda each: (bool(each.obstacle), each.card_mib or 0, each.model or ""))


def _portion_limit(context: PodContext) -> Fraction | None:
    """Return the part of a GPU to which a `gpu-fraction` may burst, if the pod names one."""
    written = objects.annotations(context.pod)
    text = written.get(
        f"{pod_keys.KAI_CONTAINER_PREFIX}{context.request.container}.{pod_keys.PORTION_LIMIT_SUFFIX}"
    )
    try:
        return Fraction(float(text)) if text and context.request.fraction else None
    except (ValueError, OverflowError):
        return None
