"""Remembers a function's results for JSON values. The pods of a large cluster are mostly copies of a few templates."""

from collections.abc import Callable
from typing import Any, TypeVar

import orjson

MOST_REMEMBERED = 4096

_T = TypeVar("_T")


def by_content(function: Callable[[Any], _T]) -> Callable[[Any], _T]:
    """Return a function that gives equal JSON values the very same result, which nobody may then change."""
    results: dict[bytes, _T] = {}

    def remembering(value: Any) -> _T:
        try:
            key = orjson.dumps(value)
        except TypeError:  # such as a number of more than 64 bits, or half of a surrogate pair
            return function(value)
        if key not in results:
            if len(results) >= MOST_REMEMBERED:
                results.clear()
            # orjson leaves spare room in the bytes that it returns.
            results[bytes(memoryview(key))] = function(value)
        return results[key]

    return remembering
