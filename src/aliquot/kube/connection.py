"""Sends single requests to the API server, over TLS and any proxy, and logs each of them."""

import json
import logging
import ssl
import time
import urllib.request
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote, urlsplit

import urllib3

from aliquot import __version__
from aliquot.util.masking import scrub

CONNECT_SECONDS = 10
READ_SECONDS = 60

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Credentials:
    """Where an API server is, and what is needed to reach it and log in."""

    server: str
    tls: ssl.SSLContext
    tls_server_name: str | None
    proxy: str | None = field(repr=False)
    authorization: str | None = field(repr=False)


class Connection:
    """A pool of connections to one API server, with one set of credentials."""

    def __init__(self, credentials: Credentials) -> None:
        self.server = credentials.server
        self._headers = {"User-Agent": f"aliquot/{__version__}", "Content-Type": "application/json"}
        if credentials.authorization:
            self._headers["Authorization"] = credentials.authorization
        options: dict[str, Any] = {"maxsize": 16, "retries": False}
        if credentials.server.startswith("https:"):
            options |= {
                "ssl_context": credentials.tls,
                "cert_reqs": credentials.tls.verify_mode,
                "server_hostname": credentials.tls_server_name,
            }
        proxy = credentials.proxy or _environment_proxy(credentials.server)
        self._pool = urllib3.ProxyManager(proxy, **options) if proxy else urllib3.PoolManager(**options)

    def close(self) -> None:
        self._pool.clear()

    def send(
        self,
        method: str,
        target: str,
        body: object = None,
        headers: Mapping[str, str] | None = None,
        stream_seconds: float | None = None,
        *,
        has_slow_headers: bool = False,
    ) -> urllib3.BaseHTTPResponse:
        """Send a request once. With `stream_seconds`, return at the headers and leave the body to be read.

        `stream_seconds` bounds each silence, and with `has_slow_headers` only those that follow the headers.
        """
        header_seconds = READ_SECONDS if has_slow_headers else stream_seconds or READ_SECONDS
        began, outcome = time.monotonic(), "no answer"
        try:
            response = self._pool.request(
                method,
                self.server + target,
                body=None if body is None else json.dumps(body).encode(),
                headers={**self._headers, **(headers or {})},
                redirect=False,
                preload_content=stream_seconds is None,
                timeout=urllib3.Timeout(connect=CONNECT_SECONDS, read=header_seconds),
            )
            if stream_seconds and (socket := getattr(response.connection, "sock", None)):
                socket.settimeout(stream_seconds)
            outcome = str(response.status)
            return response
        finally:
            milliseconds = 1000 * (time.monotonic() - began)
            _log.debug("%s %s -> %s in %.0f ms", method, scrub(unquote(target)), outcome, milliseconds)


def _environment_proxy(server: str) -> str | None:
    """Return the environment's proxy for a server. As in kubectl, and unlike in `kubernetes`, loopback has none."""
    address = urlsplit(server)
    host = address.hostname or ""
    if host in ("localhost", "::1") or host.startswith("127.") or urllib.request.proxy_bypass(host):
        return None
    return urllib.request.getproxies().get(address.scheme)
