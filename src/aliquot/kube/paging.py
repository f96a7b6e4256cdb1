"""Reads a list page by page, so that the server prepares each page while the one before is decoded."""

import gc
import re
from collections.abc import Generator, Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import orjson

from aliquot.kube import background
from aliquot.kube.transport import Request, Transport
from aliquot.util.trees import Tree

_TOKEN = re.compile(rb'"continue":"([\w=-]+)"')
_HEAD_BYTES = 4096
"""How far to search for the continue token, which a built-in kind's list has first. Others are not prefetched."""
_SEND_SECONDS = 0.003
"""How long the next request gets to go out. Decoding holds the interpreter's lock, and would keep the server idle."""
_MANAGED_FIELDS = re.compile(rb',"managedFields":\[[^\]]*\](?=\},"spec":\{)')
"""Matches the field where it ends an object's metadata. No string can hold either end, as its quotes are escaped."""


def pages(
    transport: Transport, first: Request, *, skips_managed_fields: bool = False
) -> Generator[Tree, None, None]:
    """Yield each page of a list, starting with the response to `first`. Close the generator if you leave it early.

    With `skips_managed_fields`, objects may lack `metadata.managedFields`, which take as long to decode as the rest.
    """

    def from_token(token: str) -> Request:
        return replace(first, query={**first.query, "continue": token})

    request, body = first, transport.body(first)
    while True:
        match = _TOKEN.search(body[:_HEAD_BYTES].partition(b'"items"')[0])
        early_token = match[1].decode() if match else None
        prefetched = (
            background.start(partial(transport.body, from_token(early_token))) if early_token else None
        )
        if prefetched:
            wait([prefetched], _SEND_SECONDS)
        if skips_managed_fields:
            body = _MANAGED_FIELDS.sub(b"", body)
        with _collector_paused():
            try:
                page: Tree = orjson.loads(body)  # twice as fast as json, and a pod list can be 500 MB
            except ValueError:  # it was cut short, or holds what only json reads
                page = transport.json(request)
            yield page
        if not (token := page["metadata"].get("continue")):
            return
        request = from_token(token)
        body = prefetched.result() if prefetched and token == early_token else transport.body(request)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Keep the garbage collector from searching a page, which has no cycles, and of which most is freed at once."""
    # A thread that finds it off must leave it alone: the one that turned it off may have turned it on again by now.
    if was_enabled := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
