"""Reads the GPU nodes of a cluster, and what each pod has booked on them."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import NamedTuple

from aliquot.cluster import fitness, nodes, pods
from aliquot.cluster.gpu_requests import read_gpu_request
from aliquot.cluster.memory_use.comparison import is_share_in_use, limit_mib
from aliquot.cluster.stack import KaiSettings
from aliquot.kube import ApiError, Cluster, background, kinds
from aliquot.model.gpu_request import DeviceKind, GpuRequest
from aliquot.model.modes import Mode
from aliquot.model.spec import Spec
from aliquot.suite.node_eligibility import is_simulated, model
from aliquot.upstream import pod_keys
from aliquot.upstream.node_labels import COUNT_LABEL, MEMORY_LABEL
from aliquot.upstream.queue_choice import chosen_queue
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.values.time_slicing import cards_of

SAMPLING_TIME = timedelta(minutes=2)
"""The DCGM exporter samples every 30 s, and Prometheus by default scrapes every minute."""
_OF_A_CRON_JOB = re.compile(r"(.+)-([0-9]{8})")
"""A CronJob names each Job after itself and the minute since 1970 for which it was scheduled."""
_LONGEST_JOB = timedelta(days=90)


class BookingKind(StrEnum):
    """What a pod has of each of its cards."""

    FRACTION = "fraction"
    WHOLE = "whole"
    SLICE = "slice"


class WorkloadName(NamedTuple):
    """The object whose pod template gives a pod its size. For a bare pod it is the pod."""

    namespace: str
    kind: str
    name: str


@dataclass(frozen=True)
class PodBooking:
    """What one pod has booked on its node."""

    namespace: str
    name: str
    uid: str
    queue: str | None
    workload: WorkloadName
    kind: BookingKind
    devices: int
    """The number of cards or slices."""
    share_mib: int
    """What it has booked of each."""
    limit_mib: int | None
    """The most that it may hold of each, or None if nothing caps it."""
    groups: tuple[str, ...]
    """KAI's ids of a fraction's cards."""
    compute_mode: str
    container: str | None
    size_keys: tuple[str, ...]
    """Its annotations that give a size or a limit."""
    is_running: bool
    is_new: bool
    """Whether a container of it started too recently for its figure to have been sampled and scraped."""
    failed_at: datetime | None
    """When its container with the GPU last ended with an error, if its status shows that."""

    @property
    def full_name(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def may_burst(self) -> bool:
        return (self.limit_mib or 0) > self.share_mib


@dataclass
class BookedNode:
    """A GPU node with its pods."""

    name: str
    pool: str | None
    model: str
    cards: int
    card_mib: int
    slices: int
    """The slices of each card, which is 1 unless the node is time-sliced."""
    is_ready: bool
    pods: list[PodBooking] = field(default_factory=list)
    reserved: dict[str, str] = field(default_factory=dict)
    """The UUID of each shared card by KAI's id."""

    def has(self, kind: BookingKind) -> bool:
        return any(pod.kind is kind for pod in self.pods)


