"""This is the rule by which KAI's pod grouper gives a pod its queue."""

from collections.abc import Mapping

from aliquot.upstream.object_names import DEFAULT_QUEUE
from aliquot.upstream.pod_keys import PROJECT_LABEL


def chosen_queue(
    owner: Mapping[str, str], pod: Mapping[str, str], queue_label: str, node_pool_label: str
) -> str:
    """Return the queue that KAI writes into a new PodGroup, given the labels of the pod and of its top owner.

    A bare pod is its own owner, and for a CronJob's pod the Job counts as the top. A label counts even if it is empty.
    """
    # Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/podgrouper/podgrouper/plugins/defaultgrouper/default_grouper.go
    labels = {**pod, **owner}
    if queue_label in labels:
        return labels[queue_label]
    if not (project := labels.get(PROJECT_LABEL)):
        return DEFAULT_QUEUE
    return f"{project}-{pod[node_pool_label]}" if node_pool_label in pod else project
