"""Writes the scheduler's conditions and events on a pod and its PodGroup."""

from aliquot_lab.kube.client import Client
from aliquot_lab.kube.objects import compact, condition, covers, dig, find_condition, node_of, now, uid_of
from aliquot_lab.standins.kai.queues import Unschedulable
from aliquot_lab.standins.kai.workloads import Workload


class Reporter:
    """Reports why workloads are pending, and when they are bound."""

    def __init__(self, api: Client) -> None:
        self._api = api
        self._told_incomplete: set[str] = set()

    async def incomplete(self, workload: Workload) -> None:
        """Report a gang that is short of members. Its pods get no condition at all."""
        if uid_of(workload.group) not in self._told_incomplete:
            self._told_incomplete.add(uid_of(workload.group))
            counts = f"Waiting for {workload.min_member} pods, currently {len(workload.tasks)} exist"
            await self._api.record(workload.group, "NotReady", f"Job is not ready for scheduling. {counts}")

    async def bound(self, workload: Workload) -> None:
        """Report that a pod is bound. The PodGroup's explanation stays until every pod is."""
        if dig(workload.group, "status", "schedulingConditions") and all(
            node_of(task.pod) for task in workload.tasks
        ):
            await self._api.patch_status(workload.group, {"schedulingConditions": None})

    async def unschedulable(self, workload: Workload, refusals: list[Unschedulable]) -> None:
        group = workload.group
        message = "\n".join(
            f"{each.reason}: {each.message}." if each.reason else each.message for each in refusals
        )
        entry = {
            "type": "UnschedulableOnNodePool",
            "nodePool": "default",
            "status": "True",
            "reason": "Unschedulable",
            "message": message,
            "reasons": [
                compact({"reason": each.reason, "message": each.message, "details": each.details})
                for each in refusals
                if each.reason
            ],
        }
        if not (workload.placed or covers(dig(group, "status", "schedulingConditions"), [entry])):
            entry["lastTransitionTime"] = now()
            await self._api.patch_status(group, {"schedulingConditions": [compact(entry)]})
            await self._api.record(group, "Unschedulable", message)
        message = refusals[0].on_pod or message
        for task in workload.pending:
            wanted = condition(task.pod, "PodScheduled", False, "Unschedulable", message)
            if not covers(find_condition(task.pod, "PodScheduled"), wanted):
                await self._api.patch_status(task.pod, {"conditions": [wanted]})
                await self._api.record(task.pod, "Unschedulable", message, warning=True)