@dataclass
class ClusterBookings:
    """The nodes that can be counted, and what else bears on a cluster's figures."""

    nodes: dict[str, BookedNode] = field(default_factory=dict)
    requests: set[GpuRequest] = field(default_factory=set)
    """The different sizes of the fractions that run or wait."""
    waiting: int = 0
    """The number of GPU pods that have no node."""
    left_out: dict[str, str] = field(default_factory=dict)
    """Why each other GPU node is in no figure."""
    uncounted: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The pods that may hold GPU memory and are in no figure, by the reason."""
    has_guessed_queues: bool = False
    """Whether a pod with no queue label was judged by its other labels, because PodGroups could not be listed."""
    is_simulated: bool = False


def read_bookings(cluster: Cluster, spec: Spec, mode: Mode, kai: KaiSettings) -> ClusterBookings:
    """Return a cluster's bookings. It keeps little of each object, so that a large cluster fits in memory."""
    found = ClusterBookings()
    queues = background.start(lambda: _queues_of_groups(cluster))
    for kept in cluster.list(kinds.NODE, keep=lambda node: _keep_node(node, spec)):
        found.is_simulated |= kept["is_simulated"]
        if "node" in kept:
            found.nodes[kept["name"]] = kept["node"]
        else:
            found.left_out[kept["name"]] = kept["left_out"]

    def keep_pod(pod: Tree) -> Tree | None:
        request, name = read_gpu_request(pod), dig(pod, "spec.nodeName")
        is_fraction = request.is_fraction and (pods.is_fraction(pod) or _is_for_kai(pod, kai))
        node = found.nodes.get(name)
        if not (is_fraction or request.has_gpu_devices):
            claimer = {"uncounted": objects.full_name(pod), "why": "a DRA claim does not show what it holds"}
            return claimer if node and request.claims else None
        if objects.namespace(pod) == kai.reservation_namespace and pods.is_reservation(pod):
            return {"node": node, "reserved": pods.reserved_uuids([pod])} if node else None
        size = _size_of(request) if is_fraction else None
        if not name:  # A scaling pod stands for a fraction that waits too.
            return None if objects.namespace(pod) == kai.scaling_namespace else {"size": size, "waits": True}
        if node is None:
            return {"uncounted": objects.full_name(pod), "why": "the node is left out"}
        queue = _queue_of(pod, queues.result() or {}, kai)
        if queue and queues.result() is None and kai.queue_label not in objects.labels(pod):
            found.has_guessed_queues = True
        return {"size": size, "node": node, "booking": _booking(pod, request, is_fraction, node, queue, mode)}

    # A list that has expired starts over, so nothing is added up before it is whole.
    for kept in cluster.list(kinds.POD, fields=pods.UNFINISHED, keep=keep_pod):
        if size := kept.get("size"):
            found.requests.add(size)
        if "booking" in kept:
            kept["node"].pods.append(kept["booking"])
        elif "reserved" in kept:
            kept["node"].reserved |= kept["reserved"]
        elif "uncounted" in kept:
            found.uncounted[kept["why"]].append(kept["uncounted"])
        else:
            found.waiting += 1
    return found


def _keep_node(node: Tree, spec: Spec) -> Tree | None:
    if not nodes.is_gpu_node(node):
        return None
    kept = {"name": objects.name(node), "is_simulated": is_simulated(node)}
    cards, card_mib, pool = cards_of(node), nodes.card_mib(node), nodes.pool_of(node, spec.pools)
    if fitness.has_mig(node):
        return kept | {"left_out": "MIG splits its GPUs"}
    if not (cards and card_mib):
        return kept | {"left_out": f"it lacks the label {COUNT_LABEL if card_mib else MEMORY_LABEL}"}
    slices, is_ready = nodes.replicas_on(node), objects.holds(node, "Ready")
    return kept | {
        "node": BookedNode(
            objects.name(node), pool.name if pool else None, model(node), cards, card_mib, slices, is_ready
        )
    }


def _queues_of_groups(cluster: Cluster) -> dict[str, str | None] | None:
    """Return the queue of each PodGroup, if they may be listed. A workload's own label need not reach its pods."""

    def keep(group: Tree) -> Tree:
        return {"name": objects.full_name(group), "queue": dig(group, "spec.queue")}

    try:
        return {each["name"]: each["queue"] for each in cluster.list(kinds.POD_GROUP, keep=keep)}
    except ApiError as error:
        if error.status != 403:
            raise
        return None


def _is_for_kai(pod: Tree, kai: KaiSettings) -> bool:
    return bool(dig(pod, "spec.schedulerName") == kai.scheduler_name)


def _queue_of(pod: Tree, queues: Mapping[str, str | None], kai: KaiSettings) -> str | None:
    group = objects.annotations(pod).get(pod_keys.POD_GROUP_ANNOTATION)
    if queue := queues.get(f"{objects.namespace(pod)}/{group}"):
        return queue
    if not _is_for_kai(pod, kai):
        return None
    return chosen_queue({}, objects.labels(pod), kai.queue_label, kai.node_pool_label) or None


