"""Faults in what keeps pools apart: the nodes' labels and taints, and admission policies."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager

from aliquot_lab.faults.context import FaultContext
from aliquot_lab.kube import kinds


def untainted(context: FaultContext) -> AbstractAsyncContextManager[None]:
    tainted = [context.node(host) for host in context.hosts if host.shape.taints]
    return context.each_patched(context.needed(tainted, "a tainted GPU node"), {"spec": {"taints": None}})


@asynccontextmanager
async def unlabelled(context: FaultContext) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        for host in context.needed(
            [host for host in context.hosts if host.shape.labels], "a labelled GPU node"
        ):
            gone = {"metadata": {"labels": dict.fromkeys(host.shape.labels)}}
            await stack.enter_async_context(context.patched(context.node(host), gone))
        yield


def policies_only_audit(context: FaultContext) -> AbstractAsyncContextManager[None]:
    bindings = context.needed(context.store.all(kinds.POLICY_BINDING), "an admission policy")
    return context.each_patched(bindings, {"spec": {"validationActions": ["Audit"]}})
