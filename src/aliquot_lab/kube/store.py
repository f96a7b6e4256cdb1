"""One watched copy of the cluster, which all nodes and stand-ins share, and the loop that acts on it."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import TypeVar

from aliquot_lab.kube.client import ApiError, Client
from aliquot_lab.kube.kinds import BY_NAME, CRD, POD, Kind
from aliquot_lab.kube.objects import Json, holds, name_of, namespace_of, node_of
from aliquot_lab.kube.signal import Signal, listening, until

T = TypeVar("T")
SETTLE_SECONDS = 0.01
FIRST_RETRY_SECONDS = 0.1
LAST_RETRY_SECONDS = 2.0


def _version(obj: Json) -> int:
    return int(obj["metadata"]["resourceVersion"])


class _Mirror:
    """The objects of one kind. An older version never replaces a newer one."""

    def __init__(self) -> None:
        self.objects: dict[tuple[str, str], Json] = {}
        self.watched_to = 0
        self.changed = defaultdict[str, Signal](Signal)
        """By namespace. The signal under the empty name fires for all of them."""
        self._indexes: dict[Callable[[Json], object], dict[object, list[Json]]] = {}

    def having(self, field: Callable[[Json], object], value: str) -> list[Json]:
        """Return the objects whose field has this value. All callers share one scan for each change."""
        if field not in self._indexes:
            index = self._indexes[field] = {}
            for obj in self.objects.values():
                index.setdefault(field(obj), []).append(obj)
        return list(self._indexes[field].get(value, ()))

    def absorb(self, obj: Json, *, deleted: bool = False) -> None:
        key = namespace_of(obj), name_of(obj)
        known = _version(self.objects[key]) if key in self.objects else 0
        if deleted and known <= _version(obj):
            self.objects.pop(key, None)
        elif known < _version(obj):
            self.objects[key] = obj
        else:
            return
        self._indexes.clear()
        for namespace in {"", namespace_of(obj)} & self.changed.keys():
            self.changed[namespace].fire()


class Store:
    """A cache of the watched kinds. The objects that it returns are shared: copy one before changing it."""

    def __init__(self, kinds: Iterable[Kind]) -> None:
        self._mirrors = {kind: _Mirror() for kind in (CRD, *kinds)}

    def get(self, kind: Kind, name: str, namespace: str = "") -> Json | None:
        return self._mirrors[kind].objects.get((namespace, name))

    def all(self, kind: Kind, namespace: str = "") -> list[Json]:
        """Return the objects of a kind, in the order in which they were first seen."""
        mirror = self._mirrors[kind]
        return mirror.having(namespace_of, namespace) if namespace else list(mirror.objects.values())

    def pods_on(self, node: str) -> list[Json]:
        """Return the pods that are bound to a node, in the order in which they were first seen."""
        return self._mirrors[POD].having(node_of, node)

    def changes(self, kind: Kind, namespace: str = "") -> Signal:
        return self._mirrors[kind].changed[namespace]

    def is_served(self, kind: Kind) -> bool:
        return not kind.is_custom or holds(self.get(CRD, kind.crd_name) or {}, "Established")

    def note_write(self, stored: Json) -> None:
        """Cache the answer to a write, unless the watch is already past it."""
        mirror = self._mirrors.get(BY_NAME[stored["kind"]])
        if mirror and _version(stored) > mirror.watched_to:
            mirror.absorb(stored)

    async def run(self, client: Client) -> None:
        await asyncio.gather(*(self._follow(client, kind) for kind in self._mirrors))

    async def control(
        self,
        reconcile: Callable[[], Awaitable[float | None]],
        causes: Iterable[Kind | Signal],
        log: Callable[[str], None],
    ) -> None:
        """Run ``reconcile`` now and after every change. It may return the seconds until it is due again."""
        retry = FIRST_RETRY_SECONDS
        signals = [self.changes(cause) if isinstance(cause, Kind) else cause for cause in causes]
        with listening(*signals) as changed:
            while True:
                changed.clear()
                try:
                    due, retry = await reconcile(), FIRST_RETRY_SECONDS
                except ApiError as error:
                    log(f"will retry: {error}")
                    due, retry = retry, min(2 * retry, LAST_RETRY_SECONDS)
                with suppress(TimeoutError):
                    async with asyncio.timeout(due):
                        await changed.wait()
                await asyncio.sleep(SETTLE_SECONDS)

    async def _follow(self, client: Client, kind: Kind) -> None:
        mirror = self._mirrors[kind]
        while True:
            await until(lambda: self.is_served(kind), self.changes(CRD))
            with suppress(ApiError):
                await self._list(client, kind)
                async for event in client.watch(kind, mirror.watched_to):
                    if event["type"] == "ERROR":
                        break
                    mirror.watched_to = _version(event["object"])
                    if event["type"] != "BOOKMARK":
                        mirror.absorb(event["object"], deleted=event["type"] == "DELETED")
            if not self.is_served(kind):
                for known in list(mirror.objects.values()):
                    mirror.absorb(known, deleted=True)
            await asyncio.sleep(FIRST_RETRY_SECONDS)

    async def _list(self, client: Client, kind: Kind) -> None:
        listing, mirror = await client.request("GET", kind.path()), self._mirrors[kind]
        mirror.watched_to = _version(listing)
        present = {(namespace_of(item), name_of(item)) for item in listing["items"]}
        for key, known in list(mirror.objects.items()):
            if key not in present and _version(known) <= mirror.watched_to:
                mirror.absorb(known, deleted=True)
        for item in listing["items"]:
            mirror.absorb(item | {"apiVersion": kind.api_version, "kind": kind.name})


async def for_each(objects: Iterable[T], act: Callable[[T], Awaitable[object]]) -> None:
    """Act on every object before raising a refusal, so that one stuck object does not starve the rest."""
    refusal = None
    for obj in objects:
        try:
            await act(obj)
        except ApiError as error:
            refusal = error
    if refusal:
        raise refusal
