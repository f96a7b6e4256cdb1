"""These rules find a pod that is in another node pool than its queue, or in one that no scheduling shard serves.

Each shard is a scheduler that sees only the PodGroups, queues and nodes with its value of KAI's node-pool label.
"""

from aliquot.kube import kinds
from aliquot.model.finding import Finding
from aliquot.util.trees import dig
from aliquot.util.wording import did_you_mean, some
from aliquot.why.findings import Stage, rule
from aliquot.why.pod_context import PodContext
from aliquot.why.quota_violations import chain_of


def place(shard: str) -> str:
    return f"in the node pool {shard}" if shard else "in no node pool"


@rule("shard-missing", Stage.WAITING, final=True)
def shard_missing(context: PodContext) -> Finding | None:
    is_sharded = context.shard or context.snapshot.seen(kinds.SCHEDULING_SHARD)
    if not (context.is_for_kai and is_sharded) or context.scheduler_message:
        return None
    shards = context.snapshot.list(kinds.SCHEDULING_SHARD)
    served = {dig(each, "spec.partitionLabelValue", "") for each in shards}
    if context.shard in served:
        return None
    context.assume_complete("SchedulingShards", shards)
    key = context.stack.shard_label
    return Finding(
        f"The pod is {place(context.shard)}, and no SchedulingShard serves such pods, so no scheduler looks at it."
        + did_you_mean(context.shard, served - {""}),
        f"{'Correct or remove' if context.shard else 'Set'} the label {key}, and create the pod again, or add a "
        "SchedulingShard with that partitionLabelValue.",
        details=(
            f"The shards serve: {some(each or 'pods without the label' for each in served) or 'nothing'}",
        ),
    )


@rule("queue-in-other-shard", Stage.WAITING, final=True)
def queue_in_other_shard(context: PodContext) -> Finding | None:
    chain, key = chain_of(context), context.stack.shard_label
    for queue in chain:
        item = context.snapshot.peek(kinds.QUEUE, queue.name)
        if not item or (shard := context.stack.shard_of(item)) == context.shard:
            continue
        own = f"has the label {key}={context.shard}" if context.shard else f"lacks the label {key}"
        if queue is not chain[0]:
            fix = f"Give {queue.name} the same value of {key} as the queues below it."
        elif shard:
            fix = f"Set the label {key}={shard} on the pod or its workload, and create it again."
        else:
            fix = f"Remove that label and create the pod again, or name a queue {place(context.shard)}."
        return Finding(
            f"Queue {queue.name} is {place(shard)}, and the pod {own}, so its scheduler does not see that queue.",
            fix,
            details=tuple(context.scheduler_evidence),
        )
    return None
