"""What can go wrong between a client and the API server. An effect takes over one exchange of the proxy."""

import json
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field

OURS, HELM = "aliquot", "Helm"
WRITE = r"^(POST|PUT|PATCH|DELETE) (?!.*(dryRun|accessreviews))"
WATCH, LOG_STREAM, NEXT_PAGE = "watch=true", r"/log\?.*follow=true", "continue="

_WORDS = {
    429: "Too many requests, please try again later.",
    500: "Internal error occurred: etcdserver: leader changed",
    503: "the server is currently unable to handle the request",
    504: "Timeout: request did not complete within the allotted timeout",
}
_EXPIRED = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "Expired", "code": 410}


@dataclass
class Fault:
    """Strikes requests whose "METHOD path?query" matches: after the first `skip`, each `every`th, `times` in all."""

    effect: Callable
    pattern: str = ""
    agent: str = OURS
    times: float = 1
    every: int = 1
    skip: int = 0
    fired: list[str] = field(default_factory=list)
    _matches: int = 0

    def strikes(self, line, agent):
        if not (agent.startswith(self.agent) and re.search(self.pattern, line)):
            return False
        self._matches += 1
        turn = self._matches - self.skip - 1
        if turn < 0 or turn % self.every or len(self.fired) >= self.times:
            return False
        self.fired.append(line)
        return True


def status(code, *, stored=False, retry_after=None, message=None):
    """502 is a gateway's own page. With `stored`, the API server has carried the request out."""

    def effect(exchange):
        if stored:
            exchange.forward().read()
        if code == 502:
            exchange.answer(code, b"<html>Bad Gateway</html>", {"Content-Type": "text/html"})
        else:
            exchange.refuse(
                code, message or _WORDS[code], {"Retry-After": retry_after} if retry_after else {}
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
    """Also cuts a watch or a log, in the middle of its first piece."""
    response = exchange.forward()
    exchange.begin(response)
    piece = response.read1()
    exchange.send_piece(piece[: len(piece) // 2])
    exchange.hang_up()


def shorten(exchange):
    """Half of the body, framed as if that were all."""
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
    """The request goes through, once `action` has been done."""

    def effect(exchange):
        action()
        exchange.relay()

    return effect


delay = after(lambda: time.sleep(0.2))
