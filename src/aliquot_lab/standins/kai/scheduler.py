"""KAI's scheduler. Of its actions, allocation is modelled; nothing is ever evicted."""

import yaml

from aliquot_lab.kube.kinds import BIND_REQUEST, NODE, POD, POD_GROUP, PRIORITY_CLASS, QUEUE
from aliquot_lab.kube.objects import (
    Json,
    age_seconds,
    compact,
    condition,
    covers,
    dig,
    find_condition,
    is_deleting,
    name_of,
    namespace_of,
    new,
    node_of,
    now,
)
from aliquot_lab.kube.quantity import GPU
from aliquot_lab.kube.store import for_each
from aliquot_lab.node.container import Container
from aliquot_lab.standins.kai import names
from aliquot_lab.standins.kai.placement import Placer
from aliquot_lab.standins.kai.queues import Queues, Unschedulable
from aliquot_lab.standins.kai.snapshot import Machine, Snapshot, Task, bind_request_of

BIND_RETRY_SECONDS = 2.0


async def main(container: Container) -> None:
    causes = [POD, NODE, POD_GROUP, QUEUE, BIND_REQUEST, PRIORITY_CLASS]
    await container.control(Scheduler(container).cycle, causes)


class Scheduler:
    def __init__(self, container: Container) -> None:
        self._self, self._api, self._store = container, container.api, container.store
        configuration = yaml.safe_load((container.mounts["/etc/config"] / "config.yaml").read_text())
        plugins = {plugin["name"] for tier in configuration["tiers"] for plugin in tier["plugins"]}
        self._placer = Placer("gpupack" in plugins, container.flag("gpu-sharing-mode") == names.NV_FRACTIONS)

    async def cycle(self) -> float | None:
        if not (waiting := list(filter(self._is_waiting, self._store.all(POD)))):
            return None
        requests = filter(None, (bind_request_of(self._store, pod) for pod in waiting))
        failed = [request for request in requests if dig(request, "status", "phase") == "Failed"]
        for request in failed:
            if age_seconds(request["metadata"]["creationTimestamp"]) >= BIND_RETRY_SECONDS:
                await self._api.delete(request)
        await self._allocate(
            Snapshot(self._store, self._self.version, self._self.flag("resource-reservation-app-label"))
        )
        return BIND_RETRY_SECONDS if failed else None

    def _is_waiting(self, pod: Json) -> bool:
        ours = pod["spec"]["schedulerName"] == self._self.flag("scheduler-name")
        return ours and not (node_of(pod) or is_deleting(pod) or pod["spec"].get("schedulingGates"))

    async def _allocate(self, snapshot: Snapshot) -> None:
        queues = Queues(self._store.all(QUEUE))
        pending = []
        for task in snapshot.tasks:
            if task.node:
                queues.charge(task, task.charge(snapshot.machines.get(task.node)))
            elif task.group and self._is_waiting(task.pod):
                pending.append(task)

        async def attempt(task: Task) -> None:
            if bind_request_of(self._store, task.pod):
                return
            try:
                queues.check(task, task.charge(None))
                machine, groups = self._placer.choose(task, snapshot.machines.values())
                queues.check(task, task.charge(machine))
            except Unschedulable as refusal:
                placed = any(other.node and other.group is task.group for other in snapshot.tasks)
                await self._refuse(task, refusal, tell_group=not placed)
            else:
                task.node, task.gpu_groups = name_of(machine.node), groups
                machine.book(task)
                queues.charge(task, task.charge(machine))
                await self._request_binding(task, machine)

        pending.sort(key=lambda task: (-queues.priority(task.queue), -task.priority))
        await for_each(pending, attempt)

    async def _request_binding(self, task: Task, machine: Machine) -> None:
        pod, share, whole = task.pod, task.share, int(task.requests.get(GPU, 0))
        count, portion = (share.devices, share.portion(machine.gpu_mib)) if share else (whole, min(whole, 1))
        spec: Json = {
            "podName": name_of(pod),
            "selectedNode": task.node,
            "receivedResourceType": "Fraction" if share else "Regular",
            "receivedGPU": compact({"count": count or None, "portion": f"{portion:.2f}"}),
            "selectedGPUGroups": task.gpu_groups,
        }
        if share and self._self.version >= names.V18:
            mode = {"computeSharingMode": share.compute_mode}
            spec["selectedFractionalGpuGroups"] = [{"id": group} | mode for group in task.gpu_groups]
        # An earlier pod of this name may have left one: the garbage collector is slow to learn a new CRD.
        if leftover := self._store.get(BIND_REQUEST, name_of(pod), namespace_of(pod)):
            await self._api.delete(leftover)
        labels = {"selected-node": task.node}
        await self._api.create(
            new(BIND_REQUEST, name_of(pod), namespace_of(pod), owner=pod, labels=labels, spec=compact(spec))
        )
        where = f"{namespace_of(pod)}/{name_of(pod)} to node {task.node} at node-pool default"
        await self._api.record(pod, "Scheduled", f"Successfully assigned pod {where}")

    async def _refuse(self, task: Task, refusal: Unschedulable, *, tell_group: bool) -> None:
        pod, group = task.pod, task.group
        message = f"{refusal.reason}: {refusal.message}." if refusal.reason else refusal.message
        if group and tell_group:
            reason = compact(
                {"reason": refusal.reason, "message": refusal.message, "details": refusal.details}
            )
            entry = {
                "type": "UnschedulableOnNodePool",
                "nodePool": "default",
                "status": "True",
                "reason": "Unschedulable",
                "message": message,
                "reasons": [reason] if refusal.reason else [],
            }
            if not covers(dig(group, "status", "schedulingConditions"), [entry]):
                entry["lastTransitionTime"] = now()
                await self._api.patch_status(group, {"schedulingConditions": [compact(entry)]})
                await self._api.record(group, "Unschedulable", message)
        message = refusal.on_pod or message
        wanted = condition(pod, "PodScheduled", False, "Unschedulable", message)
        if not covers(find_condition(pod, "PodScheduled"), wanted):
            await self._api.patch_status(pod, {"conditions": [wanted]})
            await self._api.record(pod, "Unschedulable", message, warning=True)
