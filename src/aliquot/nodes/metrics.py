"""Serves the metrics and the health of `aliquot nodes admit --watch`."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from prometheus_client import generate_latest
from prometheus_client.core import CollectorRegistry, CounterMetricFamily, GaugeMetricFamily, Metric

from aliquot.cluster.node_admission import AdmissionReason
from aliquot.cluster.nodes import pool_of
from aliquot.errors import InputError
from aliquot.nodes.admitter import Admitter

PREFIX = "aliquot_admission_"
STUCK_SECONDS = 300
"""A loop that has not come round for this long is unhealthy. An API server that is down does not stop it."""

_ENDINGS = (AdmissionReason.PROVED, AdmissionReason.PROOF_FAILED, AdmissionReason.UNTESTED)
_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class AdmissionMetrics:
    """The metrics as of the last pass. The loop writes them, and the server's threads read them."""

    def __init__(self, cluster_name: str) -> None:
        self._cluster = cluster_name
        self._families: list[Metric] = []
        self._alive_at = time.monotonic()
        self._registry = CollectorRegistry()
        self._registry.register(self)

    def collect(self) -> list[Metric]:
        return self._families

    def render(self) -> bytes:
        return generate_latest(self._registry)

    @property
    def is_healthy(self) -> bool:
        return time.monotonic() - self._alive_at < STUCK_SECONDS

    def note_alive(self) -> None:
        self._alive_at = time.monotonic()

    def note_pass(self, admitter: Admitter, *, is_leader: bool) -> None:
        """Take the state after a pass in which the cluster answered."""
        leader = GaugeMetricFamily(
            f"{PREFIX}leader", "1 if this process holds the Lease.", labels=["cluster"]
        )
        leader.add_metric([self._cluster], is_leader)
        last_pass = GaugeMetricFamily(
            f"{PREFIX}last_pass_timestamp_seconds", "When it last looked at the cluster.", labels=["cluster"]
        )
        last_pass.add_metric([self._cluster], time.time())
        tries = CounterMetricFamily(
            f"{PREFIX}tries", "Its tries, by how they ended.", labels=["cluster", "reason"]
        )
        for reason in _ENDINGS:
            tries.add_metric([self._cluster, reason.value], admitter.tries[reason])
        closed = GaugeMetricFamily(
            f"{PREFIX}closed_since_timestamp_seconds",
            "For each closed node, when it was first seen closed.",
            labels=["cluster", "node", "pool", "reason"],
        )
        for each in admitter.closed.values() if is_leader else ():
            pool = pool_of(each.node, admitter.context.spec.pools)
            labels = [self._cluster, each.result.node, pool.name if pool else "", each.result.outcome]
            closed.add_metric(labels, each.since)
        outdated = GaugeMetricFamily(
            f"{PREFIX}outdated_variable",
            "1 for each of its variables that differs from the cluster's.",
            labels=["cluster", "variable"],
        )
        for variable in admitter.outdated if is_leader else ():
            outdated.add_metric([self._cluster, variable], 1)
        self._families = [leader, last_pass, tries, closed, outdated]


@contextmanager
def serving(metrics: AdmissionMetrics, address: str) -> Iterator[int]:
    """Serve /metrics and /healthz at `[HOST]:PORT` for the length of a block, and provide the port."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            health = HTTPStatus.OK if metrics.is_healthy else HTTPStatus.SERVICE_UNAVAILABLE
            path = self.path.partition("?")[0]
            status = {"/metrics": HTTPStatus.OK, "/healthz": health}.get(path, HTTPStatus.NOT_FOUND)
            self.send_response(status)
            self.send_header("Content-Type", _CONTENT_TYPE)
            self.end_headers()
            self.wfile.write(metrics.render() if path == "/metrics" else f"{status.phrase}\n".encode())

        def log_message(self, format: str, *args: object) -> None:
            """Log nothing, since the kubelet asks every few seconds."""

    with ThreadingHTTPServer(("", 0), Handler, bind_and_activate=False) as server:
        server.socket.close()
        server.socket = _listening_socket(address)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.socket.getsockname()[1]
        finally:
            server.shutdown()


def _listening_socket(address: str) -> socket.socket:
    """Return a socket on the address. With no host it takes every interface, by IPv6 too where there is that."""
    try:
        parts = urlsplit(f"//{address}")
        if (port := parts.port) is None or parts.netloc != address:
            raise ValueError(address)
    except ValueError:
        raise InputError(f"--listen {address}: write :PORT or HOST:PORT, such as :9400") from None
    host = parts.hostname or ""
    is_dual = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if is_dual or ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, dualstack_ipv6=is_dual)
    except OSError as error:
        raise InputError(f"--listen {address}: {error.strerror}") from None
