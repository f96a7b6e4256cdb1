"""Carries the API server's webhook calls to the pods behind a Service, and its pod proxy to exporters.

The lab has no pod network. The API server is given this as its proxy, so webhook configurations name
Services as they do on a real cluster, and a call goes to a ready pod on loopback or nowhere.
"""

import asyncio
import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from aliquot_lab.kube.kinds import POD, SERVICE
from aliquot_lab.kube.objects import Json, dig, holds, is_deleting, uid_of
from aliquot_lab.kube.selectors import has_labels
from aliquot_lab.kube.store import Store
from aliquot_lab.layout import LOOPBACK

_CONNECT = re.compile(rb"CONNECT ([a-z0-9-]+)\.([a-z0-9-]+)\.svc:")
# The request line of a proxied request names the API server, not the pod. This header has the pod.
_SCRAPE = re.compile(
    rb"X-Forwarded-Uri: /api/v1/namespaces/([^/]+)/pods/(?:http:)?([^/:]+):([0-9]+)/proxy/metrics"
)


class Services:
    """The proxy through which the API server reaches simulated pods."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._ports: dict[str, int] = {}
        self._pages: dict[tuple[str, int], Callable[[], str]] = {}

    @contextmanager
    def exposing(self, pod: Json, port: int) -> Iterator[None]:
        """Route a pod's Service to a loopback port for the length of a block."""
        self._ports[uid_of(pod)] = port
        try:
            yield
        finally:
            del self._ports[uid_of(pod)]

    @contextmanager
    def publishing(self, pod: Json, port: int, metrics: Callable[[], str]) -> Iterator[None]:
        """Answer ``/metrics`` on one of a pod's ports."""
        self._pages[uid_of(pod), port] = metrics
        try:
            yield
        finally:
            del self._pages[uid_of(pod), port]

    async def tunnel(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Serve one proxy connection."""
        with closing(writer), suppress(OSError, EOFError, asyncio.LimitOverrunError, asyncio.CancelledError):
            head = await reader.readuntil(b"\r\n\r\n")
            if scrape := _SCRAPE.search(head):
                writer.write(self._scrape(scrape[1].decode(), scrape[2].decode(), int(scrape[3])))
                return
            if not (target := _CONNECT.match(head)):
                writer.write(b"HTTP/1.1 403 the lab reaches only its own Services\r\n\r\n")
                return
            name, namespace = target[1].decode(), target[2].decode()
            if not (port := self._endpoint(name, namespace)):
                writer.write(f'HTTP/1.1 503 no endpoints available for service "{name}"\r\n\r\n'.encode())
                return
            pod_reader, pod_writer = await asyncio.open_connection(LOOPBACK, port)
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            await asyncio.gather(_pump(reader, pod_writer), _pump(pod_reader, writer))

    def _scrape(self, namespace: str, name: str, port: int) -> bytes:
        pod = self._store.get(POD, name, namespace)
        page = self._pages.get((uid_of(pod), port)) if pod else None
        status, body = ("200 OK", page()) if page else ("503 Service Unavailable", "connection refused")
        head = f"HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {len(body.encode())}"
        return f"{head}\r\nConnection: close\r\n\r\n{body}".encode()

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
