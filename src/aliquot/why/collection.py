"""This module reads from a cluster all that a diagnosis needs. A larger cluster costs only more pages."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial

from aliquot.cluster import pods
from aliquot.cluster.caps.reading import MOST_SINGLE_READS
from aliquot.cluster.node_admission import ADMITTER
from aliquot.errors import ClusterError
from aliquot.kube import ApiError, Cluster, background, kinds
from aliquot.kube.kinds import Kind
from aliquot.model.spec import ADMISSION_TAINT, SYSTEM_NAMESPACE
from aliquot.upstream import kai_messages, kube_messages
from aliquot.upstream.dra import BETA_API_VERSIONS
from aliquot.upstream.object_names import KAI_CONFIG_NAME, KAI_NAMESPACE, KAI_OPERATOR
from aliquot.upstream.pod_keys import POD_GROUP_ANNOTATION
from aliquot.util import objects
from aliquot.util.masking import scrub
from aliquot.util.trees import Tree, dig
from aliquot.why import closed_nodes, field_shapes, kept_fields, node_chain, owners, refusals
from aliquot.why.bystanders import PlacedPods, list_placed_pods
from aliquot.why.findings import Stage
from aliquot.why.measured import read_memory
from aliquot.why.pod_context import PodContext
from aliquot.why.rules.out_of_memory import may_have_lacked_memory
from aliquot.why.rules.topology import constraint_of
from aliquot.why.rules.workloads import Workload
from aliquot.why.snapshot import ANYWHERE, LOG, NotInSnapshot, Scope, Snapshot, log_key
from aliquot.why.stack import ObservedStack
from aliquot.why.target import Target

MOST_LOGS = 3
MOST_CRASH_LOGS = 10
_LOG_LINES = 5
_NOTABLE_EVENTS = ",".join(
    f"reason!={reason}" for reason in (*kube_messages.ROUTINE_EVENTS, kai_messages.BOUND)
)


class _Reader:
    """A reader that fills a snapshot. It notes a refused request there, and goes on."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._placed_pods: tuple[Future[PlacedPods], frozenset[str]] | None = None
        """The list of all nodes' pods once it has begun, and the pods that had been read by then."""
        self.snapshot = Snapshot(datetime.now(UTC))

    def one(self, kind: Kind, name: str, namespace: str = "") -> Tree | None:
        scope = Scope(kind.kind, namespace, name)
        is_known = self.snapshot.is_complete(kind, namespace) or self.snapshot.peek(kind, name, namespace)
        if not (is_known or scope in self.snapshot.covered or scope in self.snapshot.refused):
            with self._reading(scope):
                found = self._cluster.get(kind, name, namespace)
                if kept := found and self._reduced(scope, kind, found):
                    self.snapshot.add(kind, kept)
        return self.snapshot.peek(kind, name, namespace)

    def all(self, kind: Kind, namespace: str = "", fields: str | None = None, name: str = "") -> None:
        """Read the objects of a kind, or with `name` those of that name in every namespace."""
        scope = Scope(kind.kind, namespace, name)
        if scope in self.snapshot.covered or scope in self.snapshot.refused:
            return
        place, fields = (
            None if namespace == ANYWHERE else namespace,
            f"metadata.name={name}" if name else fields,
        )
        with self._reading(scope):
            for kept in self._cluster.list(
                kind, place, fields=fields, keep=partial(self._reduced, scope, kind)
            ):
                self.snapshot.add(kind, kept)

    def begin_placed_pods(self) -> None:
        """Start to list the pods of all nodes. It is the longest list by far, so the others are read meanwhile."""
        if self._placed_pods is None:
            known = frozenset(map(objects.full_name, self.snapshot.seen(kinds.POD)))
            self._placed_pods = background.start(partial(list_placed_pods, self._cluster, known)), known

    def placed_pods(self) -> None:
        """Read the pods of all nodes. One that has been read whole since the list began stays as it is."""
        scope = Scope(kinds.POD.kind, ANYWHERE)
        if scope in self.snapshot.covered or scope in self.snapshot.refused:
            return
        self.begin_placed_pods()
        assert self._placed_pods
        listed, known = self._placed_pods
        newer = set(map(objects.full_name, self.snapshot.seen(kinds.POD))) - known
        with self._reading(scope):
            found, faults = listed.result()
            for pod in found:
                if not newer or objects.full_name(pod) not in newer:
                    self.snapshot.add(kinds.POD, pod)
            for fault in faults:
                self.snapshot.refused[scope] = _malformed(fault)

    def log(self, pod: Tree) -> None:
        try:
            text = self._cluster.logs(objects.name(pod), objects.namespace(pod), tail=_LOG_LINES)
            self.snapshot.logs[objects.full_name(pod)] = scrub(text)
        except ClusterError as error:  # a container that never started has none
            if isinstance(error, ApiError) and error.status == 403:
                self.snapshot.refused[Scope(LOG, objects.namespace(pod), objects.name(pod))] = "forbidden"

    def container_log(self, pod: Tree, container: str, lines: int, keep: Callable[[str], str]) -> None:
        """Keep what `keep` returns of the end of a container's log. If the container has crashed, it is of that run."""
        status = next((each for each in pods.statuses(pod) if each["name"] == container), None)
        is_previous = bool(dig(status, "lastState.terminated")) and not dig(status, "state.terminated")
        name, namespace = objects.name(pod), objects.namespace(pod)
        scope = Scope(LOG, namespace, f"{name}/{container}")
        try:
            with self._reading(scope):
                text = self._cluster.logs(
                    name, namespace, container=container, tail=lines, previous=is_previous
                )
                self.snapshot.logs[log_key(pod, container)] = keep(text)
        except ClusterError:
            self.snapshot.refused[scope] = "its kubelet does not answer"

    def dra_objects(self, kind: Kind, namespace: str, older: Sequence[str]) -> None:
        """Read a kind of DRA's, and while none of it is found, try these older versions of its API."""
        scope, place = Scope(kind.kind, namespace), None if namespace == ANYWHERE else namespace
        if scope in self.snapshot.covered or scope in self.snapshot.refused:
            return
        with self._reading(scope):
            lists = (
                self._cluster.list(
                    kind._replace(api_version=each), place, keep=partial(self._reduced, scope, kind)
                )
                for each in (kind.api_version, *older)
            )
            for kept in next(filter(None, lists), []):
                self.snapshot.add(kind, kept)

    def _reduced(self, scope: Scope, kind: Kind, item: Tree) -> Tree | None:
        try:
            return kept_fields.reduced(item, kind)
        except field_shapes.ShapeError as error:
            self.snapshot.refused[scope] = _malformed(error)
            return None

    @contextmanager
    def _reading(self, scope: Scope) -> Iterator[None]:
        try:
            yield
        except ApiError as error:
            self.snapshot.refused[scope] = "forbidden" if error.status == 403 else f"HTTP {error.status}"
        if scope not in self.snapshot.refused:
            self.snapshot.covered.add(scope)


