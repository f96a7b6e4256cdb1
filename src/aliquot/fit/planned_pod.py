"""A PlannedPod is a pod that does not exist yet, in the form that the rules of `why` take."""

from typing import Self

from aliquot.cluster.gpu_requests import is_size_key
from aliquot.fit.pod_fields import with_metadata
from aliquot.fit.workloads import PlannedWorkload
from aliquot.kube import kinds
from aliquot.upstream import pod_keys, thresholds, workload_kinds
from aliquot.upstream.queue_choice import chosen_queue
from aliquot.util import objects, versions
from aliquot.util.trees import Tree, dig
from aliquot.why.findings import Stage
from aliquot.why.pod_context import PodContext
from aliquot.why.stack import ObservedStack


class PlannedPod(PodContext):
    """The context of a pod that a workload would create, with the PodGroup that KAI's grouper would give it."""

    def __init__(self, stack: ObservedStack, workload: PlannedWorkload, pod: Tree, together: int = 1) -> None:
        """`together` is the number of such pods that a queue must allow at once."""
        super().__init__(stack, pod)
        self.workload, self.owners, self.bind_request = workload, workload.owners, None
        self.stage = Stage.PLACED if self.node_name else Stage.WAITING
        self.gang = [pod, *(with_metadata(pod, name=f"{self.name}-{each}") for each in range(1, together))]
        self._group = None
        is_skipped = any(
            objects.annotations(each).get(pod_keys.SKIP_GROUPER_ANNOTATION) == "true"
            for each in (pod, *self.owners)
        )
        self.has_own_group = is_skipped or bool(self.group_name and not self.owners)
        """Whether KAI's grouper leaves the pod alone, so that its author must provide the PodGroup."""
        if self.is_for_kai and not (self.has_own_group or self.is_pinned):
            self._group = self._planned_group()
            self.group_name, self.queue_name = objects.name(self._group), self._group["spec"]["queue"]

    @property
    def is_pinned(self) -> bool:
        """Whether its author chose the node, which passes every scheduler by."""
        return any(dig(each.pod, "spec.nodeName") for each in self.workload.pod_sets)

    @property
    def is_queued(self) -> bool:
        return self.is_for_kai and not self.is_pinned

    @property
    def group(self) -> Tree | None:
        return self._group or super().group

    @property
    def seen_group(self) -> Tree | None:
        return self._group or super().seen_group

    def changed(self, pod: Tree, together: int = 1) -> Self:
        """Return the context of another pod of this workload. A new context also forgets what the rules worked out."""
        return type(self)(self.stack, self.workload, pod, together)

    def as_scheduled(self) -> Self:
        """Return the pod without the requests for a fraction that its scheduler ignores."""
        is_old = versions.below(self.stack.version, thresholds.KAI_CONTAINER_KEYS)

        def is_ignored(key: str) -> bool:
            is_per_container = key.startswith(pod_keys.NV_FRACTIONS_PREFIX)
            return (is_old and is_per_container) or (not self.is_for_kai and is_size_key(key))

        kept = {key: value for key, value in objects.annotations(self.pod).items() if not is_ignored(key)}
        return self.changed(with_metadata(self.pod, annotations=kept))

    def _planned_group(self) -> Tree:
        labels = objects.labels(self.pod) | (objects.labels(self.owners[0]) if self.owners else {})
        asked = labels.get(workload_kinds.PRIORITY_LABEL) or dig(self.pod, "spec.priorityClassName")
        is_unknown = self.snapshot.is_complete(kinds.PRIORITY_CLASS) and not self.snapshot.peek(
            kinds.PRIORITY_CLASS, asked or ""
        )
        default = workload_kinds.PRIORITY_CLASS_OF_KIND.get(
            (self.workload.api_group, self.workload.kind), workload_kinds.DEFAULT_PRIORITY_CLASS
        )
        chosen = labels.get(pod_keys.PREEMPTIBILITY_LABEL)
        spec = {
            "queue": queue_of(self.stack, self.workload, self.pod),
            "minMember": len(self.gang),
            "priorityClassName": default if is_unknown or not asked else asked,
            "preemptibility": chosen
            if chosen in (workload_kinds.PREEMPTIBLE, pod_keys.NON_PREEMPTIBLE)
            else None,
        }
        metadata = {"name": f"pg-{self.name}", "namespace": self.namespace}
        return {"kind": kinds.POD_GROUP.kind, "metadata": metadata, "spec": spec}


def earlier_pod(stack: ObservedStack, workload: PlannedWorkload, pod: Tree) -> PlannedPod:
    """Return the context of a pod that the workload has already. The manifest may name another queue."""
    kept = {
        key: text for key, text in objects.annotations(pod).items() if key != pod_keys.POD_GROUP_ANNOTATION
    }
    context = PlannedPod(stack, workload, with_metadata(pod, annotations=kept))
    context.queue_name = (
        context.attempt(lambda: PodContext(stack, context.pod).queue_name, None) or context.queue_name
    )
    return context


def with_owners_labels(workload: PlannedWorkload, pod: Tree) -> Tree:
    """Return a bare pod that has the same queue and topology as this pod of the workload. The owner's labels win."""
    labels, annotations = objects.labels(pod), objects.annotations(pod)
    for owner in workload.owners[:1]:
        labels = labels | objects.labels(owner)
        placement = pod_keys.TOPOLOGY_ANNOTATIONS.values()
        annotations = annotations | {
            key: text for key, text in objects.annotations(owner).items() if key in placement
        }
        annotations.pop(pod_keys.POD_GROUP_ANNOTATION, None)  # The grouper replaces it.
    return with_metadata(pod, labels=labels, annotations=annotations, ownerReferences=[])


def queue_of(stack: ObservedStack, workload: PlannedWorkload, pod: Tree) -> str:
    """Return the queue that KAI would give this pod of the workload."""
    if not workload.owners:  # A bare pod may name a PodGroup of its own.
        return PodContext(stack, with_owners_labels(workload, pod)).queue_name
    keys = stack.kai.queue_label, stack.kai.node_pool_label
    return chosen_queue(objects.labels(workload.owners[0]), objects.labels(pod), *keys)
