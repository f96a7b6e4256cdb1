"""Faults that are a tenant's pod, already running in the namespace ``default``."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, contextmanager
from itertools import cycle

from aliquot_lab.cuda import cards
from aliquot_lab.faults.catalogue import Fault
from aliquot_lab.faults.context import FaultContext
from aliquot_lab.kube import kinds
from aliquot_lab.kube.objects import Json, dig, name_of, new, node_of, uid_of
from aliquot_lab.kube.quantity import GPU
from aliquot_lab.kube.selectors import has_labels
from aliquot_lab.node.host import Host, RunningContainer
from aliquot_lab.standins.kai import fractions, names

NAMESPACE, CONTAINER = "default", "main"
HOSTNAME = "kubernetes.io/hostname"
HALF = {names.FRACTION: "0.5"}
OPT_OUT = {"kai-resource-isolator.io/inject": "false"}
UNSEEN_BY_ISOLATOR = "kai-resource-isolator.io/webhook"
SLICED = {"nvidia.com/gpu.sharing-strategy": "time-slicing"}
TOLERATE_ALL = [{"operator": "Exists"}]
# Allocates argv[1] MiB and keeps them, or ends if it cannot.
HOLD = """
import ctypes, signal, sys
cuda, context, pointer = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_uint64()
cuda.cuInit(0), cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0), cuda.cuCtxSetCurrent(context)
if code := cuda.cuMemAlloc_v2(ctypes.byref(pointer), ctypes.c_size_t(int(sys.argv[1]) << 20)):
    sys.exit(f"cuMemAlloc_v2 returned {code}")
signal.pause()
"""
Tenant = AbstractAsyncContextManager[Json]


def opted_out(context: FaultContext) -> Tenant:
    return tenant(context, HALF | OPT_OUT)


def container_keys_only(context: FaultContext) -> Tenant:
    return tenant(context, {fractions.nv_key(CONTAINER, names.REQUEST): "4Gi"})


@asynccontextmanager
async def predates_isolator(context: FaultContext) -> AsyncIterator[None]:
    """Run a fraction that the isolator's webhook never saw, by labelling it only while it is admitted."""
    async with tenant(context, HALF, labels={UNSEEN_BY_ISOLATOR: "ignore"}) as pod:
        await context.api.set_labels(pod, {UNSEEN_BY_ISOLATOR: None})
        yield


@asynccontextmanager
async def fails_open(context: FaultContext) -> AsyncIterator[None]:
    """Run a pod whose request, 4096, KAI accepts and fractiond reads as under 1 MiB and leaves unlimited."""
    config = context.only(kinds.FRACTIONING_CONFIG)
    async with context.patched(config, {"spec": {"fractioningAgent": {"failOpen": True}}}):
        await context.settle()
        async with tenant(context, {fractions.nv_key(CONTAINER, names.REQUEST): "4096"}):
            yield


@asynccontextmanager
async def overbooked(context: FaultContext) -> AsyncIterator[None]:
    """Run two pods of 0.75 on one GPU, by making the scheduler overbook while it places the second."""
    most = {names.FRACTION: "0.75"}
    async with tenant(context, most) as first, AsyncExitStack() as stack:
        beside = {"nodeSelector": {HOSTNAME: node_of(first)}}
        with marked(context.hosts, Fault.SCHEDULER_OVERBOOKS):
            await stack.enter_async_context(tenant(context, most, suffix="-2", **beside))
        yield


def fraction_on_slices(context: FaultContext) -> Tenant:
    return tenant(context, HALF, nodeSelector=SLICED, tolerations=TOLERATE_ALL)


@asynccontextmanager
async def slice_by_accident(context: FaultContext) -> AsyncIterator[None]:
    """Run a whole-GPU pod on a time-sliced node, by cordoning the other nodes while it is placed."""
    whole = [{"name": CONTAINER, "image": "busybox", "resources": {"limits": {GPU: "1"}}}]
    taints = [taint for host in context.hosts for taint in host.shape.taint_objects()]
    tolerations = [{"key": key, "operator": "Exists"} for key in {taint["key"] for taint in taints}]
    others = [node for node in map(context.node, context.hosts) if not has_labels(node, SLICED)]
    context.needed(len(others) < len(context.hosts), "a time-sliced node")
    async with AsyncExitStack() as running:
        async with context.each_patched(others, {"spec": {"unschedulable": True}}):
            await context.settle()
            await running.enter_async_context(tenant(context, {}, containers=whole, tolerations=tolerations))
        yield


@asynccontextmanager
async def cards_booked(percents: Sequence[int], context: FaultContext) -> AsyncIterator[list[Json]]:
    """Run a tenant on each card, which books the next of ``percents`` and holds half of that.

    Each percentage is above 50, so that no two of these tenants fit on one card.
    """
    sizes, pods = cycle(percents), []
    async with AsyncExitStack() as stack:
        for host in context.hosts:
            for index, percent in zip(range(len(host.gpus)), sizes, strict=False):
                mib, suffix = host.shape.gpu_memory_mib * percent // 200, f"-{host.name}-{index}"
                pods.append(await stack.enter_async_context(holding(context, host, percent, mib, suffix)))
        yield pods


@asynccontextmanager
async def holding(
    context: FaultContext, host: Host, percent: int, mib: int, suffix: str = ""
) -> AsyncIterator[Json]:
    """Run a fraction on a host, and yield its pod once it holds so many MiB besides its context."""
    container = {"name": CONTAINER, "image": "python:3.13-slim", "command": ["python3", "-c", HOLD, str(mib)]}
    spec = on_host(host) | {"containers": [container], "tolerations": TOLERATE_ALL}
    async with tenant(context, {names.FRACTION: str(percent / 100)}, None, suffix, **spec) as pod:
        running = running_container(context, pod, CONTAINER)
        card = context.needed(running.gpus.uuids, f"a stack that gives pod {name_of(pod)} a GPU")[0]

        async def holds_it() -> bool:
            return cards.usage(host.cards_dir, card).get(running.id, 0) >= mib * cards.MIB

        await context.poll(f"pod {name_of(pod)} to hold {mib:,} MiB", holds_it)
        yield pod


def running_container(context: FaultContext, pod: Json, name: str) -> RunningContainer:
    found = (
        running
        for host in context.hosts
        for running in host.containers
        if (uid_of(running.creation.pod), running.creation.spec["name"]) == (uid_of(pod), name)
    )
    return context.needed(next(found, None), f"a node that runs container {name} of pod {name_of(pod)}")


@contextmanager
def marked(hosts: list[Host], fault: Fault) -> Iterator[None]:
    """Give hosts a fault for the length of a block. One that already had it keeps it."""
    sound = [host for host in hosts if fault not in host.faults]
    for host in sound:
        host.faults.add(fault)
    try:
        yield
    finally:
        for host in sound:
            host.faults.discard(fault)


def on_host(host: Host) -> Json:
    """Return the part of a pod's spec that ties it to a host."""
    return {"nodeSelector": {HOSTNAME: host.name}}


@asynccontextmanager
async def tenant(
    context: FaultContext,
    annotations: dict[str, str],
    labels: dict[str, str] | None = None,
    suffix: str = "",
    **spec: object,
) -> AsyncIterator[Json]:
    """Run a pod under KAI, and yield it once it runs, or once an init container of it does."""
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
        inits = dig(pod, "status", "initContainerStatuses", default=[])
        runs = dig(pod, "status", "phase") == "Running" or any(init["started"] for init in inits)
        return pod if runs else None

    async with context.created(wanted):
        yield await context.wait_for(f"pod {NAMESPACE}/{name_of(wanted)} to run", running)
