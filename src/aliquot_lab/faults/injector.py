"""Puts faults into a running lab, and takes them out."""

import asyncio
from collections.abc import Iterable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from difflib import get_close_matches

from aliquot_lab.errors import LabError
from aliquot_lab.faults.catalogue import FAULTS, Fault, Scope
from aliquot_lab.faults.context import FaultContext
from aliquot_lab.faults.edits import EDITS
from aliquot_lab.kube.client import ApiError, Client
from aliquot_lab.kube.store import Store
from aliquot_lab.node.host import Host
from aliquot_lab.node.misdelivery import IN_LIBRARY
from aliquot_lab.pki import Authority

BY_NAME = {str(fault): fault for fault in Fault}


@dataclass(frozen=True)
class Injection:
    """An injected fault, and the stack of steps that undo it."""

    context: FaultContext
    undo: AsyncExitStack


class Injector:
    """Injects and clears faults. Both return once the cluster shows the change."""

    def __init__(self, api: Client, store: Store, hosts: Iterable[Host], authority: Authority) -> None:
        self._api, self._store, self._hosts, self._authority = api, store, list(hosts), authority
        self._injections: list[Injection] = []
        self._one_at_a_time = asyncio.Lock()

    async def inject(self, name: str, node: str | None) -> None:
        async with self._one_at_a_time:
            fault = _find(name)
            if not (hosts := [host for host in self._targets(fault, node) if fault not in host.faults]):
                return
            _check_library_is_free(fault, hosts)
            context = FaultContext(fault, self._api, self._store, hosts, self._authority)
            injection = Injection(context, AsyncExitStack())
            _mark(injection.context, True)
            try:
                if edit := EDITS.get(fault):
                    await injection.undo.enter_async_context(edit(injection.context))
            except (LabError, ApiError) as error:
                _mark(injection.context, False)
                refused = f"The API server refused the fault {fault}: {error}"
                raise LabError(refused if isinstance(error, ApiError) else str(error)) from error
            self._injections.append(injection)
            await self._settle(injection.context)

    async def clear(self) -> None:
        """Undo every fault, the newest first, since one edit may have been made on top of another."""
        async with self._one_at_a_time:
            failures = []
            while self._injections:
                injection = self._injections.pop()
                _mark(injection.context, False)
                try:
                    await injection.undo.aclose()
                except (LabError, ApiError) as error:
                    failures.append(f"{injection.context.fault}: {error}")
                await self._settle(injection.context)
            if failures:
                raise LabError(f"Not every fault could be taken back. {'; '.join(failures)}")

    async def _settle(self, context: FaultContext) -> None:
        if context.fault in EDITS:
            await context.settle()

    def _targets(self, fault: Fault, node: str | None) -> list[Host]:
        if fault.scope is Scope.CLUSTER:
            if node:
                raise LabError(f"The fault {fault} breaks the whole cluster, and takes no node.")
            return self._hosts
        with_gpus = {host.name: host for host in self._hosts if host.gpus}
        if not with_gpus:
            raise LabError("This lab has no GPU node.")
        if node and node not in with_gpus:
            raise LabError(f"This lab has no GPU node {node!r}. Its GPU nodes are: {', '.join(with_gpus)}.")
        return [with_gpus[node]] if node else list(with_gpus.values())


def _find(name: str) -> Fault:
    if name in BY_NAME:
        return BY_NAME[name]
    if similar := get_close_matches(name, FAULTS):
        raise LabError(f"There is no fault {name!r}. Did you mean {' or '.join(similar)}?")
    raise LabError(f"There is no fault {name!r}. The faults are: {', '.join(FAULTS)}.")


def _check_library_is_free(fault: Fault, hosts: list[Host]) -> None:
    for host in hosts if fault in IN_LIBRARY else []:
        for other in host.faults & IN_LIBRARY.keys():
            raise LabError(f"{host.name} has the fault {other}, and its CUDA library takes one at a time.")


def _mark(context: FaultContext, is_broken: bool) -> None:
    for host in context.hosts:
        (host.faults.add if is_broken else host.faults.discard)(context.fault)
        host.announce_change()