def _size_of(request: GpuRequest) -> GpuRequest:
    return GpuRequest(fraction=request.fraction, memory_mib=None if request.fraction else request.mib)


def _booking(
    pod: Tree, request: GpuRequest, is_fraction: bool, node: BookedNode, queue: str | None, mode: Mode
) -> PodBooking:
    uid, groups = pod["metadata"]["uid"], list[str]()
    if is_fraction:
        # A fraction that came to its node without KAI has no group. It gets cards of its own, which are not known.
        groups = sorted(set(pods.groups_of(pod))) or [
            f"{uid}-{number}" for number in range(min(request.device_count, node.cards))
        ]
        kind, devices, share = BookingKind.FRACTION, len(groups), request.booked_mib(node.card_mib) or 0
        limit = limit_mib(pod, node.card_mib, mode) if mode.enforcer else None
    else:
        kind = BookingKind.SLICE if node.slices > 1 else BookingKind.WHOLE
        devices = sum(each.amount for each in request.devices if each.kind is not DeviceKind.OTHER)
        # A pod that names its node can request any number, until the kubelet refuses it.
        devices = min(devices, node.cards * node.slices)
        share, limit = node.card_mib // node.slices, None if node.slices > 1 else node.card_mib
    limit_keys = [
        key
        for key in objects.annotations(pod)
        if key in pod_keys.LIMIT_SHORTHANDS or key.endswith(pod_keys.PORTION_LIMIT_SUFFIX)
    ]
    container = request.container if is_fraction else _container_with_gpus(pod)
    return PodBooking(
        objects.namespace(pod),
        objects.name(pod),
        uid,
        queue,
        _workload_of(pod),
        kind,
        devices,
        share,
        limit,
        tuple(groups),
        pods.compute_mode(pod),
        container,
        tuple(sorted({*request.annotations, *limit_keys} - {pod_keys.DEVICE_COUNT_ANNOTATION})),
        is_share_in_use(pod) if is_fraction else dig(pod, "status.phase") == "Running",
        _is_new(pod),
        _last_failure(pod, container),
    )


def _last_failure(pod: Tree, container: str | None) -> datetime | None:
    ends = (
        dig(each, f"{state}.terminated", {})
        for each in pods.statuses(pod)
        if each["name"] == container
        for state in ("state", "lastState")
    )
    times = (
        end.get("finishedAt") or pod["metadata"]["creationTimestamp"] for end in ends if end.get("exitCode")
    )
    return max(map(datetime.fromisoformat, times), default=None)


def _is_new(pod: Tree) -> bool:
    starts = filter(None, (dig(each, "state.running.startedAt") for each in pods.statuses(pod)))
    return any(datetime.now(UTC) - datetime.fromisoformat(start) < SAMPLING_TIME for start in starts)


def _container_with_gpus(pod: Tree) -> str | None:
    """Return the name of the container that requests the pod's GPUs, or None unless exactly one does."""
    names = [
        each["name"]
        for each in pods.every_container(pod)
        if pods.requests_gpus({"spec": {"containers": [each]}})
    ]
    return names[0] if len(names) == 1 else None


def _workload_of(pod: Tree) -> WorkloadName:
    """Return a pod's workload. The names of a ReplicaSet and a Job give away their owners, which saves two lists."""
    owner = pods.controller(pod) or {"kind": "Pod", "name": objects.name(pod)}
    kind, name = owner["kind"], owner["name"]
    template = f"-{objects.labels(pod).get(pod_keys.TEMPLATE_HASH_LABEL)}"
    if kind == "ReplicaSet" and name.endswith(template):
        kind, name = "Deployment", name.removesuffix(template)
    elif kind == "Job" and (scheduled := _OF_A_CRON_JOB.fullmatch(name)):
        # A Job that is named after a date, such as train-20261130, has eight digits too.
        created = datetime.fromisoformat(pod["metadata"]["creationTimestamp"])
        if abs(created - datetime.fromtimestamp(60 * int(scheduled[2]), UTC)) < _LONGEST_JOB:
            kind, name = "CronJob", scheduled[1]
    return WorkloadName(objects.namespace(pod), kind, name)
