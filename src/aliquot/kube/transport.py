"""Gets a request answered: it retries, logs in again, and checks whether an unanswered write was stored."""

import ssl
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from email.utils import unquote
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlencode

import urllib3
from urllib3 import BaseHTTPResponse

from aliquot.errors import AliquotError
from aliquot.kube import failures
from aliquot.kube.connection import Connection, Credentials
from aliquot.kube.failures import ApiError, UnreachableError
from aliquot.kube.retry import RetryPolicy
from aliquot.util.masking import scrub

if TYPE_CHECKING:
    from aliquot.kube.kubeconfig import Context

FIRST_PAUSE = 0.1
MAX_PAUSE = 2.0

T = TypeVar("T")


@dataclass(frozen=True)
class Request:
    """One HTTP request to the API server. A query parameter that is None is left out."""

    method: str
    path: str
    query: Mapping[str, object] = field(default_factory=dict)
    body: object = None
    headers: Mapping[str, str] = field(default_factory=dict)
    needs_kubelet: bool = False
    """The API server sends no headers until a kubelet has answered it."""

    def __str__(self) -> str:
        return f"{self.method} {self.path}"

    @property
    def target(self) -> str:
        parameters = urlencode({key: value for key, value in self.query.items() if value is not None})
        return f"{self.path}?{parameters}" if parameters else self.path


class _Reason(Enum):
    DOWN = auto()
    BUSY = auto()
    STARTING = auto()
    LOGIN = auto()


@dataclass(frozen=True)
class _FailedAttempt:
    """An attempt on which the API server gave no final answer."""

    reason: _Reason
    message: str
    may_be_stored: bool = False
    retry_after: int = 0
    is_permanent: bool = False


