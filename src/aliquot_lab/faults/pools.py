"""Faults in what keeps pools apart: the nodes' labels and taints, and admission policies."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from aliquot_lab.faults.context import FaultContext
from aliquot_lab.kube import kinds


@asynccontextmanager
async def untainted(context: FaultContext) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        for host in context.needed(
            [host for host in context.hosts if host.shape.taints], "a tainted GPU node"
        ):
            await stack.enter_async_context(context.patched(context.node(host), {"spec": {"taints": None}}))
        yield


@asynccontextmanager
async def unlabelled(context: FaultContext) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        for host in context.needed(
            [host for host in context.hosts if host.shape.labels], "a labelled GPU node"
        ):
            gone = {"metadata": {"labels": dict.fromkeys(host.shape.labels)}}
            await stack.enter_async_context(context.patched(context.node(host), gone))
        yield


@asynccontextmanager
async def policies_only_audit(context: FaultContext) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        for binding in context.needed(context.store.all(kinds.POLICY_BINDING), "an admission policy"):
            await stack.enter_async_context(
                context.patched(binding, {"spec": {"validationActions": ["Audit"]}})
            )
        yield
