"""Faults in what keeps pools apart: the nodes' labels and taints, and admission policies."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from aliquot_lab.faults.scene import Scene
from aliquot_lab.kube import kinds


@asynccontextmanager
async def untainted(scene: Scene) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        for host in scene.needed([host for host in scene.hosts if host.shape.taints], "a tainted GPU node"):
            await stack.enter_async_context(scene.patched(scene.node(host), {"spec": {"taints": None}}))
        yield


@asynccontextmanager
async def unlabelled(scene: Scene) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        for host in scene.needed([host for host in scene.hosts if host.shape.labels], "a labelled GPU node"):
            gone = {"metadata": {"labels": dict.fromkeys(host.shape.labels)}}
            await stack.enter_async_context(scene.patched(scene.node(host), gone))
        yield


@asynccontextmanager
async def policies_only_audit(scene: Scene) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        for binding in scene.needed(scene.store.all(kinds.POLICY_BINDING), "an admission policy"):
            await stack.enter_async_context(
                scene.patched(binding, {"spec": {"validationActions": ["Audit"]}})
            )
        yield
