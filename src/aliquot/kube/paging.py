"""Reading a list page by page, so that the server prepares each page while the one before is decoded."""

import re
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import replace

import orjson

from aliquot.kube.transport import Request, Transport
from aliquot.util.trees import Tree

_TOKEN = re.compile(rb'"continue":"([\w=-]+)"')
_HEAD_BYTES = 4096
"""A built-in kind's list has its metadata first. Other lists are read without looking ahead."""


def pages(transport: Transport, first: Request) -> Iterator[Tree]:
    def from_token(token: str) -> Request:
        return replace(first, query={**first.query, "continue": token})

    request, body = first, transport.body(first)
    while True:
        glimpse = _TOKEN.search(body[:_HEAD_BYTES].partition(b'"items"')[0])
        guess = glimpse[1].decode() if glimpse else None
        ahead = _fetch(transport, from_token(guess)) if guess else None
        try:
            page: Tree = orjson.loads(body)  # twice as fast as json, and a pod list can be 100 MB
        except ValueError:  # it was cut short, or holds what only json reads
            page = transport.json(request)
        yield page
        if not (token := page["metadata"].get("continue")):
            return
        request = from_token(token)
        body = ahead.result() if ahead and token == guess else transport.body(request)


def _fetch(transport: Transport, request: Request) -> Future[bytes]:
    """In a thread that nothing waits for at exit, as an executor would."""
    answer: Future[bytes] = Future()

    def work() -> None:
        try:
            answer.set_result(transport.body(request))
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return answer
