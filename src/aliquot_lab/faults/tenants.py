"""Faults that are a tenant's pod, already running in the namespace ``default``."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager

from aliquot_lab.faults.catalogue import Fault
from aliquot_lab.faults.scene import Scene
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


def opted_out(scene: Scene) -> Tenant:
    return _tenant(scene, HALF | {"kai-resource-isolator.io/inject": "false"})


def container_keys_only(scene: Scene) -> Tenant:
    return _tenant(scene, {fractions.nv_key(CONTAINER, names.REQUEST): "4Gi"})


@asynccontextmanager
async def predates_isolator(scene: Scene) -> AsyncIterator[None]:
    """A label keeps the webhook away for the moment of admission, and then leaves no trace."""
    async with _tenant(scene, HALF, labels={UNSEEN_BY_ISOLATOR: "ignore"}) as pod:
        await scene.api.set_labels(pod, {UNSEEN_BY_ISOLATOR: None})
        yield


@asynccontextmanager
async def fails_open(scene: Scene) -> AsyncIterator[None]:
    """KAI takes 4096 as a quantity. fractiond takes it as less than 1 MiB, and lets the container be."""
    config = scene.only(kinds.FRACTIONING_CONFIG)
    async with scene.patched(config, {"spec": {"fractioningAgent": {"failOpen": True}}}):
        await scene.settle()
        async with _tenant(scene, {fractions.nv_key(CONTAINER, names.REQUEST): "4096"}):
            yield


@asynccontextmanager
async def overbooked(scene: Scene) -> AsyncIterator[None]:
    """The scheduler is wrong for just as long as it takes to place the two."""
    most = {names.FRACTION: "0.75"}
    async with _tenant(scene, most) as first:
        beside = {"nodeSelector": {"kubernetes.io/hostname": node_of(first)}}
        sound = [host for host in scene.hosts if Fault.SCHEDULER_OVERBOOKS not in host.faults]
        for host in sound:
            host.faults.add(Fault.SCHEDULER_OVERBOOKS)
        try:
            async with _tenant(scene, most, suffix="-2", **beside):
                _unmark(sound)
                yield
        finally:
            _unmark(sound)


def fraction_on_slices(scene: Scene) -> Tenant:
    return _tenant(scene, HALF, nodeSelector=SLICED, tolerations=TOLERATE_ALL)


@asynccontextmanager
async def slice_by_accident(scene: Scene) -> AsyncIterator[None]:
    """The other nodes are closed for the moment of its placement, as if they were full."""
    whole = [{"name": CONTAINER, "image": "busybox", "resources": {"limits": {GPU: "1"}}}]
    taints = [taint for host in scene.hosts for taint in host.shape.taint_objects()]
    tolerations = [{"key": key, "operator": "Exists"} for key in {taint["key"] for taint in taints}]
    others = [node for node in map(scene.node, scene.hosts) if not has_labels(node, SLICED)]
    scene.needed(len(others) < len(scene.hosts), "a time-sliced node")
    async with AsyncExitStack() as running:
        async with AsyncExitStack() as closed:
            for node in others:
                await closed.enter_async_context(scene.patched(node, {"spec": {"unschedulable": True}}))
            await scene.settle()
            await running.enter_async_context(_tenant(scene, {}, containers=whole, tolerations=tolerations))
        yield


def _unmark(hosts: list[Host]) -> None:
    while hosts:
        hosts.pop().faults.discard(Fault.SCHEDULER_OVERBOOKS)


@asynccontextmanager
async def _tenant(
    scene: Scene,
    annotations: dict[str, str],
    labels: dict[str, str] | None = None,
    suffix: str = "",
    **spec: object,
) -> AsyncIterator[Json]:
    scene.only(kinds.KAI_CONFIG)
    usual = {"schedulerName": names.SCHEDULER_NAME, "containers": [{"name": CONTAINER, "image": "busybox"}]}
    wanted = new(
        kinds.POD,
        f"{scene.fault}{suffix}",
        NAMESPACE,
        labels=labels,
        annotations=annotations,
        spec=usual | spec,
    )

    def running() -> Json | None:
        pod = scene.store.get(kinds.POD, name_of(wanted), NAMESPACE)
        return pod if dig(pod, "status", "phase") == "Running" else None

    async with scene.created(wanted):
        yield await scene.sees(f"pod {NAMESPACE}/{name_of(wanted)} to run", running)
