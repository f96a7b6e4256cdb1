"""These functions deal with a workload that runs already, so that applying its manifest is an update."""

import re

from aliquot.cluster import pods
from aliquot.fit.bookings import PlannedBooking
from aliquot.fit.planned_pod import earlier_pod
from aliquot.fit.workloads import PlannedWorkload
from aliquot.kube import kinds
from aliquot.util.trees import dig
from aliquot.why import owners
from aliquot.why.stack import ObservedStack


def earlier_bookings(stack: ObservedStack, workload: PlannedWorkload) -> list[PlannedBooking]:
    """Return the room of the pods that applying the workload replaces. A CronJob's running Jobs go on."""
    snapshot = stack.snapshot
    if workload.is_a(kinds.POD):
        own = list(filter(None, [snapshot.peek(kinds.POD, workload.name, workload.namespace)]))
    else:
        own = [] if workload.is_a(kinds.CRON_JOB) else owners.owned(snapshot, workload.target, kinds.POD)
    return [
        PlannedBooking(earlier_pod(stack, workload, pod), snapshot.peek(kinds.NODE, node), pod)
        for pod in own
        if (node := dig(pod, "spec.nodeName")) and not pods.has_ended(pod)
    ]


def starts_before_it_stops(workload: PlannedWorkload) -> bool:
    """Return whether this is a Deployment whose rolling update may have no pod unavailable."""
    if not workload.is_a(kinds.DEPLOYMENT) or dig(workload.item, "spec.strategy.type") == "Recreate":
        return False
    surge, spare = (
        str(dig(workload.item, f"spec.strategy.rollingUpdate.{key}", "25%"))
        for key in ("maxSurge", "maxUnavailable")
    )
    percent = re.fullmatch(r"([0-9]{1,3})%", spare)  # Kubernetes rounds it down.
    is_none = spare == "0" or bool(percent and int(percent[1]) * workload.pod_sets[0].count < 100)
    return is_none and surge not in ("0", "0%")
