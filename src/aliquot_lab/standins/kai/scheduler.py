"""KAI's scheduler: places what fits, and then evicts for what does not."""

import yaml

from aliquot_lab.kube.kinds import BIND_REQUEST, NODE, POD, POD_GROUP, PRIORITY_CLASS, QUEUE
from aliquot_lab.kube.objects import (
    Json,
    age_seconds,
    compact,
    dig,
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
from aliquot_lab.standins.kai import evictions, names
from aliquot_lab.standins.kai.placement import Placer
from aliquot_lab.standins.kai.queues import NO_REASON, Queues, Unschedulable
from aliquot_lab.standins.kai.reporting import Reporter
from aliquot_lab.standins.kai.snapshot import Snapshot, bind_request_of
from aliquot_lab.standins.kai.trial import Bookings, Placement
from aliquot_lab.standins.kai.workloads import LAST_EVICTION, Workload, workloads_of

BIND_RETRY_SECONDS = 2.0


async def main(container: Container) -> None:
    causes = [POD, NODE, POD_GROUP, QUEUE, BIND_REQUEST, PRIORITY_CLASS]
    await container.control(Scheduler(container).cycle, causes)


class Scheduler:
    """Runs KAI's scheduling cycles."""

    def __init__(self, container: Container) -> None:
        self._self, self._api, self._store = container, container.api, container.store
        configuration = yaml.safe_load((container.mounts["/etc/config"] / "config.yaml").read_text())
        plugins = {plugin["name"] for tier in configuration["tiers"] for plugin in tier["plugins"]}
        needs_node_condition = container.flag("gpu-sharing-mode") == names.NV_FRACTIONS
        self._placer = Placer("gpupack" in plugins, needs_node_condition, container.host.faults)
        self._applies_bounds = "proportion" in plugins
        self._actions = configuration["actions"].split(", ")
        self._reporter = Reporter(self._api)

    async def cycle(self) -> float | None:
        """Return the seconds until a failed bind may be tried again, or a preemption delay ends."""
        waiting = list(filter(self._is_waiting, self._store.all(POD)))
        if not (
            waiting
            or any(dig(group, "status", "schedulingConditions") for group in self._store.all(POD_GROUP))
        ):
            return None
        failed = await self._retire_failed_requests(waiting)
        snapshot = Snapshot(
            self._store, self._self.version, self._self.flag("resource-reservation-app-label")
        )
        bookings = Bookings(snapshot, self._store.all(QUEUE), self._placer, self._applies_bounds)
        workloads, queues = workloads_of(snapshot.tasks), Queues(bookings.queues)
        refused: dict[Workload, Unschedulable] = {}

        async def allocate(workload: Workload) -> None:
            if not workload.pending:
                await self._reporter.bound(workload)
            elif not workload.is_complete:
                await self._reporter.incomplete(workload)
            elif refusal := await self._allocate(bookings, workload):
                refused[workload] = refusal

        in_turn = sorted(
            workloads, key=lambda each: (-queues.priority(each.queue), -each.priority, each.elastic_rank)
        )
        await for_each(in_turn, allocate)
        await for_each(refused, lambda each: self._make_room(bookings, each, workloads, refused[each]))
        waits = [*filter(None, map(Workload.delay_left, refused)), *([BIND_RETRY_SECONDS] if failed else [])]
        return min(waits, default=None)

    def _is_waiting(self, pod: Json) -> bool:
        ours = pod["spec"]["schedulerName"] == self._self.flag("scheduler-name")
        return ours and not (node_of(pod) or is_deleting(pod) or pod["spec"].get("schedulingGates"))

    async def _retire_failed_requests(self, waiting: list[Json]) -> bool:
        requests = filter(None, (bind_request_of(self._store, pod) for pod in waiting))
        failed = [request for request in requests if dig(request, "status", "phase") == "Failed"]
        for request in failed:
            if age_seconds(request["metadata"]["creationTimestamp"]) >= BIND_RETRY_SECONDS:
                await self._api.delete(request)
        return bool(failed)

    async def _allocate(self, bookings: Bookings, workload: Workload) -> Unschedulable | None:
        """Place the gangs that fit. One that fits only once pods have gone holds that space, with no message."""
        if "allocate" not in self._actions:
            return Unschedulable("", "Unable to schedule podgroup", on_pod=NO_REASON)
        while gang := workload.next_gang():
            if any(bind_request_of(self._store, task.pod) for task in gang):
                return None
            try:
                placements, fits_now = bookings.now().place(gang), True
            except Unschedulable as refusal:
                if not (later := bookings.soon().attempt(gang)):
                    return refusal
                placements, fits_now = later, False
            for placement in placements:
                placement.commit()
                if fits_now:
                    await self._request_binding(placement)
        return None

    async def _make_room(
        self, bookings: Bookings, preemptor: Workload, workloads: list[Workload], refusal: Unschedulable
    ) -> None:
        if preemptor.delay_left():
            window = preemptor.group["spec"]["preemptionDelay"]
            message = (
                f"Workload is within its preemption delay window ({window}) and may not trigger evictions"
            )
            await self._reporter.unschedulable(
                preemptor, [refusal, Unschedulable("PreemptionDelayNotElapsed", message)]
            )
            return
        others = [workload for workload in workloads if workload is not preemptor]
        for name, action in evictions.ACTIONS.items():
            if name in self._actions and (eviction := action(bookings, preemptor, others)):
                await self._evict(eviction)
                return
        await self._reporter.unschedulable(preemptor, [refusal])

    async def _evict(self, eviction: evictions.Eviction) -> None:
        """Evict pods by deleting them, so a bare pod is gone for good."""
        for victim in eviction.victims:
            victim.leaving = True
            await self._api.delete(victim.pod)
            if group := victim.group:
                where = f"{namespace_of(victim.pod)}/{name_of(victim.pod)}"
                await self._api.record(group, "Evict", f"Pod {where} {eviction.why}")
                await self._api.patch(group, {"metadata": {"annotations": {LAST_EVICTION: now()}}})
        for placement in eviction.placements:
            placement.commit()

    async def _request_binding(self, placement: Placement) -> None:
        task, machine = placement.task, placement.machine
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
