"""Who is on a node's GPUs, and how many are free. Pure: it reads objects and asks the cluster nothing."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from aliquot.cluster.nodes import allocatable_gpus
from aliquot.cluster.pods import every_container, groups_of, has_ended, is_reservation
from aliquot.suite.pods.manifests import RUN_LABEL
from aliquot.upstream.node_labels import GPU_RESOURCE
from aliquot.util import objects, quantity
from aliquot.util.trees import Tree, dig

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/resourcereservation/patcher/pod_patcher.go
RESERVED_UUID = "run.ai/reserve_for_gpu_index"


@dataclass
class SharedGpu:
    """One shared GPU."""

    ours: list[str] = field(default_factory=list)
    tenants: list[str] = field(default_factory=list)
    uuid: str | None = None


@dataclass(frozen=True)
class NodeOccupancy:
    free_gpus: int
    groups: dict[str, SharedGpu]
    tenants: list[str]
    """Everybody else's pods that use a GPU of the node, or a part of one."""


def reserved_uuids(pods: Iterable[Tree]) -> dict[str, str]:
    """The card of each group that a reservation pod holds; empty until that has reported it."""
    return {
        groups_of(pod)[0]: objects.annotations(pod).get(RESERVED_UUID, "")
        for pod in filter(is_reservation, pods)
    }


def whole_gpus(pod: Tree) -> int:
    """An upper bound, since init containers are added although most of them end before the others start."""
    return sum(
        int(quantity.parse(dig(each, "resources.limits", {}).get(GPU_RESOURCE, 0)))
        for each in every_container(pod)
    )


def survey(node: Tree, pods: Iterable[Tree], bind_requests: Iterable[Tree], run_id: str) -> NodeOccupancy:
    """A pod that is being deleted still counts, and so does one that KAI has placed but not yet bound."""
    name = objects.name(node)
    groups: dict[str, SharedGpu] = defaultdict(SharedGpu)
    taken, tenants, bound = 0, [], set()

    def seat(pod_name: str, in_groups: list[str], gpus: int, is_ours: bool) -> None:
        nonlocal taken
        taken += gpus
        for group in in_groups:
            (groups[group].ours if is_ours else groups[group].tenants).append(pod_name)
        if not is_ours and (gpus or in_groups):
            tenants.append(pod_name)

    for pod in (pod for pod in pods if dig(pod, "spec.nodeName") == name):
        bound.add(objects.full_name(pod))
        if has_ended(pod):
            continue
        if is_reservation(pod):
            groups[groups_of(pod)[0]].uuid = objects.annotations(pod).get(RESERVED_UUID)
        else:
            is_ours = objects.labels(pod).get(RUN_LABEL) == run_id
            seat(objects.full_name(pod), groups_of(pod), whole_gpus(pod), is_ours)

    for request in bind_requests:
        is_open = dig(request, "status.phase") not in ("Succeeded", "Failed")
        if is_open and dig(request, "spec.selectedNode") == name and objects.full_name(request) not in bound:
            chosen = dig(request, "spec.selectedGPUGroups") or [
                entry["id"] for entry in dig(request, "spec.selectedFractionalGpuGroups", [])
            ]
            gpus = 0 if chosen else dig(request, "spec.receivedGPU.count", 0)
            seat(objects.full_name(request), chosen, gpus, objects.name(request).endswith(f"-{run_id}"))

    return NodeOccupancy(max(0, allocatable_gpus(node) - taken - len(groups)), dict(groups), tenants)
