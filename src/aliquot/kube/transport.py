"""HTTP to the API server: authentication, retries and errors."""

import json
import time
import urllib.request
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import urlencode, urlsplit

import urllib3

from aliquot import __version__
from aliquot.errors import ClusterError
from aliquot.kube.credentials import Credentials

CONNECT_SECONDS = 10
READ_SECONDS = 60
RETRY_PAUSES = (0.2, 0.5, 1.0, 2.0)
LONGEST_RETRY_AFTER = 30


class ApiError(ClusterError):
    """The API server answered with a refusal or a failure."""

    def __init__(self, request: str, status: int, reason: str, message: str) -> None:
        super().__init__(f"{request}: {status} {message}")
        self.status = status
        self.reason = reason
        self.message = message


class UnreachableError(ClusterError):
    """The API server did not answer."""


class Transport:
    def __init__(self, load: Callable[[], Credentials]) -> None:
        self._load = load
        self._connect()

    def _connect(self) -> None:
        self._credentials = credentials = self._load()
        options: dict[str, Any] = {"maxsize": 16, "retries": False}
        if credentials.server.startswith("https:"):
            options |= {
                "ssl_context": credentials.tls,
                "cert_reqs": credentials.tls.verify_mode,
                "server_hostname": credentials.tls_server_name,
            }
        proxy = _proxy(credentials)
        self._pool = urllib3.ProxyManager(proxy, **options) if proxy else urllib3.PoolManager(**options)

    def close(self) -> None:
        self._pool.clear()

    def request(
        self,
        method: str,
        path: str,
        query: Mapping[str, object] | None = None,
        body: object = None,
        headers: Mapping[str, str] | None = None,
        *,
        stream_seconds: float | None = None,
        pauses: Iterable[float] = RETRY_PAUSES,
    ) -> urllib3.BaseHTTPResponse:
        """Send one request. It is sent again only where that cannot repeat a write."""
        parameters = urlencode({key: value for key, value in (query or {}).items() if value is not None})
        target = f"{path}?{parameters}" if parameters else path
        pauses = iter(pauses)
        may_log_in_again = True
        while True:
            try:
                response = self._send(method, target, body, headers or {}, stream_seconds)
            except urllib3.exceptions.HTTPError as error:
                never_sent = isinstance(error, urllib3.exceptions.NewConnectionError)
                hopeless = not never_sent and isinstance(
                    error, urllib3.exceptions.SSLError | urllib3.exceptions.TimeoutError
                )
                if hopeless or not (never_sent or method == "GET") or (pause := next(pauses, None)) is None:
                    raise UnreachableError(
                        f"cannot reach the API server at {self._credentials.server}: {error.__cause__ or error}"
                    ) from None
                time.sleep(pause)
                continue
            if response.status < 400:
                return response
            refusal = _api_error(f"{method} {path}", response)
            if response.status == 401 and may_log_in_again:  # a token from an exec plugin may have expired
                may_log_in_again = False
                self._connect()
                continue
            passing = response.status == 429 or (method == "GET" and response.status in (502, 503, 504))
            if not passing or (pause := next(pauses, None)) is None:
                raise refusal
            asked = response.headers.get("Retry-After", "")
            time.sleep(min(int(asked), LONGEST_RETRY_AFTER) if asked.isdigit() else pause)

    def lines(self, path: str, query: Mapping[str, object], seconds: float) -> Iterator[bytes]:
        """The lines of a streamed answer, until it ends, breaks off or is silent for `seconds`."""
        response = self.request("GET", path, query, stream_seconds=seconds)
        pending = b""
        try:
            while chunk := response.read1(65536):
                *complete, pending = (pending + chunk).split(b"\n")
                yield from complete
        except urllib3.exceptions.HTTPError:
            return
        finally:
            response.close()

    def _send(
        self, method: str, target: str, body: object, headers: Mapping[str, str], stream_seconds: float | None
    ) -> urllib3.BaseHTTPResponse:
        sent = {"User-Agent": f"aliquot/{__version__}", "Content-Type": "application/json", **headers}
        if self._credentials.authorization:
            sent["Authorization"] = self._credentials.authorization
        return self._pool.request(
            method,
            self._credentials.server + target,
            body=None if body is None else json.dumps(body).encode(),
            headers=sent,
            redirect=False,
            preload_content=stream_seconds is None,
            timeout=urllib3.Timeout(connect=CONNECT_SECONDS, read=stream_seconds or READ_SECONDS),
        )


def _proxy(credentials: Credentials) -> str | None:
    """The proxy that kubectl and Helm would use: the kubeconfig's, else the environment's, never for loopback."""
    address = urlsplit(credentials.server)
    host = address.hostname or ""
    from_environment = urllib.request.getproxies().get(address.scheme)
    if credentials.proxy and credentials.proxy != from_environment:
        return credentials.proxy
    if host in ("localhost", "::1") or host.startswith("127.") or urllib.request.proxy_bypass(host):
        return None
    return from_environment


def _api_error(request: str, response: urllib3.BaseHTTPResponse) -> ApiError:
    text = response.data.decode(errors="replace")
    try:
        status = json.loads(text)
        return ApiError(request, response.status, status.get("reason", ""), status["message"])
    except (ValueError, KeyError, AttributeError):
        return ApiError(request, response.status, "", text.strip()[:300])
