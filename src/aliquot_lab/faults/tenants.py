"""Faults that are a tenant's pod, already running in the namespace ``default``."""

from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, contextmanager

from aliquot_lab.faults.catalogue import Fault
from aliquot_lab.faults.context import FaultContext
from aliquot_lab.kube import kinds
from aliquot_lab.kube.objects import Json, dig, name_of, new, node_of
from aliquot_lab.kube.quantity import GPU
from aliquot_lab.kube.selectors import has_labels
from aliquot_lab.node.host import Host
from aliquot_lab.standins.kai import fractions, names

NAMESPACE, CONTAINER = "default", "main"
HOSTNAME = "kubernetes.io/hostname"
HALF = {names.FRACTION: "0.5"}
OPT_OUT = {"kai-resource-isolator.io/inject": "false"}
UNSEEN_BY_ISOLATOR = "kai-resource-isolator.io/webhook"
SLICED = {"nvidia.com/gpu.sharing-strategy": "time-slicing"}
TOLERATE_ALL = [{"operator": "Exists"}]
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
        async with AsyncExitStack() as closed:
            for node in others:
                await closed.enter_async_context(context.patched(node, {"spec": {"unschedulable": True}}))
            await context.settle()
            await running.enter_async_context(tenant(context, {}, containers=whole, tolerations=tolerations))
        yield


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
