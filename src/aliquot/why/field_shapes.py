"""This module reads an object by its shape, which says which fields to keep and what type each must have.

A shape is a mapping of the keys to keep, a list of one shape, or a function that checks a value.
"""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from aliquot.util import quantity
from aliquot.util.masking import MASK, scrub_by_shape
from aliquot.util.trees import Tree

_URL_QUERY = re.compile(r"""(https?://[^\s"'?]{1,2000}\?)[^\s"']+""")


class ShapeError(ValueError):
    """A field that a diagnosis reads has the wrong type."""

    def __init__(self, expected: str) -> None:
        self.expected, self.path = expected, ""

    def __str__(self) -> str:
        return f"{self.path[1:]}: expected {self.expected}".removeprefix(": ")


def trim(value: Any, shape: Any) -> Any:
    """Return the parts of a value that the shape keeps, or raise ShapeError."""
    if callable(shape):
        return shape(value)
    if type(shape) is list:
        if not isinstance(value, list):
            raise ShapeError("a list")
        return [kept for each in value if (kept := trim(each, shape[0])) is not None]
    if not isinstance(value, dict):
        raise ShapeError("a mapping")
    tree = {}
    for key in shape:
        if key in value and (found := value[key]) is not None:
            # This runs for each field of 50,000 pods, so the usual cases are spared a call.
            if (inner := shape[key]) is text and type(found) is str:
                tree[key] = found
                continue
            try:
                tree[key] = inner(found) if callable(inner) else trim(found, inner)
            except ShapeError as error:
                error.path = f".{key}{error.path}"
                raise
    return tree


def parse_time(written: str) -> datetime:
    """Return the time that a timestamp gives, in UTC if it names no zone."""
    parsed = datetime.fromisoformat(written)
    return parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)


def text(value: Any) -> str:
    """Return a scalar as text. YAML that was edited by hand may have a number or a boolean in its place."""
    if type(value) is str:
        return value
    if value is None or isinstance(value, dict | list):
        raise ShapeError("text")
    return str(value).lower() if isinstance(value, bool) else str(value)


def message(value: Any) -> str:
    """Return a scalar as text, with any credentials masked, and the query of a URL, which may be a signature."""
    return _scrubbed(text(value))


@lru_cache(maxsize=4096)  # every node has the same few messages in its conditions
def _scrubbed(written: str) -> str:
    return scrub_by_shape(_URL_QUERY.sub(rf"\g<1>{MASK}", written))


def _checked(check: Callable[[str], object], expected: str) -> Callable[[Any], str]:
    def read(value: Any) -> str:
        try:
            check(written := value if type(value) is str else text(value))
        except ValueError:
            raise ShapeError(expected) from None
        return written

    return read


time = _checked(datetime.fromisoformat, "a time such as 2026-01-31T12:00:00Z")
amount = _checked(quantity.parse, "a quantity such as 2, 500m or 16Gi")
_whole_number = _checked(int, "a whole number")


def number(value: Any) -> int:
    return value if type(value) is int else int(_whole_number(value))


def flag(value: Any) -> bool:
    if type(value) is bool:
        return value
    if text(value).lower() not in ("true", "false"):
        raise ShapeError("true or false")
    return text(value).lower() == "true"


def condition_status(value: Any) -> str:
    """Return a condition's status, which YAML that was edited by hand may have as a boolean."""
    return text(value).capitalize()


def mapping(read: Callable[[Any], Any], keep: Callable[[str, Any], object] = lambda *_: True) -> Any:
    """Return the shape of a mapping with any keys. It keeps the entries that `keep` accepts."""

    def read_all(value: Any) -> Tree:
        if not isinstance(value, dict):
            raise ShapeError("a mapping")
        return {
            str(key): read("" if each is None else each)
            for key, each in value.items()
            if keep(str(key), each)
        }

    return read_all


def texts(value: Any) -> Tree:
    """Return a mapping of any keys to text. A node has a hundred labels, and from a cluster they are text already."""
    if isinstance(value, dict) and {*map(type, value), *map(type, value.values())} <= {str}:
        return dict(value)
    converted: Tree = mapping(text)(value)
    return converted


def filled(shape: Tree, **defaults: str) -> Callable[[Any], Tree]:
    """Return the shape of a mapping in which these keys have a value even if they were left out."""
    return lambda value: defaults | trim(value, shape)


def fields(names: str, shape: Any = text) -> Tree:
    """Return the shape of a mapping whose keys, given as words, all have one shape."""
    return dict.fromkeys(names.split(), shape)
