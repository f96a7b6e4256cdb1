"""The queue tree, and its limits and quotas."""

import math
from collections import defaultdict
from dataclasses import dataclass, field

from aliquot_lab.kube.objects import Json, dig, name_of
from aliquot_lab.kube.quantity import GPU
from aliquot_lab.standins.kai.snapshot import Amounts, Task

UNLIMITED = -1
TOLERANCE = 1e-9
NO_REASON = "Unable to schedule pod"


@dataclass(frozen=True)
class Resource:
    """A resource that queues limit. ``unit`` converts from a Queue's figure; messages use ``shown``."""

    name: str
    key: str
    unit: float
    title: str
    shown: float
    shown_as: str


RESOURCES = (
    Resource("cpu", "cpu", 1e-3, "CPU cores", 1, "cores"),
    Resource("memory", "memory", 1e6, "memory", 1e9, "GB"),
    Resource(GPU, "gpu", 1, "GPUs", 1, "GPUs"),
)


@dataclass
class Unschedulable(Exception):
    """Why a pod stays Pending. With no ``reason``, KAI gives the user none either.

    The pod's condition repeats what its PodGroup is told, unless ``on_pod`` has words of its own.
    """

    reason: str
    message: str
    details: Json = field(default_factory=dict)
    on_pod: str = ""


class Queues:
    """The tree of queues in one scheduling cycle."""

    def __init__(self, queues: list[Json], *, applies_bounds: bool = True) -> None:
        self._applies_bounds = applies_bounds
        self._by_name = {name_of(queue): queue for queue in queues}
        self.allocated: dict[tuple[str, str], float] = defaultdict(float)
        self._non_preemptible: dict[tuple[str, str], float] = defaultdict(float)

    def children(self, name: str) -> list[str]:
        return sorted(
            child for child, queue in self._by_name.items() if dig(queue, "spec", "parentQueue") == name
        )

    def chain(self, name: str) -> list[Json]:
        """Return a queue and its ancestors, or nothing if one is missing, which hides all below it from KAI."""
        chain: list[Json] = []
        while name:
            queue = self._by_name.get(name)
            if not queue or queue in chain:
                return []
            chain.append(queue)
            name = dig(queue, "spec", "parentQueue", default="")
        return chain

    def roots(self) -> list[str]:
        return [name for name, queue in self._by_name.items() if not dig(queue, "spec", "parentQueue")]

    def figure(self, name: str, resource: Resource, which: str) -> float:
        """Return a queue's quota or limit in the scheduler's units, or its overQuotaWeight."""
        figure = dig(self._by_name[name], "spec", "resources", resource.key, which, default=0)
        if which == "overQuotaWeight":
            return float(figure)
        return math.inf if figure == UNLIMITED else float(figure * resource.unit)

    def priority(self, name: str) -> int:
        return int(dig(self._by_name.get(name), "spec", "priority", default=100))

    def charge(self, task: Task, amounts: Amounts) -> None:
        for queue in self.chain(task.queue):
            for resource, amount in amounts.items():
                self.allocated[name_of(queue), resource] += amount
                if not task.preemptible:
                    self._non_preemptible[name_of(queue), resource] += amount

    def check(self, task: Task, amounts: Amounts) -> None:
        """Raise unless the queue and all its ancestors have room. A figure that is not set is 0."""
        if not (chain := self.chain(task.queue)):
            raise Unschedulable("QueueDoesNotExist", f"Queue '{task.queue}' does not exist")
        if self.children(task.queue):
            raise Unschedulable("", "Unable to schedule podgroup", on_pod=NO_REASON)
        bounds = [("limit", self.allocated)] + (
            [] if task.preemptible else [("quota", self._non_preemptible)]
        )
        for bound, usage in bounds if self._applies_bounds else []:
            for queue in chain:
                for resource in RESOURCES:
                    figure = self.figure(name_of(queue), resource, bound)
                    used, asked = usage[name_of(queue), resource.name], amounts.get(resource.name, 0)
                    if asked and used + asked > figure + TOLERANCE:
                        raise _refusal(bound, queue, resource, (figure, used, asked))


def _refusal(bound: str, queue: Json, resource: Resource, figures: tuple[float, ...]) -> Unschedulable:
    title = dig(queue, "spec", "displayName") or name_of(queue)
    allowed, used, asked = (
        f"{round(figure / resource.shown, 3):g} {resource.shown_as}" for figure in figures
    )
    details = {"queueDetails": {"name": title}}
    if bound == "limit":
        message = (
            f"{title} quota has reached the allowable limit of {resource.title}. "
            f"Limit is {allowed}, currently {used} allocated and workload requested {asked}"
        )
        return Unschedulable("OverLimit", message, details)
    message = (
        f"Non-preemptible workload is over quota. Workload requested {asked}, but {title} quota is "
        f"{allowed}, while {used} are already allocated for non-preemptible pods. "
        "Use a preemptible workload to go over quota."
    )
    return Unschedulable("NonPreemptibleOverQuota", message, details)
