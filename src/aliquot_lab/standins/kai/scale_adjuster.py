"""KAI's node scale adjuster: asks an autoscaler for whole GPUs on behalf of unschedulable fractions.

It never asks why a pod is unschedulable, and sees only ``gpu-fraction`` and ``gpu-memory``.
"""

import math
import time

from aliquot_lab.kube import quantity
from aliquot_lab.kube.kinds import POD
from aliquot_lab.kube.objects import (
    Json,
    annotations_of,
    condition,
    find_condition,
    is_deleting,
    is_finished,
    labels_of,
    name_of,
    namespace_of,
    new,
    node_of,
)
from aliquot_lab.kube.quantity import GPU
from aliquot_lab.node.container import Container
from aliquot_lab.standins.kai import names

FOR_POD, FOR_NAMESPACE = "shared-gpu-pod-name", "shared-gpu-pod-namespace"
COOL_DOWN_SECONDS = 60
MEMORY_REQUEST_AS_FRACTION = 0.1


async def main(container: Container) -> None:
    await container.control(Adjuster(container).reconcile, [POD])


async def scaling_pod(_container: Container) -> int:
    """Run a scaling pod, whose work is done once a node has taken it."""
    return 0


class Adjuster:
    """Keeps the scaling pods for unschedulable fractions."""

    def __init__(self, container: Container) -> None:
        self._self, self._api, self._store = container, container.api, container.store
        self._namespace = container.flag("scale-adjust-namespace")
        self._resumes_at = 0.0

    async def reconcile(self) -> float | None:
        asked: dict[str, int] = {}
        for pod in self._store.all(POD, self._namespace):
            if self._is_still_needed(pod):
                asked[name_of(pod)] = int(quantity.requests(pod)[GPU])
            elif not is_deleting(pod):
                await self._api.delete(pod)
                self._resumes_at = time.monotonic() + COOL_DOWN_SECONDS
        if (cooling := self._resumes_at - time.monotonic()) > 0:
            return cooling
        stuck = list(filter(self._is_stuck_fraction, self._store.all(POD)))
        needed = math.ceil(sum(round(_fraction(pod) * 100) * _devices(pod) for pod in stuck) / 100)
        for pod in stuck:
            is_covered = sum(asked.values()) >= needed and max(asked.values(), default=0) >= _devices(pod)
            if not (is_covered or _scaling_name(pod) in asked):
                await self._ask_for(pod)
                asked[_scaling_name(pod)] = _devices(pod)
        return None

    def _is_still_needed(self, scaling: Json) -> bool:
        labels = labels_of(scaling)
        pod = self._store.get(POD, labels.get(FOR_POD, ""), labels.get(FOR_NAMESPACE, ""))
        return pod is not None and _is_unschedulable(pod) and not is_finished(scaling)

    def _is_stuck_fraction(self, pod: Json) -> bool:
        ours = pod["spec"]["schedulerName"] == self._self.flag("scheduler-name")
        fractional = bool({names.FRACTION, names.MEMORY} & annotations_of(pod).keys())
        return ours and fractional and _is_unschedulable(pod) and not (node_of(pod) or is_finished(pod))

    async def _ask_for(self, pod: Json) -> None:
        gpus = {GPU: str(_devices(pod))}
        host_share = {name: quantity.canonical(amount) for name, amount in quantity.requests(pod).items()}
        container = {
            "name": "scaling-pod",
            "image": self._self.flag("scaling-pod-image"),
            "resources": {"requests": host_share | gpus, "limits": gpus},
        }
        spec = {
            key: pod["spec"][key] for key in ("affinity", "tolerations", "nodeSelector") if key in pod["spec"]
        }
        spec |= {"restartPolicy": "OnFailure", "containers": [container]}
        labels = {"app": "scaling-pod", FOR_POD: name_of(pod), FOR_NAMESPACE: namespace_of(pod)}
        created = await self._api.create(
            new(POD, _scaling_name(pod), self._namespace, labels=labels, spec=spec)
        )
        await self._api.patch_status(
            created, {"conditions": [condition(created, "PodScheduled", False, "Unschedulable")]}
        )


def _scaling_name(pod: Json) -> str:
    return f"{namespace_of(pod)}-{name_of(pod)}"


def _is_unschedulable(pod: Json) -> bool:
    scheduled = find_condition(pod, "PodScheduled")
    return (scheduled.get("status"), scheduled.get("reason")) == ("False", "Unschedulable")


def _fraction(pod: Json) -> float:
    return float(annotations_of(pod).get(names.FRACTION, MEMORY_REQUEST_AS_FRACTION))


def _devices(pod: Json) -> int:
    return int(annotations_of(pod).get(names.DEVICE_COUNT, 1))
