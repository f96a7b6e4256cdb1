"""The scheduler's view of the cluster in one cycle: the workloads, and what they hold on each node."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from aliquot_lab.kube import quantity
from aliquot_lab.kube.kinds import BIND_REQUEST, NODE, POD, POD_GROUP, PRIORITY_CLASS
from aliquot_lab.kube.objects import (
    Json,
    annotations_of,
    dig,
    is_deleting,
    is_finished,
    labels_of,
    name_of,
    namespace_of,
    node_of,
    uid_of,
)
from aliquot_lab.kube.quantity import GPU
from aliquot_lab.kube.store import Store
from aliquot_lab.standins.kai import fractions, names
from aliquot_lab.standins.kai.fractions import Share
from aliquot_lab.versions import Version

DEFAULT_PRIORITY, NON_PREEMPTIBLE_FROM = 50, 100
Amounts = dict[str, float]
"""By resource name, in cores, bytes and GPUs."""


@dataclass(eq=False)
class Task:
    """A pod that is not finished. It has a node from the moment that its BindRequest exists."""

    pod: Json
    group: Json | None
    share: Share | None
    requests: Amounts
    priority: int
    node: str
    gpu_groups: list[str]
    leaving: bool
    """Its pod is being deleted, so its room is spoken of as releasing: taken now, and free soon."""

    @property
    def queue(self) -> str:
        return str(dig(self.group, "spec", "queue", default=""))

    @property
    def preemptible(self) -> bool:
        declared = dig(self.group, "spec", "preemptibility")
        return bool(declared == "preemptible") if declared else self.priority < NON_PREEMPTIBLE_FROM

    def charge(self, machine: "Machine | None") -> Amounts:
        """Return the task's cost to its queue. A request in MiB costs no GPUs until the card is known."""
        if self.share and (machine or not self.share.mib):
            portion = self.share.portion(machine.gpu_mib if machine else 0)
            return self.requests | {GPU: portion * self.share.devices}
        return self.requests


@dataclass
class SharedGpu:
    """A GPU that fractions share, and what they have booked on it."""

    compute_mode: str = names.TIME_SLICING
    booked_mib: int = 0


@dataclass
class Machine:
    """A node and its free resources. ``free`` counts each shared GPU as one whole GPU taken."""

    node: Json
    gpu_mib: int
    free: Amounts
    shared: dict[str, SharedGpu] = field(default_factory=dict)

    @property
    def has_gpus(self) -> bool:
        return GPU in self.node["status"]["allocatable"]

    def open(self, group: str) -> SharedGpu:
        """Start sharing a GPU. The group holds the GPU and a pod slot, through its reservation pod."""
        if group not in self.shared:
            self.shared[group] = SharedGpu()
            self.free[GPU] -= 1
            self.free["pods"] -= 1
        return self.shared[group]

    def book(self, task: Task) -> None:
        for resource, amount in (task.requests | {"pods": 1}).items():
            self.free[resource] -= amount
        for group in task.gpu_groups:
            if task.share:
                gpu = self.open(group)
                gpu.booked_mib += task.share.booked_mib(self.gpu_mib)
                gpu.compute_mode = task.share.compute_mode


class Snapshot:
    """The nodes and the unfinished pods at the start of one cycle."""

    def __init__(self, store: Store, version: Version, reservation_label: str = names.RESERVATION) -> None:
        self._version = version
        self._offers = [(node, _allocatable(node)) for node in store.all(NODE)]
        self._reserved: list[tuple[str, str]] = []
        self.tasks: list[Task] = []
        for pod in store.all(POD):
            if is_finished(pod):
                continue
            if labels_of(pod).get("app") != reservation_label:
                self.tasks.append(task_of(store, version, pod))
            else:
                self._reserved += [(node_of(pod), group) for group in fractions.groups_of(pod)]

    def machines(self, holders: Iterable[Task], *, with_idle_reservations: bool) -> dict[str, Machine]:
        """Return the nodes as they would be with only these tasks on them."""
        machines = {
            name_of(node): Machine(
                node, fractions.capacity_mib(node, self._version), defaultdict(float, offer)
            )
            for node, offer in self._offers
        }
        for node, group in self._reserved if with_idle_reservations else []:
            if node in machines:
                machines[node].open(group)
        for task in holders:
            if task.node in machines:
                machines[task.node].book(task)
        return machines


def task_of(store: Store, version: Version, pod: Json) -> Task:
    """Return an unfinished pod as the scheduler sees it."""
    group = store.get(POD_GROUP, annotations_of(pod).get(names.POD_GROUP_NAME, ""), namespace_of(pod))
    priority_class = store.get(PRIORITY_CLASS, dig(group, "spec", "priorityClassName", default=""))
    node, gpu_groups = node_of(pod), fractions.groups_of(pod)
    request = bind_request_of(store, pod)
    if not node and request and dig(request, "status", "phase") != "Failed":
        node, gpu_groups = request["spec"]["selectedNode"], request["spec"].get("selectedGPUGroups", [])
    return Task(
        pod=pod,
        group=group,
        share=fractions.share_of(pod, version),
        requests={name: float(amount) for name, amount in quantity.requests(pod).items() if amount},
        priority=dig(priority_class, "value", default=DEFAULT_PRIORITY),
        node=node,
        gpu_groups=gpu_groups,
        leaving=is_deleting(pod),
    )


def _allocatable(node: Json) -> Amounts:
    return {name: float(quantity.parse(text)) for name, text in node["status"].get("allocatable", {}).items()}


def bind_request_of(store: Store, pod: Json) -> Json | None:
    """Return a pod's BindRequest, but not one that an earlier pod of the same name has left."""
    request = store.get(BIND_REQUEST, name_of(pod), namespace_of(pod))
    owners = dig(request, "metadata", "ownerReferences", default=[])
    return request if any(owner["uid"] == uid_of(pod) for owner in owners) else None
