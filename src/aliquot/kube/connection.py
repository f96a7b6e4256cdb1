"""Sends single requests to the API server, over TLS and any proxy, and logs each of them."""

import json
import logging
import ssl
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import urllib3

from aliquot import __version__
from aliquot.util import network
from aliquot.util.masking import scrub

if TYPE_CHECKING:  # It imports the kubernetes package, which is slow.
    from aliquot.kube.kubeconfig import Context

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
    impersonation: tuple[tuple[str, str], ...] = ()
    """The headers that name the user to act as. A header may be repeated."""
    context: "Context | None" = None
    """The kubeconfig's entries, as they were when these credentials were made from them."""


class Connection:
    """A pool of connections to one API server, with one set of credentials."""

    def __init__(self, credentials: Credentials) -> None:
        self.server, self.context = credentials.server, credentials.context
        self._headers = urllib3.HTTPHeaderDict(credentials.impersonation)
        self._headers.update({"User-Agent": f"aliquot/{__version__}", "Content-Type": "application/json"})
        self._clock: tuple[datetime, float] | None = None
        """The time on the server's last answer, and when that came on the monotonic clock."""
        if credentials.authorization:
            self._headers["Authorization"] = credentials.authorization
        options: dict[str, Any] = {"maxsize": 16, "retries": False}
        if credentials.server.startswith("https:"):
            options |= {
                "ssl_context": credentials.tls,
                "cert_reqs": credentials.tls.verify_mode,
                "server_hostname": credentials.tls_server_name,
            }
        proxy = credentials.proxy or network.proxy_for(credentials.server)
        self.proxy = proxy and network.without_login(proxy)[0]
        self._pool = network.pool_through(proxy, **options)

    def now(self) -> datetime:
        """Return the time by the API server's clock, or by ours until an answer has had a Date header."""
        if self._clock is None:
            return datetime.now(UTC)
        then, seen = self._clock
        return then + timedelta(seconds=time.monotonic() - seen)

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
                headers=self._headers_with(headers or {}),
                redirect=False,
                preload_content=stream_seconds is None,
                timeout=urllib3.Timeout(connect=CONNECT_SECONDS, read=header_seconds),
            )
            if stream_seconds and (socket := getattr(response.connection, "sock", None)):
                socket.settimeout(stream_seconds)
            with suppress(ValueError):
                self._clock = (
                    parsedate_to_datetime(response.headers.get("Date", "")).astimezone(UTC),
                    time.monotonic(),
                )
            outcome = str(response.status)
            return response
        finally:
            milliseconds = 1000 * (time.monotonic() - began)
            _log.debug("%s %s -> %s in %.0f ms", method, scrub(unquote(target)), outcome, milliseconds)

    def _headers_with(self, own: Mapping[str, str]) -> urllib3.HTTPHeaderDict:
        headers = self._headers.copy()
        headers.update(own)
        return headers