def _malformed(error: field_shapes.ShapeError) -> str:
    return f"one is malformed ({error})"


def _is_waiting(pod: Tree) -> bool:
    return not (dig(pod, "spec.nodeName") or pods.has_ended(pod))


def gather_queues(cluster: Cluster) -> Snapshot:
    """Return a snapshot of the queues alone."""
    reader = _Reader(cluster)
    reader.all(kinds.QUEUE)
    return reader.snapshot


def gather(
    cluster: Cluster,
    target: Target,
    kai_namespace: str = KAI_NAMESPACE,
    admission_taint: str = ADMISSION_TAINT,
) -> Snapshot:
    """Return a snapshot of all that is needed to diagnose the target. Nothing is written to the cluster."""
    reader = _Reader(cluster)
    subjects = _read_target(reader, target)
    if waiting := list(filter(_is_waiting, subjects)):
        reader.begin_placed_pods()
    reader.all(kinds.EVENT, target.namespace, _NOTABLE_EVENTS)
    if not subjects and not (target.kind and reader.one(target.kind, target.name, target.namespace)):
        return reader.snapshot
    stack = _read_stack(reader, kai_namespace, admission_taint)
    _read_config_maps(reader, stack, subjects)
    if waiting:
        _read_scheduling(reader, stack, waiting)
    if any(pods.groups_of(pod) and not pods.has_ended(pod) for pod in subjects):
        reader.all(kinds.POD, stack.kai.reservation_namespace)  # They name the GPUs that are booked.
    _read_queues_of_placed(reader, stack, subjects)
    _read_next_queue(reader, stack, target, subjects)
    _read_crashes(reader, subjects)
    read_memory(cluster, reader.snapshot, subjects, stack.mode)
    return reader.snapshot


def gather_pods(cluster: Cluster, subjects: list[Tree], others: list[Tree], kai_namespace: str) -> Snapshot:
    """Return a snapshot from which any of `subjects` can be diagnosed later. It also holds the `others`."""
    reader = _Reader(cluster)
    for pod in (*subjects, *others):
        with suppress(field_shapes.ShapeError):
            reader.snapshot.add(kinds.POD, kept_fields.reduced(pod, kinds.POD))
    stack = _read_stack(reader, kai_namespace)
    _read_config_maps(reader, stack, subjects)
    for pod in subjects:
        found = _read_target(reader, Target(objects.namespace(pod), objects.name(pod)))
        reader.all(kinds.EVENT, objects.namespace(pod), _NOTABLE_EVENTS)
        if found and _is_waiting(pod):
            _read_scheduling(reader, stack, found)
    _read_queues_of_placed(reader, stack, subjects)
    return reader.snapshot


