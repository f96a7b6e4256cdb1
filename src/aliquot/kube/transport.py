"""Getting one request answered: retrying, logging in again, and finding out what became of a write."""

import ssl
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, TypeVar
from urllib.parse import urlencode

import urllib3
from urllib3 import BaseHTTPResponse

from aliquot.errors import AliquotError
from aliquot.kube import failures
from aliquot.kube.connection import Connection, Credentials
from aliquot.kube.failures import ApiError, UnreachableError
from aliquot.kube.retry import RetryPolicy

FIRST_PAUSE = 0.1
LONGEST_PAUSE = 2.0

T = TypeVar("T")


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: Mapping[str, object] = field(default_factory=dict)
    body: object = None
    headers: Mapping[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.method} {self.path}"

    @property
    def target(self) -> str:
        parameters = urlencode({key: value for key, value in self.query.items() if value is not None})
        return f"{self.path}?{parameters}" if parameters else self.path


class _Sort(Enum):
    DOWN = auto()
    BUSY = auto()
    STARTING = auto()
    LOGIN = auto()


@dataclass(frozen=True)
class _Setback:
    """A try that got no decision."""

    sort: _Sort
    cause: str
    may_be_stored: bool = False
    retry_after: int = 0
    is_hopeless: bool = False


class Transport:
    def __init__(self, load: Callable[[], Credentials], patience: RetryPolicy) -> None:
        self._load, self._patience = load, patience
        self._connection: Connection | None = None
        self._logging_in = threading.Lock()

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def _connected(self) -> Connection:
        """Made for the first request: most tasks have none, and an exec plugin can take a second."""
        with self._logging_in:
            self._connection = self._connection or Connection(self._load())
            return self._connection

    def json(self, request: Request, recall: Callable[[], Any] | None = None) -> Any:
        """A write that must not happen twice brings `recall`, which gives its result if it did happen, else None."""
        return self._answer(request, lambda response: response.json(), recall)

    def body(self, request: Request) -> bytes:
        return self._answer(request, lambda response: response.data)

    def text(self, request: Request) -> str:
        return self.body(request).decode(errors="replace")

    def lines(self, request: Request, seconds: float) -> Iterator[bytes]:
        """The whole lines of a streamed answer, until it ends, breaks off or is silent for `seconds`."""
        response = self._answer(request, lambda response: response, stream_seconds=seconds)
        pending = b""
        try:
            while chunk := response.read1(65536):
                *complete, pending = (pending + chunk).split(b"\n")
                yield from complete
        except urllib3.exceptions.HTTPError:
            return
        finally:
            response.close()

    def _answer(
        self,
        request: Request,
        read: Callable[[BaseHTTPResponse], T],
        recall: Callable[[], T | None] | None = None,
        stream_seconds: float | None = None,
    ) -> T:
        began = time.monotonic()
        since, pause, is_in_doubt, has_logged_in = None, FIRST_PAUSE, False, False
        while True:
            connection = self._connected()
            try:
                outcome = self._try(connection, request, read, stream_seconds)
            except ApiError:  # perhaps only because an earlier try has been stored after all
                if is_in_doubt and recall and (result := recall()) is not None:
                    return result
                raise
            if not isinstance(outcome, _Setback):
                self._patience.note_answer()
                return outcome
            since = time.monotonic() if since is None else since
            if outcome.sort is _Sort.LOGIN:
                outcome = replace(outcome, cause=outcome.cause + self._log_in(connection))
                if not has_logged_in:
                    has_logged_in = True
                    continue
            elif outcome.sort is not _Sort.STARTING:
                self._patience.note_failure(began, is_down=outcome.sort is _Sort.DOWN)
            left = self._budget_left(outcome, time.monotonic() - since)
            time.sleep(min(left, max(pause, outcome.retry_after)))
            pause = min(2 * pause, LONGEST_PAUSE)
            is_in_doubt |= outcome.may_be_stored
            if is_in_doubt and recall and (result := recall()) is not None:
                return result

    def _budget_left(self, setback: _Setback, waited: float) -> float:
        is_login = setback.sort is _Sort.LOGIN
        left = self._patience.budget(brief=is_login and not self._patience.was_just_down) - waited
        if left > 0 and not setback.is_hopeless:
            return left
        self._patience.give_up()
        verb, tried = "log in to" if is_login else "reach", f" (tried for {waited:.0f} s)" * (waited >= 1)
        raise UnreachableError(
            f"cannot {verb} the API server at {self._connected().server}: {setback.cause}{tried}"
        )

    def _try(
        self,
        connection: Connection,
        request: Request,
        read: Callable[[BaseHTTPResponse], T],
        stream_seconds: float | None,
    ) -> T | _Setback:
        try:
            response = connection.send(
                request.method, request.target, request.body, request.headers, stream_seconds
            )
            if response.status < 300:
                try:
                    return read(response)
                except ValueError:
                    return _Setback(
                        _Sort.DOWN, f"{request}: the answer is cut short, or is not JSON", may_be_stored=True
                    )
            refusal = failures.read_refusal(str(request), response.status, response.data)
        except urllib3.exceptions.HTTPError as error:
            return self._unanswered(error)
        if failures.needs_login(refusal):
            return _Setback(_Sort.LOGIN, str(refusal))
        if failures.is_trouble(refusal, request.path) or self._is_gateways(refusal):
            asked, is_down = response.headers.get("Retry-After", ""), refusal.status != 429
            return _Setback(
                _Sort.DOWN if is_down else _Sort.BUSY,
                str(refusal),
                may_be_stored=is_down,
                retry_after=int(asked) if asked.isdecimal() else 0,
            )
        if self._is_premature(refusal):
            return _Setback(_Sort.STARTING, str(refusal))
        self._patience.note_answer()
        raise refusal

    def _unanswered(self, error: urllib3.exceptions.HTTPError) -> _Setback:
        never_sent = isinstance(error, urllib3.exceptions.NewConnectionError)
        is_silent = isinstance(error, urllib3.exceptions.TimeoutError) and not never_sent
        is_distrusted = any(isinstance(each, ssl.SSLCertVerificationError) for each in error.args)
        return _Setback(
            _Sort.DOWN,
            str(error.__cause__ or error),
            may_be_stored=not never_sent,
            is_hopeless=is_distrusted or (is_silent and not self._patience.is_known_up),
        )

    def _is_gateways(self, refusal: ApiError) -> bool:
        """For a group that it does not serve, the server's 404 is plain text too. But it always has a version."""
        if refusal.status != 404 or refusal.is_status:
            return False
        try:
            return self._connected().send("GET", "/version").status == 404
        except urllib3.exceptions.HTTPError:
            return True

    def _is_premature(self, refusal: ApiError) -> bool:
        """A server that has just started answers before it knows its RBAC and CRDs, or the way to its webhooks."""
        if failures.is_onward(refusal):
            return bool(self._patience.recovery_left)
        if refusal.status not in (403, 404) or not self._patience.was_just_down:
            return False
        try:
            readiness = self._connected().send("GET", "/readyz")
        except urllib3.exceptions.HTTPError:
            return True
        return readiness.status >= 500 or (
            readiness.status == refusal.status == 403 and bool(self._patience.recovery_left)
        )

    def _log_in(self, refused: Connection) -> str:
        """Read the kubeconfig again, which runs its exec plugin. Returns what to add to the refusal."""
        with self._logging_in:
            if self._connection is refused:
                try:
                    credentials = self._load()
                except AliquotError as error:
                    return f"; logging in again failed: {error}"
                if credentials.server != refused.server:  # nobody has confirmed which cluster that is
                    return f"; the kubeconfig has changed, and now leads to {credentials.server}"
                self._connection = Connection(credentials)
                refused.close()
        return "; the kubeconfig, or its exec plugin, gives no credentials that work"
