"""A simulated kubelet: registers its node, keeps it alive, and admits the pods that are bound to it."""

import asyncio
import ipaddress
import logging
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from itertools import cycle
from uuid import uuid4

from aiohttp import web

from aliquot_lab.faults import Fault
from aliquot_lab.kube import quantity
from aliquot_lab.kube.client import ApiError
from aliquot_lab.kube.kinds import LEASE, NODE, POD
from aliquot_lab.kube.objects import (
    Json,
    condition,
    covers,
    dig,
    holds,
    is_finished,
    name_of,
    namespace_of,
    new,
    now,
    uid_of,
)
from aliquot_lab.kube.quantity import GPU
from aliquot_lab.kube.selectors import wants_node
from aliquot_lab.layout import LOOPBACK
from aliquot_lab.node.container import Cluster
from aliquot_lab.node.host import Host
from aliquot_lab.node.logs import Log, log_server
from aliquot_lab.node.pod import PodWorker

SIMULATED_LABEL = "aliquot.dev/simulated"
KERNEL = "6.8.0-79-generic"
HEARTBEAT_SECONDS = 10
OS_NAMES = {"amzn": "Amazon Linux", "bottlerocket": "Bottlerocket OS", "cos": "Container-Optimized OS"}
POD_ADDRESSES = cycle(ipaddress.ip_network("10.244.0.0/16").hosts())
logger = logging.getLogger(__name__)


