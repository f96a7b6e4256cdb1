"""Computes the values for charts/gpu-tenancy."""

from aliquot.model.spec import KAI_SCHEDULER, QueueBinding, Spec
from aliquot.upstream import pod_keys
from aliquot.upstream.object_names import DEFAULT_QUEUE
from aliquot.util.trees import Tree, dig
from aliquot.values.gpu_pools import stack_namespaces
from aliquot.values.wiring import Wiring

BINDING = "binding"
KAI_LABELS = {
    "queueLabel": ("podgrouper.queueLabelKey", pod_keys.QUEUE_LABEL),
    "nodePoolLabel": ("global.nodePoolLabelKey", pod_keys.SHARD_LABEL),
}
"""For each label that the binding shares with KAI, its key among KAI's values and its default."""


def is_needed(spec: Spec) -> bool:
    """Return whether the role has anything to do: queues to keep or to retire, or the binding."""
    return bool(spec.queues or spec.retired_queues) or spec.queue_binding is not QueueBinding.OFF


def values(spec: Spec, _: Wiring) -> Tree:
    queues: Tree = {
        "queues": [queue.definition for queue in spec.queues if not queue.is_manifest],
        "manifests": [queue.definition for queue in spec.queues if queue.is_manifest],
    }
    return queues if spec.queue_binding is QueueBinding.OFF else queues | {BINDING: binding(spec)}


def binding(spec: Spec) -> Tree:
    """Return the chart's section for the queue binding."""
    kai = spec.components[KAI_SCHEDULER].values
    return {
        "action": spec.queue_binding.value,
        "defaultQueueIsOpen": not any(
            queue.name == DEFAULT_QUEUE and queue.namespaces for queue in spec.queues
        ),
        "stackNamespaces": stack_namespaces(spec),
        "exemptNamespaces": list(spec.queue_binding_exempt),
        "schedulerName": pod_keys.SCHEDULER_NAME,
        **{name: dig(kai, key) or default for name, (key, default) in KAI_LABELS.items()},
    }