def gather_for_new_pods(
    cluster: Cluster, planned: list[tuple[Target, Tree]], kai_namespace: str, admission_taint: str
) -> Snapshot:
    """Return a snapshot for pods that do not exist yet, each given with the workload that would create it."""
    reader = _Reader(cluster)
    stack = _read_stack(reader, kai_namespace, admission_taint)
    for target, pod in planned:
        _read_target(reader, target)  # An earlier version of the workload may hold GPUs.
        _read_config_maps(reader, stack, [pod | {"spec": pod["spec"] | {"nodeName": ANYWHERE}}])
        _read_scheduling(reader, stack, [pod])
    return reader.snapshot


def _read_target(reader: _Reader, target: Target) -> list[Tree]:
    """Read the target's pods and their owners, and return the pods."""
    namespace = target.namespace
    if target.kind is not kinds.POD:
        for kind in (kinds.POD, kinds.REPLICA_SET, kinds.JOB, kinds.STATEFUL_SET, kinds.DEPLOYMENT):
            reader.all(kind, namespace)
        if target.kind:
            reader.one(target.kind, target.name, namespace)
        return owners.owned(reader.snapshot, target, kinds.POD)
    pod = item = reader.one(kinds.POD, target.name, namespace)
    if pod is None:
        reader.all(kinds.POD, namespace)  # to offer the nearest name
    for _ in range(owners.MOST_ANCESTORS):
        if item and (owner := owners.owner_of(item)) and (known := kept_fields.kind_of(owner)):
            item = reader.one(known, owner["name"], namespace)
    return [pod] if pod else []


def _read_stack(reader: _Reader, kai_namespace: str, admission_taint: str = ADMISSION_TAINT) -> ObservedStack:
    config = reader.one(kinds.KAI_CONFIG, KAI_CONFIG_NAME)
    if config is None:
        reader.all(kinds.DEPLOYMENT, ANYWHERE, name=KAI_OPERATOR)
    reader.all(kinds.DEPLOYMENT, dig(config, "spec.namespace", kai_namespace))
    for kind in (kinds.NODE, kinds.CLUSTER_POLICY, kinds.RUNTIME_CLASS, kinds.NODE_POOL, kinds.NODE_OVERLAY):
        reader.all(kind)
    stack = ObservedStack(reader.snapshot, admission_taint=admission_taint)
    with suppress(NotInSnapshot):
        if place := stack.profiles_place:
            reader.one(kinds.CONFIG_MAP, *place)
    return stack


def _read_config_maps(reader: _Reader, stack: ObservedStack, subjects: list[Tree]) -> None:
    """Read the ConfigMaps that the pods' caps depend on: a few by name, and more as one list of their namespace."""
    places = sorted({place for pod in subjects for place in stack.config_maps_of(pod)})
    for namespace, name in places:
        if len(places) > MOST_SINGLE_READS:
            reader.all(kinds.CONFIG_MAP, namespace)
        else:
            reader.one(kinds.CONFIG_MAP, name, namespace)


def _read_scheduling(reader: _Reader, stack: ObservedStack, waiting: list[Tree]) -> None:
    snapshot, first = reader.snapshot, waiting[0]
    namespace = objects.namespace(first)
    for kind in (kinds.QUEUE, kinds.PRIORITY_CLASS, kinds.NODE_CLAIM, kinds.SCHEDULING_SHARD):
        reader.all(kind)
    if len(waiting) > 1:
        reader.all(kinds.POD_GROUP, namespace)
        reader.all(kinds.BIND_REQUEST, namespace)
    reader.one(kinds.BIND_REQUEST, objects.name(first), namespace)
    group = objects.annotations(first).get(POD_GROUP_ANNOTATION)
    if group and dig(reader.one(kinds.POD_GROUP, group, namespace), "spec.minMember", 1) > 1:
        reader.all(kinds.POD, namespace)
    _read_own_queues(reader, PodContext(stack, first))
    reader.placed_pods()
    contexts = [PodContext(stack, pod) for pod in waiting]
    if any(map(constraint_of, contexts)):
        reader.all(kinds.TOPOLOGY)
    _read_dra(reader, contexts)
    _read_broken_nodes(reader, contexts[0])
    if uses_admission := closed_nodes.uses_admission(contexts[0]):
        reader.one(kinds.DEPLOYMENT, ADMITTER, SYSTEM_NAMESPACE)
    if uses_admission or snapshot.seen(kinds.NODE_POOL):  # the events of cluster-scoped objects
        reader.all(kinds.EVENT, "default", _NOTABLE_EVENTS)
    if any(context.request.is_fraction for context in contexts):
        rest = "status.phase!=Running" if snapshot.is_complete(kinds.POD, ANYWHERE) else None
        reader.all(kinds.POD, stack.kai.reservation_namespace, rest)
        reader.all(kinds.RESOURCE_QUOTA, namespace)
        if any(context.stage is Stage.BINDING for context in contexts):
            reader.all(kinds.EVENT, stack.kai.reservation_namespace, _NOTABLE_EVENTS)
        reader.all(kinds.POD, stack.kai.scaling_namespace)
        reader.all(kinds.EVENT, stack.kai.scaling_namespace, _NOTABLE_EVENTS)
        chosen = {context.bind_node for context in contexts} - {None}
        held = snapshot.seen(kinds.POD, stack.kai.reservation_namespace)
        failing = [pod for pod in held if dig(pod, "spec.nodeName") in chosen and pods.trouble(pod)]
        for pod in sorted(failing, key=snapshot.age)[:MOST_LOGS]:
            reader.log(pod)


