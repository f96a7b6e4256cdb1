"""Gives a fault access to the running lab, with edits that can be undone."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from typing import TypeVar

from aliquot_lab.errors import LabError
from aliquot_lab.faults.catalogue import Fault
from aliquot_lab.kube import kinds
from aliquot_lab.kube.client import Client
from aliquot_lab.kube.kinds import Kind
from aliquot_lab.kube.objects import Json, dig, find_condition, holds, is_deleting, name_of, namespace_of
from aliquot_lab.kube.signal import until
from aliquot_lab.kube.store import Store
from aliquot_lab.node.container import Image
from aliquot_lab.node.host import Host
from aliquot_lab.pki import Authority
from aliquot_lab.standins import managed

T = TypeVar("T")
TIMEOUT_SECONDS = 20
SETTLED_POLLS, POLL_SECONDS = 5, 0.1
ROLLOUT_FIGURES = {
    kinds.DEPLOYMENT: ("replicas", "updatedReplicas"),
    kinds.DAEMON_SET: ("desiredNumberScheduled", "updatedNumberScheduled"),
}


@dataclass(frozen=True)
class FaultContext:
    """The lab as one fault acts on it. ``hosts`` are those to break: all of them for a fault of the cluster."""

    fault: Fault
    api: Client
    store: Store
    hosts: list[Host]
    authority: Authority
    """It signs the certificate of a webhook that a fault serves."""

    def needed(self, found: T | None, what: str) -> T:
        if not found:
            raise LabError(f"The fault {self.fault} needs {what}, which this lab does not have.")
        return found

    def only(self, kind: Kind) -> Json:
        return self.needed(next(iter(self.store.all(kind)), None), f"a {kind.name}")

    def node(self, host: Host) -> Json:
        return self.needed(self.store.get(kinds.NODE, host.name), f"the node {host.name}")

    def running(self, kind: Kind, image: str, command: str = "") -> Json:
        """Return the workload that runs an image, whatever its release and namespace are called."""

        def runs_it(workload: Json) -> bool:
            main = workload["spec"]["template"]["spec"]["containers"][0]
            return Image.parse(main["image"]).is_a(image) and command in ("", *main.get("command", []))

        return self.needed(next(filter(runs_it, self.store.all(kind)), None), f"a {kind.name} of {image}")

    def isolator_webhooks(self) -> Json:
        found = (each for each in self.store.all(kinds.MUTATING_WEBHOOKS) if "isolator" in name_of(each))
        return self.needed(next(found, None), "the isolator's webhook")

    @asynccontextmanager
    async def patched(self, obj: Json, changes: Json) -> AsyncIterator[None]:
        """Merge changes into an object, and put back what they replaced if it is still there afterwards."""
        await self.api.patch(obj, changes)
        try:
            yield
        finally:
            if self.store.get(kinds.BY_NAME[obj["kind"]], name_of(obj), namespace_of(obj)):
                await self.api.patch(obj, _replaced_by(changes, obj))

    @asynccontextmanager
    async def each_patched(self, objects: Iterable[Json], changes: Json) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            for obj in objects:
                await stack.enter_async_context(self.patched(obj, changes))
            yield

    @asynccontextmanager
    async def created(self, obj: Json) -> AsyncIterator[Json]:
        stored = await self.api.create(obj)
        try:
            yield stored
        finally:
            await self.api.delete(stored, immediately=True)

    async def wait_for(self, what: str, probe: Callable[[], T | None], kind: Kind = kinds.POD) -> T:
        try:
            return await asyncio.wait_for(until(probe, self.store.changes(kind)), TIMEOUT_SECONDS)
        except TimeoutError:
            raise self._timed_out(what) from None

    async def poll(self, what: str, probe: Callable[[], Awaitable[bool]]) -> None:
        """Wait for something that the store does not watch."""
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                while not await probe():
                    await asyncio.sleep(POLL_SECONDS)
        except TimeoutError:
            raise self._timed_out(what) from None

    def _timed_out(self, what: str) -> LabError:
        return LabError(f"The fault {self.fault} waited {TIMEOUT_SECONDS} s in vain for {what}.")

    async def settle(self) -> None:
        """Wait until the controllers have acted, and every workload is rolled out that can be."""
        with suppress(TimeoutError):
            async with asyncio.timeout(TIMEOUT_SECONDS):
                settled_polls = 0
                while settled_polls < SETTLED_POLLS:
                    await asyncio.sleep(POLL_SECONDS)
                    settled_polls = settled_polls + 1 if self._is_settled() else 0

    def _is_settled(self) -> bool:
        for kind, figures in ROLLOUT_FIGURES.items():
            for workload in self.store.all(kind):
                counts = {managed.count(workload, figure) for figure in figures}
                is_seen = dig(workload, "status", "observedGeneration") == workload["metadata"]["generation"]
                if not (is_seen and counts == {workload["spec"].get("replicas", max(counts))}):
                    return False
        return not any(map(_is_changing, self.store.all(kinds.POD)))


def _is_changing(pod: Json) -> bool:
    """Return whether a workload's pod is starting or stopping. One in a crash loop counts as settled."""
    if not {ref["kind"] for ref in pod["metadata"].get("ownerReferences", [])} & {"ReplicaSet", "DaemonSet"}:
        return False
    statuses = dig(pod, "status", "containerStatuses", default=[])
    is_stuck = find_condition(pod, "PodScheduled").get("status") == "False" or any(
        dig(status, "state", "waiting", "reason") == "CrashLoopBackOff" for status in statuses
    )
    return is_deleting(pod) or not (holds(pod) or is_stuck)


def _replaced_by(changes: Json, before: Json) -> Json:
    """Return the merge patch that undoes ``changes``."""
    return {
        key: _replaced_by(value, before[key])
        if isinstance(value, dict) and isinstance(before.get(key), dict)
        else before.get(key)
        for key, value in changes.items()
    }
