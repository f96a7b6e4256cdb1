"""The faults between a client and the API server. A fault's effect handles one request in the proxy."""

import json
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field

OURS, HELM = "aliquot", "Helm"
WRITE = r"^(POST|PUT|PATCH|DELETE) (?!.*(dryRun|accessreviews))"
WATCH, LOG_STREAM, NEXT_PAGE = "watch=true", r"/log\?.*follow=true", "continue="
RELEASE_RECORD = r"^PUT .*/secrets/sh\.helm\.release\.v1\."

_MESSAGES = {
    429: "Too many requests, please try again later.",
    500: "Internal error occurred: etcdserver: leader changed",
    503: "the server is currently unable to handle the request",
    504: "Timeout: request did not complete within the allotted timeout",
}
_EXPIRED = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "Expired", "code": 410}


@dataclass
class Fault:
    """Fires on requests whose "METHOD path?query" matches: after `skip`, on each `every`th, `times` in all."""

    effect: Callable
    pattern: str = ""
    agent: str = OURS
    times: float = 1
    every: int = 1
    skip: int = 0
    fired: list[str] = field(default_factory=list)
    _matches: int = 0

    def fires_on(self, line, agent):
        if not (agent.startswith(self.agent) and re.search(self.pattern, line)):
            return False
        self._matches += 1
        turn = self._matches - self.skip - 1
        if turn < 0 or turn % self.every or len(self.fired) >= self.times:
            return False
        self.fired.append(line)
        return True


def status(code, *, stored=False, retry_after=None, message=None):
    """Return an effect that answers with this status, and with `stored` passes the request on first."""

    def effect(exchange):
        if stored:
            exchange.forward().read()
        if code == 502:
            exchange.answer(code, b"<html>Bad Gateway</html>", {"Content-Type": "text/html"})
        else:
            exchange.refuse(
                code, message or _MESSAGES[code], {"Retry-After": retry_after} if retry_after else {}
            )

    return effect


def throttle(exchange):
    status(429, retry_after="1")(exchange)


def drop_before(exchange):
    exchange.hang_up()


def drop_after(exchange):
    exchange.forward().read()
    exchange.hang_up()


def drop_mid_body(exchange):
    """Drop the connection in the middle of the first chunk of a response, a watch or a log."""
    response = exchange.forward()
    exchange.begin(response)
    piece = response.read1()
    exchange.send_piece(piece[: len(piece) // 2])
    exchange.hang_up()


def shorten(exchange):
    """Send half of the body, framed as if that were all."""
    body = exchange.forward().read()
    exchange.answer(200, body[: len(body) // 2])


def expire_watch(exchange):
    event = {"type": "ERROR", "object": _EXPIRED | {"message": "too old resource version"}}
    exchange.answer(200, json.dumps(event).encode() + b"\n")


def expire_page(exchange):
    exchange.answer(
        410, json.dumps(_EXPIRED | {"message": "The provided continue parameter is too old"}).encode()
    )


def after(action):
    """Return an effect that calls `action` and then passes the request on."""

    def effect(exchange):
        action()
        exchange.relay()

    return effect


def at_final_record(effect):
    """Return an effect for Helm's last write of a revision's record, which alone says `deployed`."""

    def at_the_last(exchange):
        (effect if b"deployed" in exchange.body else type(exchange).relay)(exchange)

    return at_the_last


delay = after(lambda: time.sleep(0.2))