def _read_own_queues(reader: _Reader, context: PodContext) -> None:
    """Read the pod's queue and those above it by name, which a tenant may be allowed without the right to list."""
    with suppress(NotInSnapshot):
        queue = context.queue_name
        for _ in range(owners.MOST_ANCESTORS):
            queue = queue and dig(reader.one(kinds.QUEUE, queue), "spec.parentQueue")


def _read_queues_of_placed(reader: _Reader, stack: ObservedStack, subjects: list[Tree]) -> None:
    """Read the queues of the pods that KAI has placed, since one may have been deleted."""
    contexts = [
        PodContext(stack, pod) for pod in subjects if dig(pod, "spec.nodeName") and not pods.has_ended(pod)
    ]
    placed = [context for context in contexts if context.group_name]
    for context in placed:
        if len(placed) > 1:
            reader.all(kinds.POD_GROUP, context.namespace)
        reader.one(kinds.POD_GROUP, str(context.group_name), context.namespace)
        _read_own_queues(reader, context)


def _read_next_queue(reader: _Reader, stack: ObservedStack, target: Target, subjects: list[Tree]) -> None:
    """Read the queue of a workload that is at rest, such as a CronJob between two runs."""
    if target.kind is None or target.kind is kinds.POD:
        return
    item = reader.snapshot.peek(target.kind, target.name, target.namespace)
    with suppress(NotInSnapshot):
        if item and (name := Workload(stack, item, [], subjects).next_queue):
            reader.one(kinds.QUEUE, name)


def _read_crashes(reader: _Reader, subjects: list[Tree]) -> None:
    """Read what the youngest GPU containers that crashed have logged about GPU memory, and who shares their cards."""
    crashed = [
        (pod, status["name"])
        for pod in sorted(subjects, key=reader.snapshot.age)
        for status, ended in refusals.crashes(pod)
        if may_have_lacked_memory(pod, status, ended)
    ]
    for pod, container in crashed[:MOST_CRASH_LOGS]:
        reader.container_log(pod, container, refusals.LOG_LINES, refusals.excerpt)
    if any(pods.groups_of(pod) and reader.snapshot.logs.get(log_key(pod, name)) for pod, name in crashed):
        reader.placed_pods()


def _read_dra(reader: _Reader, contexts: list[PodContext]) -> None:
    has_claims = any(context.request.claims for context in contexts)
    versions = BETA_API_VERSIONS if has_claims else ()
    reader.dra_objects(kinds.RESOURCE_SLICE, "", versions)
    if has_claims:
        reader.dra_objects(kinds.RESOURCE_CLAIM, contexts[0].namespace, versions)
        reader.dra_objects(kinds.DEVICE_CLASS, "", versions)
    if reader.snapshot.seen(kinds.RESOURCE_SLICE):
        reader.dra_objects(kinds.RESOURCE_CLAIM, ANYWHERE, versions)


def _read_broken_nodes(reader: _Reader, context: PodContext) -> None:
    """Read the events and the log of the pod that seems to keep GPUs from each node that lacks some."""
    for node in node_chain.broken_nodes(context):
        if found := node_chain.suspect(context, node):
            pod = found[1]
            reader.all(kinds.EVENT, objects.namespace(pod), _NOTABLE_EVENTS)
            status = pods.stuck_container(pod)
            if not status or dig(status, "lastState") or not dig(status, "state.waiting"):  # it has a log
                reader.container_log(pod, node_chain.telling_container(pod), _LOG_LINES, scrub)
