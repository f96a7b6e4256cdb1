"""Faults that leave a tenant, or the next one, without a cap where a probe on an idle card would see nothing.

A fault that claims an uncapped container confirms it on the host, and fails if the container has a limit.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager

from aliquot_lab.faults import neighbours
from aliquot_lab.faults.catalogue import Fault
from aliquot_lab.faults.context import FaultContext
from aliquot_lab.faults.hami_files import without_library
from aliquot_lab.faults.tenants import (
    CONTAINER,
    HALF,
    OPT_OUT,
    TOLERATE_ALL,
    UNSEEN_BY_ISOLATOR,
    cards_booked,
    holding,
    marked,
    on_host,
    running_container,
    tenant,
)
from aliquot_lab.kube import kinds
from aliquot_lab.kube.objects import Json, name_of, new
from aliquot_lab.node import gpus
from aliquot_lab.standins.kai import names

TEAM_NAMESPACE = "team"
SUITE_LABEL = "aliquot.dev/conformance-run"
OVERUSE_PERCENT = 130
CUDA_IMAGE = "nvcr.io/nvidia/cuda:12.9.1-base-ubuntu24.04"
"""Like all of NVIDIA's images it sets NVIDIA_VISIBLE_DEVICES=all, which the Pod object does not show."""
CUDA_CONTAINER = {"name": CONTAINER, "image": CUDA_IMAGE}


@asynccontextmanager
async def cards_booked_uncapped(percent: int, context: FaultContext) -> AsyncIterator[None]:
    """Put one tenant on each card of hosts whose cap is broken. Each stays within its share."""
    with without_library(context.hosts):
        async with cards_booked([percent], context) as pods:
            for pod in pods:
                _confirm_uncapped(context, pod, CONTAINER)
            yield


@asynccontextmanager
async def over_limit(context: FaultContext) -> AsyncIterator[None]:
    """Run a half that holds 130% of its share. Its node's cap is broken only while it starts."""
    host = context.needed(next((host for host in context.hosts if host.gpus), None), "a GPU node")
    mib = host.shape.gpu_memory_mib // 2 * OVERUSE_PERCENT // 100
    async with AsyncExitStack() as stack:
        with marked([host], Fault.MEMORY_HOOK_SKIPPED), without_library([host]):
            pod = await stack.enter_async_context(holding(context, host, 50, mib))
        _confirm_uncapped(context, pod, CONTAINER)
        yield


@asynccontextmanager
async def sidecar_sees_gpus(context: FaultContext) -> AsyncIterator[None]:
    sidecar = {"name": "sidecar", "image": "busybox", "env": [{"name": gpus.VISIBLE, "value": "all"}]}
    async with tenant(context, HALF, containers=[CUDA_CONTAINER, sidecar]) as pod:
        _confirm_uncapped(context, pod, "sidecar")
        yield


@asynccontextmanager
async def proxy_comes_first(mesh: neighbours.Mesh, context: FaultContext) -> AsyncIterator[None]:
    """Run a half that names no container, and that a mesh saw when it was admitted."""
    async with AsyncExitStack() as stack:
        async with neighbours.meshed(mesh, context):
            pod = await stack.enter_async_context(tenant(context, HALF, containers=[CUDA_CONTAINER]))
        _confirm_uncapped(context, pod, CONTAINER)
        yield


@asynccontextmanager
async def init_container_opted_out(settings: Json, context: FaultContext) -> AsyncIterator[None]:
    """Run a half whose share goes to an init container that does not end, and that the isolator passes over."""
    init = {"name": "prepare", "image": CUDA_IMAGE} | settings
    annotations = HALF | OPT_OUT | {names.CONTAINER_NAME: "prepare"}
    async with tenant(context, annotations, initContainers=[init]) as pod:
        _confirm_uncapped(context, pod, "prepare")
        yield


@asynccontextmanager
async def labelled_as_probe(context: FaultContext) -> AsyncIterator[None]:
    async with tenant(context, HALF | OPT_OUT, labels={SUITE_LABEL: "copied"}) as pod:
        _confirm_uncapped(context, pod, CONTAINER)
        yield


@asynccontextmanager
async def without_enforcer(context: FaultContext) -> AsyncIterator[None]:
    """Run a half on each host. The caller has taken the enforcer off these hosts."""
    async with AsyncExitStack() as stack:
        for host in context.hosts:
            spec = on_host(host) | {"containers": [CUDA_CONTAINER], "tolerations": TOLERATE_ALL}
            pod = await stack.enter_async_context(tenant(context, HALF, None, f"-{host.name}", **spec))
            _confirm_uncapped(context, pod, CONTAINER)
        yield


@asynccontextmanager
async def namespace_opted_out(context: FaultContext) -> AsyncIterator[None]:
    context.isolator_webhooks()
    namespace = await _team_namespace(context)
    await context.api.patch(namespace, {"metadata": {"labels": {UNSEEN_BY_ISOLATOR: "ignore"}}})
    yield
    if await context.api.get(kinds.NAMESPACE, TEAM_NAMESPACE):
        await context.api.patch(namespace, {"metadata": {"labels": {UNSEEN_BY_ISOLATOR: None}}})


@asynccontextmanager
async def webhook_skips_namespace(edit: Callable[[Json], Json], context: FaultContext) -> AsyncIterator[None]:
    configuration = context.isolator_webhooks()
    webhooks = [webhook | edit(webhook) for webhook in configuration["webhooks"]]
    await _team_namespace(context)
    async with context.patched(configuration, {"webhooks": webhooks}):
        yield


def by_selector(webhook: Json) -> Json:
    others = {"key": neighbours.NAMESPACE_NAME_LABEL, "operator": "NotIn", "values": [TEAM_NAMESPACE]}
    expressions = webhook["namespaceSelector"].get("matchExpressions", [])
    return {"namespaceSelector": {"matchExpressions": [*expressions, others]}}


def by_condition(_webhook: Json) -> Json:
    return {"matchConditions": [{"name": "others", "expression": f"request.namespace != '{TEAM_NAMESPACE}'"}]}


async def _team_namespace(context: FaultContext) -> Json:
    """Return the team's namespace. One that has to be created stays, since the user may put pods in it."""
    found = await context.api.get(kinds.NAMESPACE, TEAM_NAMESPACE)
    return found or await context.api.create(new(kinds.NAMESPACE, TEAM_NAMESPACE))


def _confirm_uncapped(context: FaultContext, pod: Json, container: str) -> None:
    granted = running_container(context, pod, container).gpus
    context.needed(
        granted.uuids and granted.limit_mib is None,
        f"a stack that gives container {container} of pod {name_of(pod)} a GPU and no limit",
    )
