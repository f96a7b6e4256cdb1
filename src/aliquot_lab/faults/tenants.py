"""Faults that are a tenant's pod, already running in the namespace ``default``."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager

from aliquot_lab.faults.catalogue import Fault
from aliquot_lab.faults.context import FaultContext
from aliquot_lab.kube import kinds
from aliquot_lab.kube.objects import Json, dig, name_of, new, node_of
from aliquot_lab.kube.quantity import GPU
from aliquot_lab.kube.selectors import has_labels
from aliquot_lab.node.host import Host
from aliquot_lab.standins.kai import fractions, names

NAMESPACE, CONTAINER = "default", "main"
HALF = {names.FRACTION: "0.5"}
UNSEEN_BY_ISOLATOR = "kai-resource-isolator.io/webhook"
SLICED = {"nvidia.com/gpu.sharing-strategy": "time-slicing"}
TOLERATE_ALL = [{"operator": "Exists"}]
Tenant = AbstractAsyncContextManager[Json]


def opted_out(context: FaultContext) -> Tenant:
    return _tenant(context, HALF | {"kai-resource-isolator.io/inject": "false"})


def container_keys_only(context: FaultContext) -> Tenant:
    return _tenant(context, {fractions.nv_key(CONTAINER, names.REQUEST): "4Gi"})


@asynccontextmanager
async def predates_isolator(context: FaultContext) -> AsyncIterator[None]:
    """Run a fraction that the isolator's webhook never saw, by labelling it only while it is admitted."""
    async with _tenant(context, HALF, labels={UNSEEN_BY_ISOLATOR: "ignore"}) as pod:
        await context.api.set_labels(pod, {UNSEEN_BY_ISOLATOR: None})
        yield


@asynccontextmanager
async def fails_open(context: FaultContext) -> AsyncIterator[None]:
    """Run a pod whose request, 4096, KAI accepts and fractiond reads as under 1 MiB and leaves unlimited."""
    config = context.only(kinds.FRACTIONING_CONFIG)
    async with context.patched(config, {"spec": {"fractioningAgent": {"failOpen": True}}}):
        await context.settle()
        async with _tenant(context, {fractions.nv_key(CONTAINER, names.REQUEST): "4096"}):
            yield


@asynccontextmanager
async def overbooked(context: FaultContext) -> AsyncIterator[None]:
    """Run two pods of 0.75 on one GPU, by making the scheduler overbook while it places the second."""
    most = {names.FRACTION: "0.75"}
    async with _tenant(context, most) as first:
        beside = {"nodeSelector": {"kubernetes.io/hostname": node_of(first)}}
        sound = [host for host in context.hosts if Fault.SCHEDULER_OVERBOOKS not in host.faults]
        for host in sound:
            host.faults.add(Fault.SCHEDULER_OVERBOOKS)
        try:
            async with _tenant(context, most, suffix="-2", **beside):
                _unmark(sound)
                yield
        finally:
            _unmark(sound)


def fraction_on_slices(context: FaultContext) -> Tenant:
    return _tenant(context, HALF, nodeSelector=SLICED, tolerations=TOLERATE_ALL)


@asynccontextmanager
async def slice_by_accident(context: FaultContext) -> AsyncIterator[None]:
    """Run a whole-GPU pod on a time-sliced node, by cordoning the other nodes while it is placed."""
    whole = [{"name": CONTAINER, "image": "busybox", "resources": {"limits": {GPU: "1"}}}]
    taints = [taint for host in context.hosts for taint in host.shape.taint_objects()]
    tolerations = [{"key": key, "operator": "Exists"} for key in {taint["key"] for taint in taints}]
    others = [node for node in map(context.node, context.hosts) if not has_labels(node, SLICED)]
    context.needed(len(others) < len(context.hosts), "a time-sliced node")
    async with AsyncExitStack() as running:
        async with AsyncExitStack() as closed:
            for node in others:
                await closed.enter_async_context(context.patched(node, {"spec": {"unschedulable": True}}))
            await context.settle()
            await running.enter_async_context(_tenant(context, {}, containers=whole, tolerations=tolerations))
        yield


def _unmark(hosts: list[Host]) -> None:
    while hosts:
        hosts.pop().faults.discard(Fault.SCHEDULER_OVERBOOKS)


@asynccontextmanager
async def _tenant(
    context: FaultContext,
    annotations: dict[str, str],
    labels: dict[str, str] | None = None,
    suffix: str = "",
    **spec: object,
) -> AsyncIterator[Json]:
    context.only(kinds.KAI_CONFIG)
    usual = {"schedulerName": names.SCHEDULER_NAME, "containers": [{"name": CONTAINER, "image": "busybox"}]}
    wanted = new(
        kinds.POD,
        f"{context.fault}{suffix}",
        NAMESPACE,
        labels=labels,
        annotations=annotations,
        spec=usual | spec,
    )

    def running() -> Json | None:
        pod = context.store.get(kinds.POD, name_of(wanted), NAMESPACE)
        return pod if dig(pod, "status", "phase") == "Running" else None

    async with context.created(wanted):
        yield await context.wait_for(f"pod {NAMESPACE}/{name_of(wanted)} to run", running)