class Kubelet:
    """The kubelet of one simulated node."""

    def __init__(self, cluster: Cluster, host: Host) -> None:
        self.host = host
        self.app = log_server(self._find_log)
        self._cluster = cluster
        self._workers: dict[str, PodWorker] = {}
        self._tasks = asyncio.TaskGroup()

    async def register(self, port: int, version: str) -> None:
        """Create the Node, ready for pods. ``port`` is where ``app`` is served."""
        shape = self.host.shape
        labels = {"kubernetes.io/hostname": shape.name, "kubernetes.io/os": "linux"}
        labels |= {"kubernetes.io/arch": "amd64", **shape.labels, SIMULATED_LABEL: "true"}
        capacity = {"cpu": str(shape.cpus), "memory": f"{shape.memory_gib}Gi", "pods": "110"}
        status = {
            "capacity": capacity | {"ephemeral-storage": "500Gi"},
            "allocatable": capacity | {"ephemeral-storage": "500Gi"},
            "conditions": _healthy({}),
            "addresses": [{"type": "InternalIP", "address": LOOPBACK}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
            "nodeInfo": {
                "architecture": "amd64",
                "bootID": str(uuid4()),
                "operatingSystem": "linux",
                "osImage": f"{OS_NAMES.get(shape.os_id, shape.os_id.title())} {shape.os_version}",
                "kernelVersion": KERNEL,
                "kubeletVersion": version,
                "containerRuntimeVersion": shape.runtime,
            },
        }
        node = await self._cluster.api.create(new(NODE, shape.name, labels=labels, status=status))
        # This also drops the not-ready taint, which the controller manager would take seconds over.
        await self._cluster.api.patch(node, {"spec": {"taints": shape.taint_objects()}})

    async def run(self) -> None:
        store = self._cluster.store
        async with self._tasks:
            self._tasks.create_task(self._heartbeat())
            self._tasks.create_task(store.control(self._sync_node, [NODE, self.host.changed], logger.info))
            await store.control(self._sync_pods, [POD], logger.info)

    async def _heartbeat(self) -> None:
        while True:
            renewed = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
            spec = {"holderIdentity": self.host.name, "leaseDurationSeconds": 40, "renewTime": renewed}
            with suppress(ApiError):
                await self._cluster.api.apply(new(LEASE, self.host.name, "kube-node-lease", spec=spec))
            await asyncio.sleep(HEARTBEAT_SECONDS)

    async def _sync_node(self) -> None:
        if not (node := self._cluster.store.get(NODE, self.host.name)):
            return
        wanted: Json = {}
        if self.host.device_plugin:
            wanted = {key: {GPU: str(len(self.host.devices))} for key in ("capacity", "allocatable")}
        elif GPU in node["status"]["allocatable"]:
            wanted = {"allocatable": {GPU: "0"}}
        if not (covers(node["status"], wanted) and holds(node)):
            await self._cluster.api.patch_status(node, wanted | {"conditions": _healthy(node)})

    async def _sync_pods(self) -> None:
        pods = {uid_of(pod): pod for pod in self._cluster.store.pods_on(self.host.name)}
        for uid, worker in list(self._workers.items()):
            worker.update(pods.get(uid))
            if worker.gone:
                del self._workers[uid]
        for uid, pod in pods.items():
            if uid not in self._workers:
                worker = PodWorker(self._cluster, self.host, pod, str(next(POD_ADDRESSES)))
                self._admit(worker)
                self._workers[uid] = worker
                self._tasks.create_task(_run_contained(worker))

    def _admit(self, worker: PodWorker) -> None:
        """Hand out whole GPUs as the device manager does, or reject the pod."""
        node = self._cluster.store.get(NODE, self.host.name)
        if is_finished(worker.pod):
            worker.final_phase = worker.pod["status"]["phase"]
            return
        if node and not wants_node(worker.pod["spec"], node):
            worker.fail("NodeAffinity", "Pod was rejected: Predicate NodeAffinity failed")
            return
        living = [other for other in self._workers.values() if not other.final_phase]
        if Fault.WHOLE_GPU_ALREADY_SHARED in self.host.faults and not _is_reservation(worker):
            living = [other for other in living if not _is_reservation(other)]
        taken = Counter(uuid for other in living for uuid in other.devices)
        free = list((Counter(self.host.devices) - taken).elements())
        if (needed := quantity.requests(worker.pod)[GPU]) > len(free):
            worker.fail(
                "UnexpectedAdmissionError",
                f"Pod was rejected: Allocate failed due to requested number of devices unavailable for "
                f"{GPU}. Requested: {needed}, Available: {len(free)}, which is unexpected",
            )
            return
        for slot in worker.slots:
            count = int(quantity.parse(dig(slot.spec, "resources", "limits", GPU, default="0")))
            slot.gpus = free[:count]
            if not slot.is_init:
                free = free[count:]

    def _no_log(self, why: str) -> web.HTTPBadRequest:
        return web.HTTPBadRequest(text=self._cluster.api.wording.of_text(why))

    def _find_log(self, namespace: str, pod: str, container: str, previous: bool) -> Log:
        for worker in self._workers.values():
            if (namespace_of(worker.pod), name_of(worker.pod)) != (namespace, pod):
                continue
            for slot in worker.slots:
                if slot.name != container:
                    continue
                logs = slot.logs[:-1] if previous and "waiting" not in slot.state else slot.logs
                if logs:
                    return logs[-1]
                if previous:
                    raise self._no_log(f'previous terminated container "{container}" not found')
                reason = dig(slot.state, "waiting", "reason")
                raise self._no_log(f'container "{container}" in pod "{pod}" is waiting to start: {reason}')
        raise self._no_log(f'container "{container}" in pod "{pod}" is not available')


def _is_reservation(worker: PodWorker) -> bool:
    return name_of(worker.pod).startswith("gpu-reservation-")


async def _run_contained(worker: PodWorker) -> None:
    """Run a pod's worker, and log any error in it so that one pod does not take the node down."""
    try:
        await worker.run()
    except Exception:
        logger.exception("gave up on pod %s", name_of(worker.pod))


def _healthy(node: Json) -> list[Json]:
    states = [
        ("MemoryPressure", False, "KubeletHasSufficientMemory"),
        ("DiskPressure", False, "KubeletHasNoDiskPressure"),
        ("PIDPressure", False, "KubeletHasSufficientPID"),
        ("Ready", True, "KubeletReady"),
    ]
    return [condition(node, kind, true, reason, lastHeartbeatTime=now()) for kind, true, reason in states]
