"""These functions say what a prediction would have needed to see. Each reason turns a good outcome into `unknown`."""

from collections.abc import Iterator

from aliquot.fit import neighbours
from aliquot.fit.planned_pod import PlannedPod
from aliquot.fit.scheduling import Schedule
from aliquot.kube import kinds
from aliquot.model.queues import UNLIMITED
from aliquot.upstream.pod_keys import CONFIG_MAP_ANNOTATION
from aliquot.util import objects
from aliquot.util.trees import Tree
from aliquot.util.wording import some
from aliquot.why.quota_violations import chain_of, is_non_preemptible
from aliquot.why.snapshot import ANYWHERE, NOT_IN_FILES, Scope

_STACK = (
    *(kinds.KAI_CONFIG, kinds.DEPLOYMENT, kinds.SCHEDULING_SHARD),
    *(kinds.CLUSTER_POLICY, kinds.RESOURCE_SLICE, kinds.RESOURCE_CLAIM),
)
_NO_AUTOSCALER = "nothing starts new nodes. Only an inventory shows another autoscaler than Karpenter"


def about_start(context: PlannedPod, spec: Tree, schedule: Schedule) -> Iterator[str]:
    """Yield why a pod that was placed might still not start. `spec` holds its further fields."""
    snapshot = context.snapshot
    yield from about_queue(context)
    if not snapshot.is_complete(kinds.NODE):
        yield "The nodes were not seen, so it is not known whether one has room."
    elif not snapshot.is_complete(kinds.POD, ANYWHERE):
        context.stack.note_unseen(snapshot.not_seen_error(kinds.POD.kind, ANYWHERE))
        yield "The pods of other namespaces were not seen, so it is not known how full the nodes are."
    if context.is_queued and _is_hidden(context, *_STACK):
        yield "The GPU stack was not seen, so it is not known whether KAI runs, and with what settings."
    elif context.request.is_fraction and not context.stack.mode:
        yield "KAI's mode was not seen, so it is not known whether GPUs are shared."
    needs_config_maps = CONFIG_MAP_ANNOTATION in objects.annotations(context.pod)
    if needs_config_maps and Scope(kinds.RESOURCE_QUOTA.kind, context.namespace) in snapshot.refused:
        yield "The ResourceQuotas were not seen, and KAI needs ConfigMaps for each fraction."
    if (schedule.on_new_nodes or schedule.stop) and _is_hidden(context, kinds.NODE_CLAIM, kinds.EVENT):
        yield "The NodeClaims or events were not seen, so it is not known how new nodes fare."
    yield from about_autoscaler(context, schedule)
    if constraints := list(neighbours.unmodelled(context, spec)):
        yield f"Its {some(constraints)} may keep a pod off a node that has room, which is not evaluated."


def about_queue(context: PlannedPod) -> Iterator[str]:
    """Yield why the pod's queues might not allow it, although nothing that was seen of them stops it."""
    if not context.is_queued:
        return
    chain = context.attempt(lambda: chain_of(context), None)
    if chain is None or not (context.snapshot.is_complete(kinds.QUEUE) or (chain and not chain[-1].parent)):
        yield "Its queue, or one above it, was not seen, so it is not known whether that allows it."
    elif (is_fixed := context.attempt(lambda: is_non_preemptible(context), None)) is None:
        yield "Its priority class was not seen, so it is not known whether it must fit within quota."
    elif context.request.is_by_memory and not context.stack.largest_card_mib:
        shares = [each.shares["gpu"] for each in chain]
        if any(each.limit != UNLIMITED or (is_fixed and each.quota != UNLIMITED) for each in shares):
            yield "No GPU's size was seen, so it is not known how much of its queue it takes."


def about_autoscaler(context: PlannedPod, schedule: Schedule) -> Iterator[str]:
    """Yield why a node might yet be started for a pod that the schedule left without one."""
    snapshot = context.snapshot
    if not (schedule.stop and schedule.lacks_node):
        return
    if not snapshot.is_complete(kinds.NODE_POOL):
        yield "The NodePools were not seen, so it is not known whether a node would be started for it."
    elif not (snapshot.seen(kinds.NODE_POOL) or context.stack.pools):
        context.stack.assumed[_NO_AUTOSCALER] = None
    elif snapshot.seen(kinds.NODE_POOL) and _is_hidden(context, kinds.NODE_CLAIM):
        yield "The NodeClaims were not seen, so it is not known whether a node is on its way."


def _is_hidden(context: PlannedPod, *wanted: kinds.Kind) -> bool:
    """Return whether the API server refused to show objects of these kinds, outside the pod's namespace."""
    names = {each.kind for each in wanted}
    return any(
        scope.kind in names and scope.namespace != context.namespace and reason != NOT_IN_FILES
        for scope, reason in context.snapshot.refused.items()
    )
