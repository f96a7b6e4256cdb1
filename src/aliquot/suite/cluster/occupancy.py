"""These functions work out, from objects already read, which pods use a node's GPUs and how many are free."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from aliquot.cluster.gpu_requests import effective_requests, read_gpu_request
from aliquot.cluster.nodes import allocatable_gpus
from aliquot.cluster.pods import groups_of, has_ended, is_reservation
from aliquot.suite.pods.manifests import RUN_LABEL
from aliquot.upstream.pod_keys import RESERVED_UUID
from aliquot.util import objects, quantity
from aliquot.util.trees import Tree, dig


@dataclass
class SharedGpu:
    """A GPU that KAI shares, with the names of the suite's pods and of the tenants on it."""

    ours: list[str] = field(default_factory=list)
    tenants: list[str] = field(default_factory=list)
    uuid: str | None = None
    pods: list[Tree] = field(default_factory=list, compare=False)
    """The bound fractions among them."""
    portion_being_bound: float = field(default=0, compare=False)
    """The part of the GPU that KAI has booked for the others."""


@dataclass(frozen=True)
class NodeOccupancy:
    """The use of one node's GPUs at one moment."""

    free_gpus: int
    groups: dict[str, SharedGpu]
    """The shared GPUs, by KAI's id for each."""
    tenants: list[str]
    """The pods, other than this run's, that use a GPU of the node or a part of one."""
    pods: list[Tree] = field(default_factory=list, compare=False)
    """The pods that were surveyed and have not ended."""


def shortage(node: Tree, pods: list[Tree], newcomer: Tree) -> str | None:
    """Return the resource, such as `cpu` or `pods`, of which the node has too little left for one more pod."""
    offered = dig(node, "status.allocatable", {})
    held = [effective_requests(pod) | {"pods": 1} for pod in (*pods, newcomer)]
    for resource in held[-1]:
        most = quantity.parse(offered[resource]) if resource in offered else math.inf
        if sum(each.get(resource, 0) for each in held) > most:
            return resource
    return None


def survey(node: Tree, pods: Iterable[Tree], bind_requests: Iterable[Tree], run_id: str) -> NodeOccupancy:
    """Return a node's occupancy. Pods that are being deleted count, as do those that KAI has yet to bind."""
    name = objects.name(node)
    groups: dict[str, SharedGpu] = defaultdict(SharedGpu)
    taken, tenants, bound, living = 0, [], set(), []

    def add(pod_name: str, in_groups: list[str], has_devices: bool, is_ours: bool) -> None:
        for group in in_groups:
            (groups[group].ours if is_ours else groups[group].tenants).append(pod_name)
        if not is_ours and (has_devices or in_groups):
            tenants.append(pod_name)

    for pod in (pod for pod in pods if dig(pod, "spec.nodeName") == name):
        bound.add(objects.full_name(pod))
        if has_ended(pod):
            continue
        living.append(pod)
        if is_reservation(pod):
            groups[groups_of(pod)[0]].uuid = objects.annotations(pod).get(RESERVED_UUID)
        else:
            is_ours = objects.labels(pod).get(RUN_LABEL) == run_id
            gpu_request = read_gpu_request(pod)
            taken += gpu_request.gpus
            add(objects.full_name(pod), groups_of(pod), gpu_request.has_gpu_devices, is_ours)
            for group in groups_of(pod):
                groups[group].pods.append(pod)

    for request in bind_requests:
        is_open = dig(request, "status.phase") not in ("Succeeded", "Failed")
        if is_open and dig(request, "spec.selectedNode") == name and objects.full_name(request) not in bound:
            chosen = dig(request, "spec.selectedGPUGroups") or [
                entry["id"] for entry in dig(request, "spec.selectedFractionalGpuGroups", [])
            ]
            gpus = 0 if chosen else dig(request, "spec.receivedGPU.count", 0)
            taken += gpus
            add(objects.full_name(request), chosen, gpus > 0, objects.name(request).endswith(f"-{run_id}"))
            for group in chosen:
                groups[group].portion_being_bound += float(dig(request, "spec.receivedGPU.portion") or 1)

    return NodeOccupancy(max(0, allocatable_gpus(node) - taken - len(groups)), dict(groups), tenants, living)
