"""Finds the queues that workloads are in or would get, and whether the queue binding lets them.

The policy in charts/gpu-tenancy is what enforces the binding. A test holds this module to its answers.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from aliquot.cluster import pods
from aliquot.cluster.stack import KaiSettings
from aliquot.kube import Cluster, kinds
from aliquot.model.queues import QUEUE_LABEL_PREFIX
from aliquot.upstream import pod_keys
from aliquot.upstream.object_names import DEFAULT_QUEUE
from aliquot.upstream.queue_choice import chosen_queue
from aliquot.util import objects
from aliquot.util.trees import Tree, dig


class QueueNaming(NamedTuple):
    """The names by which KAI finds its pods and their queues."""

    scheduler_name: str = pod_keys.SCHEDULER_NAME
    queue_label: str = pod_keys.QUEUE_LABEL
    node_pool_label: str = pod_keys.SHARD_LABEL

    @classmethod
    def of(cls, kai_config: Tree | None) -> "QueueNaming":
        kai = KaiSettings.of(kai_config)
        return cls(kai.scheduler_name, kai.queue_label, kai.node_pool_label)


@dataclass(frozen=True)
class QueueUse:
    """A pod of KAI's that has not ended, or a workload that may have no pod now and make one later."""

    kind: str
    namespace: str
    name: str
    queues: tuple[str, ...]
    """The queue that it is in or would get, and then any other that its labels name."""
    makes_new_pods: bool
    """Whether it is a workload, or a pod that a controller would replace."""
    is_dormant: bool = False
    """Whether it is a workload that wants no pod now."""

    @property
    def is_pod(self) -> bool:
        return self.kind == kinds.POD.kind

    def __str__(self) -> str:
        return f"{'' if self.is_pod else f'{self.kind} '}{self.namespace}/{self.name}"


@dataclass(frozen=True)
class BindingRules:
    """Which queues the binding lets each namespace use."""

    values: Tree
    """The section `binding` of the chart's values."""
    labels: Mapping[str, Mapping[str, str]]
    """The labels of each namespace."""

    def refused(self, use: QueueUse) -> list[str]:
        """Return the queues of a pod or a workload that its namespace may not use."""
        return [queue for queue in use.queues if not self.allows(use.namespace, queue)]

    def allows(self, namespace: str, queue: str) -> bool:
        if namespace in (*self.values["stackNamespaces"], *self.values["exemptNamespaces"]):
            return True
        own = queues_of_namespace(self.labels.get(namespace, {}))
        return queue in own if own else queue == DEFAULT_QUEUE and self.values["defaultQueueIsOpen"]


def queues_of_namespace(labels: Mapping[str, str]) -> list[str]:
    """Return the queues that belong to a namespace with these labels."""
    return sorted(
        key.removeprefix(QUEUE_LABEL_PREFIX)
        for key, value in labels.items()
        if key.startswith(QUEUE_LABEL_PREFIX) and value == "true"
    )


def use_by_manifest(item: Tree, naming: QueueNaming) -> QueueUse | None:
    """Return the use that a pod's or a built-in workload's own manifest shows, or None if it is not for KAI."""
    kind = item["kind"]
    workload = dig(item, "spec.jobTemplate") if kind == kinds.CRON_JOB.kind else item
    pod = workload if kind == kinds.POD.kind else dig(workload, "spec.template")
    if dig(pod, "spec.schedulerName") != naming.scheduler_name:
        return None
    queues = _named_queues(item, workload, pod, naming)
    makes_new_pods = pod is not item or bool(pods.controller(item))
    return QueueUse(kind, objects.namespace(item), objects.name(item), queues, makes_new_pods)


def read_pod_uses(cluster: Cluster, naming: QueueNaming) -> Iterator[QueueUse]:
    """Yield the use of each of KAI's pods that runs or waits."""
    # A workload may name its queue on the pods' owner alone, and then only the PodGroup has it.
    groups = {objects.full_name(each): dig(each, "spec.queue") for each in cluster.list(kinds.POD_GROUP)}
    unfinished = f"spec.schedulerName={naming.scheduler_name},{pods.UNFINISHED}"
    for pod in cluster.list(kinds.POD, fields=unfinished, metadata_only=True):
        namespace = objects.namespace(pod)
        grouped = groups.get(f"{namespace}/{objects.annotations(pod).get(pod_keys.POD_GROUP_ANNOTATION)}")
        named = _named_queues(pod, pod, pod, naming)
        # Labels other than the queue's own count only until the pod has a PodGroup.
        is_labelled = naming.queue_label in objects.labels(pod)
        queues = tuple(dict.fromkeys([grouped, *(named if is_labelled else ())])) if grouped else named
        yield QueueUse(kinds.POD.kind, namespace, objects.name(pod), queues, bool(pods.controller(pod)))


def read_workload_uses(
    cluster: Cluster, naming: QueueNaming, pod_uses: Iterable[QueueUse]
) -> Iterator[QueueUse]:
    """Yield the use of each dormant workload, and of each other whose next pod's queue no pod beside it shows.

    The latter is between two pods, has no node yet, or has a newer template than its pods.
    """
    shown = {(use.namespace, queue) for use in pod_uses if use.makes_new_pods for queue in use.queues}
    for kind in (kinds.CRON_JOB, kinds.JOB, kinds.DEPLOYMENT, kinds.STATEFUL_SET, kinds.DAEMON_SET):
        for item in cluster.list(kind, keep=partial(_if_unfinished_and_for_kai, kind, naming)):
            if use := use_by_manifest(item | {"kind": kind.kind}, naming):
                if kind == kinds.CRON_JOB or dig(item, "spec.suspend") or dig(item, "spec.replicas") == 0:
                    yield replace(use, is_dormant=True)
                elif any((use.namespace, queue) not in shown for queue in use.queues):
                    yield use


def _if_unfinished_and_for_kai(kind: kinds.Kind, naming: QueueNaming, item: Tree) -> Tree | None:
    has_ended = objects.is_deleting(item) or any(objects.holds(item, each) for each in ("Complete", "Failed"))
    return None if has_ended or not use_by_manifest(item | {"kind": kind.kind}, naming) else item


def _named_queues(item: Tree, workload: Tree, pod: Tree, naming: QueueNaming) -> tuple[str, ...]:
    """Return the queues that the labels name, or else KAI's choice, unless an owner or a PodGroup will decide."""
    # Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/podgrouper/podgrouper/plugins/defaultgrouper/default_grouper.go
    outer, inner = (dig(each, "metadata.labels", {}) for each in (workload, pod))
    named = tuple(
        dict.fromkeys(each[naming.queue_label] for each in (outer, inner) if naming.queue_label in each)
    )
    has_own_group = any(
        each.get(pod_keys.SKIP_GROUPER_ANNOTATION) == "true"
        or (pod is item and pod_keys.POD_GROUP_ANNOTATION in each)
        for each in (dig(workload, "metadata.annotations", {}), dig(pod, "metadata.annotations", {}))
    )
    if named or has_own_group or dig(item, "metadata.ownerReferences"):
        return named
    return (chosen_queue(outer, inner, naming.queue_label, naming.node_pool_label),)
