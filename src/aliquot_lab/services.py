"""Carries the API server's webhook calls to the pods behind a Service.

The lab has no pod network. The API server is given this as its HTTPS proxy, so webhook configurations name
Services as they do on a real cluster, and a call goes to a ready pod on loopback or nowhere.
"""

import asyncio
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from aliquot_lab.kube.kinds import POD, SERVICE
from aliquot_lab.kube.objects import Json, dig, holds, is_deleting, uid_of
from aliquot_lab.kube.selectors import has_labels
from aliquot_lab.kube.store import Store
from aliquot_lab.serving import LOOPBACK

_CONNECT = re.compile(rb"CONNECT ([a-z0-9-]+)\.([a-z0-9-]+)\.svc:")


class Services:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._ports: dict[str, int] = {}

    @contextmanager
    def exposing(self, pod: Json, port: int) -> Iterator[None]:
        """Say on which loopback port a pod listens."""
        self._ports[uid_of(pod)] = port
        try:
            yield
        finally:
            del self._ports[uid_of(pod)]

    async def tunnel(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Serve one proxy connection."""
        with closing(writer), suppress(OSError, EOFError, asyncio.LimitOverrunError, asyncio.CancelledError):
            target = _CONNECT.match(await reader.readuntil(b"\r\n\r\n"))
            if not target:
                writer.write(b"HTTP/1.1 403 the lab reaches only its own Services\r\n\r\n")
                return
            name, namespace = target[1].decode(), target[2].decode()
            if not (port := self._endpoint(name, namespace)):
                writer.write(f'HTTP/1.1 503 no endpoints available for service "{name}"\r\n\r\n'.encode())
                return
            pod_reader, pod_writer = await asyncio.open_connection(LOOPBACK, port)
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            await asyncio.gather(_pump(reader, pod_writer), _pump(pod_reader, writer))

    def _endpoint(self, name: str, namespace: str) -> int | None:
        selector = dig(self._store.get(SERVICE, name, namespace), "spec", "selector")
        for pod in self._store.all(POD, namespace) if selector else []:
            if (
                has_labels(pod, selector)
                and holds(pod)
                and not is_deleting(pod)
                and uid_of(pod) in self._ports
            ):
                return self._ports[uid_of(pod)]
        return None


async def _pump(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with closing(sink), suppress(OSError):
        while chunk := await source.read(2**16):
            sink.write(chunk)
            await sink.drain()
