"""KAI's binder: carries out BindRequests, and keeps one reservation pod for each shared GPU."""

import json

from aliquot_lab.faults import Fault
from aliquot_lab.kube.client import ApiError, path_of
from aliquot_lab.kube.kinds import BIND_REQUEST, CONFIG_MAP, NODE, POD
from aliquot_lab.kube.objects import (
    Json,
    age_seconds,
    annotations_of,
    condition,
    dig,
    find_condition,
    holds,
    is_deleting,
    is_finished,
    name_of,
    namespace_of,
    new,
    node_of,
    uid_of,
)
from aliquot_lab.kube.store import for_each
from aliquot_lab.node.container import Container
from aliquot_lab.standins.kai import fractions, names, reservation
from aliquot_lab.standins.kai.delivery import BindFailed, deliver
from aliquot_lab.standins.kai.snapshot import bind_request_of

RESERVATION_SECONDS = 40


async def main(container: Container) -> None:
    await container.control(Binder(container).reconcile, [BIND_REQUEST, POD, container.host.changed])


class Binder:
    """Reconciles BindRequests and reservation pods."""

    def __init__(self, container: Container) -> None:
        self._self, self._api, self._store = container, container.api, container.store
        self._faults = container.host.faults
        self._plugins = json.loads(container.flag("plugins", "{}"))
        self._namespace = container.flag("resource-reservation-namespace")

    async def reconcile(self) -> float | None:
        await self._sync_reservations()
        unbound = [pod for pod in self._store.all(POD) if self._open_request(pod)]
        await for_each(unbound, self._advance)
        return 1 if unbound else None

    def _open_request(self, pod: Json) -> Json | None:
        request = bind_request_of(self._store, pod)
        is_open = dig(request, "status", "phase", default="Pending") == "Pending" and not is_deleting(pod)
        return request if is_open else None

    async def _advance(self, pod: Json) -> None:
        """Bind the pod if its GPUs are reserved; otherwise a later reconcile will."""
        if not (request := self._open_request(pod)):
            return
        try:
            if not node_of(pod) and not await self._bind(pod, request["spec"]):
                return
        except (BindFailed, ApiError) as error:
            where = f"{namespace_of(pod)}/{name_of(pod)} to node {request['spec']['selectedNode']}"
            await self._conclude(pod, request, "BindingError", f"Failed to bind pod {where}: {error}")
            await self._api.set_labels(pod, dict.fromkeys(_group_labels(request["spec"])))
        else:
            message = f"Pod bound successfully to node {request['spec']['selectedNode']}"
            await self._conclude(pod, request, "Bound", message)

    async def _bind(self, pod: Json, order: Json) -> bool:
        if not (node := self._store.get(NODE, order["selectedNode"])):
            raise BindFailed(f"node {order['selectedNode']} not found")
        annotations = {names.RECEIVED_TYPE: order["receivedResourceType"]}
        if groups := order.get("selectedGPUGroups"):
            uuids = [await self._reserve(pod, node, group) for group in groups]
            if not all(uuids):
                return False
            if Fault.ONE_DEVICE_DELIVERED in self._faults:
                uuids = uuids[:1]
            delivery = deliver(
                self._plugins, self._self.version, pod, node, order["receivedGPU"]["portion"], uuids
            )
            annotations |= delivery.annotations
            for name, data in delivery.config_maps.items():
                await self._api.apply(new(CONFIG_MAP, name, namespace_of(pod), owner=pod, data=data))
        await self._api.patch(pod, {"metadata": {"annotations": annotations, "labels": _group_labels(order)}})
        binding = {
            "metadata": {"name": name_of(pod), "uid": uid_of(pod)},
            "target": {"kind": "Node", "name": name_of(node)},
        }
        await self._api.request("POST", f"{path_of(pod)}/binding", binding)
        return True

    async def _reserve(self, tenant: Json, node: Json, group: str) -> str:
        """Return the UUID of a group's GPU, or nothing while its reservation pod is starting."""
        holder = self._store.get(POD, reservation.pod_name(name_of(node), group), self._namespace)
        if not holder and self._is_scaling_up():
            raise BindFailed("cluster is scaling up, could not create reservation pod")
        holder = holder or await self._api.create(reservation.pod_for(self._self, tenant, node, group))
        uuid = "" if is_deleting(holder) else annotations_of(holder).get(names.RESERVED_GPU, "")
        if not uuid and age_seconds(holder["metadata"]["creationTimestamp"]) > RESERVATION_SECONDS:
            await self._api.delete(holder, immediately=True)
            raise BindFailed(
                f"failed waiting for GPU reservation pod to allocate: {self._namespace}/{name_of(holder)}"
            )
        return uuid

    def _is_scaling_up(self) -> bool:
        """Return whether a scaling pod waits for a node, which stalls every new GPU group on any node."""
        pods = self._store.all(POD, self._self.flag("scale-adjust-namespace"))
        return any(find_condition(pod, "PodScheduled") and not holds(pod, "PodScheduled") for pod in pods)

    async def _conclude(self, pod: Json, request: Json, reason: str, message: str) -> None:
        bound = reason == "Bound"
        status = (
            {"phase": "Succeeded"} if bound else {"phase": "Failed", "reason": message, "failedAttempts": 1}
        )
        await self._api.patch_status(request, status)
        await self._api.patch_status(
            pod, {"conditions": [condition(pod, "PodBound", bound, reason, message)]}
        )
        await self._api.record(pod, reason, message, warning=not bound)

    async def _sync_reservations(self) -> None:
        """Release a GPU that nobody uses, and delete the pods that are left on a GPU with no reservation."""
        holders = {
            group: pod for pod in self._store.all(POD, self._namespace) for group in fractions.groups_of(pod)
        }
        needed, stranded = set(), []
        for pod in self._store.all(POD):
            if namespace_of(pod) == self._namespace or is_finished(pod):
                continue
            groups = set(fractions.groups_of(pod))
            needed |= groups | set(dig(self._open_request(pod), "spec", "selectedGPUGroups", default=[]))
            if groups - holders.keys() and pod["status"]["phase"] == "Running" and not is_deleting(pod):
                stranded.append(pod)
        await for_each(stranded, self._api.delete)
        for group, holder in holders.items():
            is_overlooked = Fault.RESERVATIONS_LEAK in self._faults or (
                holder["status"]["phase"] != "Running" and Fault.FAILED_RESERVATION_PODS in self._faults
            )
            if group not in needed and not (is_deleting(holder) or is_overlooked):
                await self._api.delete(holder, immediately=True)


def _group_labels(order: Json) -> dict[str, str]:
    groups = order.get("selectedGPUGroups", [])
    if len(groups) == 1:
        return {names.GPU_GROUP: groups[0]}
    return {f"{names.GPU_GROUP}/{group}": group for group in groups}