class Transport:
    """Sends requests to one API server, and retries them for as long as the retry policy allows."""

    def __init__(self, load: Callable[[], Credentials], retry_policy: RetryPolicy) -> None:
        self._load, self._retry_policy = load, retry_policy
        self._connection: Connection | None = None
        self._login_lock = threading.Lock()

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def _connected(self) -> Connection:
        """Return the connection, logging in at the first call. Most tasks send no request, and a login is slow."""
        with self._login_lock:
            self._connection = self._connection or Connection(self._load())
            return self._connection

    @property
    def context(self) -> "Context | None":
        """Return the kubeconfig's entries from which the connection was made."""
        return self._connected().context

    def now(self) -> datetime:
        return self._connected().now()

    def json(self, request: Request, find_stored: Callable[[], Any] | None = None) -> Any:
        """Return the response's JSON.

        A write that must not happen twice passes `find_stored`, which returns its result if it was stored, else None.
        """
        return self._send_with_retries(request, lambda response: response.json(), find_stored)

    def json_and_warnings(self, request: Request) -> tuple[Any, list[str]]:
        """Return the response's JSON, and the texts of its Warning headers."""
        found, headers = self._send_with_retries(request, lambda each: (each.json(), each.headers))
        # Each is a code, an agent and a quoted string, as in: 299 - "text"
        return found, [unquote(each.split(" ", 2)[-1]) for each in headers.getlist("Warning")]

    def body(self, request: Request) -> bytes:
        return self._send_with_retries(request, lambda response: response.data)

    def text(self, request: Request) -> str:
        return self.body(request).decode(errors="replace")

    def lines(self, request: Request, seconds: float) -> Iterator[bytes]:
        """Yield the whole lines of a streamed response, until it ends, breaks off or is silent for `seconds`."""
        response = self._send_with_retries(request, lambda response: response, stream_seconds=seconds)
        pending = b""
        try:
            while chunk := response.read1(65536):
                *complete, pending = (pending + chunk).split(b"\n")
                yield from complete
        except urllib3.exceptions.HTTPError:
            return
        finally:
            response.close()

    def _send_with_retries(
        self,
        request: Request,
        read: Callable[[BaseHTTPResponse], T],
        find_stored: Callable[[], T | None] | None = None,
        stream_seconds: float | None = None,
    ) -> T:
        began = time.monotonic()
        since, pause, may_be_stored, has_logged_in = None, FIRST_PAUSE, False, False
        while True:
            connection = self._connected()
            try:
                outcome = self._send_once(connection, request, read, stream_seconds)
            except ApiError:  # perhaps only because an earlier attempt has been stored after all
                if may_be_stored and find_stored and (result := find_stored()) is not None:
                    return result
                raise
            if not isinstance(outcome, _FailedAttempt):
                self._retry_policy.note_answer()
                return outcome
            since = time.monotonic() if since is None else since
            if outcome.reason is _Reason.LOGIN:
                outcome = replace(outcome, message=outcome.message + self._log_in(connection))
                if not has_logged_in:
                    has_logged_in = True
                    continue
            elif outcome.reason is not _Reason.STARTING:
                self._retry_policy.note_failure(began, is_down=outcome.reason is _Reason.DOWN)
            left = self._budget_left(outcome, time.monotonic() - since)
            time.sleep(min(left, max(pause, outcome.retry_after)))
            pause = min(2 * pause, MAX_PAUSE)
            may_be_stored |= outcome.may_be_stored
            if may_be_stored and find_stored and (result := find_stored()) is not None:
                return result

    def _budget_left(self, attempt: _FailedAttempt, waited: float) -> float:
        """Return the seconds left for retries, or raise UnreachableError if there are none."""
        is_login = attempt.reason is _Reason.LOGIN
        left = self._retry_policy.budget(brief=is_login and not self._retry_policy.was_just_down) - waited
        if left > 0 and not attempt.is_permanent:
            return left
        self._retry_policy.give_up()
        verb, tried = "log in to" if is_login else "reach", f" (tried for {waited:.0f} s)" * (waited >= 1)
        connection = self._connected()
        server = connection.server + (f" through the proxy {connection.proxy}" if connection.proxy else "")
        raise UnreachableError(f"cannot {verb} the API server at {scrub(server)}: {attempt.message}{tried}")

    def _send_once(
        self,
        connection: Connection,
        request: Request,
        read: Callable[[BaseHTTPResponse], T],
        stream_seconds: float | None,
    ) -> T | _FailedAttempt:
        try:
            response = connection.send(
                request.method,
                request.target,
                request.body,
                request.headers,
                stream_seconds,
                has_slow_headers=request.needs_kubelet,
            )
            if response.status < 300:
                try:
                    return read(response)
                except ValueError:
                    message = f"{request}: the answer is cut short, or is not JSON"
                    return _FailedAttempt(_Reason.DOWN, message, may_be_stored=True)
            api_error = failures.parse_api_error(str(request), response.status, response.data)
        except urllib3.exceptions.HTTPError as error:
            if (
                request.needs_kubelet
                and isinstance(error, urllib3.exceptions.ReadTimeoutError)
                and self._is_up()
            ):
                message = "the API server is up, but the kubelet of the pod's node did not answer it in time"
                raise ApiError(str(request), 504, message, is_status=False) from None
            return self._classify_network_error(error)
        if failures.needs_login(api_error):
            return _FailedAttempt(_Reason.LOGIN, str(api_error))
        if failures.is_transient(api_error, request.path) or self._is_from_gateway(api_error):
            retry_after, is_down = response.headers.get("Retry-After", ""), api_error.status != 429
            return _FailedAttempt(
                _Reason.DOWN if is_down else _Reason.BUSY,
                str(api_error),
                may_be_stored=is_down,
                retry_after=int(retry_after) if retry_after.isdecimal() else 0,
            )
        if self._is_from_starting_server(api_error):
            return _FailedAttempt(_Reason.STARTING, str(api_error))
        self._retry_policy.note_answer()
        raise api_error

    def _classify_network_error(self, error: urllib3.exceptions.HTTPError) -> _FailedAttempt:
        never_sent = isinstance(error, urllib3.exceptions.NewConnectionError)
        has_timed_out = isinstance(error, urllib3.exceptions.TimeoutError) and not never_sent
        is_unverified = any(isinstance(each, ssl.SSLCertVerificationError) for each in error.args)
        message = str(error.__cause__ or error)
        if isinstance(error, urllib3.exceptions.ProxyError) and " 407 " in f"{message} ":
            advice = "the proxy wants a login. Put a valid one in its URL, as http://USER:PASSWORD@HOST:PORT"
            return _FailedAttempt(_Reason.DOWN, advice, is_permanent=True)
        return _FailedAttempt(
            _Reason.DOWN,
            message,
            may_be_stored=not never_sent,
            is_permanent=is_unverified or (has_timed_out and not self._retry_policy.is_known_up),
        )

    def _is_up(self) -> bool:
        try:
            return self._connected().send("GET", "/version").status == 200
        except urllib3.exceptions.HTTPError:
            return False

    def _is_from_gateway(self, api_error: ApiError) -> bool:
        """Return whether a plain-text 404 is a gateway's. The API server sends those too, but not for `/version`."""
        if api_error.status != 404 or api_error.is_status:
            return False
        try:
            return self._connected().send("GET", "/version").status == 404
        except urllib3.exceptions.HTTPError:
            return True

    def _is_from_starting_server(self, api_error: ApiError) -> bool:
        """Return whether the error comes from a server that has not yet loaded its RBAC, CRDs or webhook routes."""
        if failures.is_backend_failure(api_error):
            return bool(self._retry_policy.recovery_left)
        if api_error.status not in (403, 404) or not self._retry_policy.was_just_down:
            return False
        try:
            readiness = self._connected().send("GET", "/readyz")
        except urllib3.exceptions.HTTPError:
            return True
        return readiness.status >= 500 or (
            readiness.status == api_error.status == 403 and bool(self._retry_policy.recovery_left)
        )

    def _log_in(self, refused: Connection) -> str:
        """Read the kubeconfig again, and return what to add to the error if the request still fails."""
        with self._login_lock:
            if self._connection is refused:
                try:
                    credentials = self._load()
                except AliquotError as error:
                    return f"; logging in again failed: {error}"
                if credentials.server != refused.server:  # nobody has confirmed which cluster that is
                    return f"; the kubeconfig has changed, and now leads to {scrub(credentials.server)}"
                # Behind a tunnel or a port-forward, two clusters have one address and differ only in their CA.
                if (
                    credentials.context
                    and refused.context
                    and credentials.context.cluster != refused.context.cluster
                ):
                    return "; the kubeconfig has changed, and may now lead to another cluster at that address"
                self._connection = Connection(credentials)
                refused.close()
        return "; the kubeconfig, or its exec plugin, gives no credentials that work"
