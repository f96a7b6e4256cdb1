"""Reads a list page by page, so that the server prepares each page while the one before is decoded."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import orjson

from aliquot.kube import background
from aliquot.kube.transport import Request, Transport
from aliquot.util.trees import Tree

_TOKEN = re.compile(rb'"continue":"([\w=-]+)"')
_HEAD_BYTES = 4096
"""How far to search for the continue token, which a built-in kind's list has first. Others are not prefetched."""


def pages(transport: Transport, first: Request) -> Iterator[Tree]:
    """Yield each page of a list, starting with the response to `first`."""

    def from_token(token: str) -> Request:
        return replace(first, query={**first.query, "continue": token})

    request, body = first, transport.body(first)
    while True:
        match = _TOKEN.search(body[:_HEAD_BYTES].partition(b'"items"')[0])
        early_token = match[1].decode() if match else None
        prefetched = (
            background.start(partial(transport.body, from_token(early_token))) if early_token else None
        )
        try:
            page: Tree = orjson.loads(body)  # twice as fast as json, and a pod list can be 100 MB
        except ValueError:  # it was cut short, or holds what only json reads
            page = transport.json(request)
        yield page
        if not (token := page["metadata"].get("continue")):
            return
        request = from_token(token)
        body = prefetched.result() if prefetched and token == early_token else transport.body(request)
