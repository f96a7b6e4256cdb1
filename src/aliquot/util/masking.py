"""Masks secrets in Helm values and in other programs' output, before anything is printed or stored."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

MASK = "********"

_SENSITIVE_NAME = re.compile(
    r"pass(word|wd|phrase|$)|secret(?!s$|name$|ref$)|token|credential|authorization|^auth$|licen[sc]e_?key"
    r"|(api|access|private|tls|client)[-_.]?key|dockerconfig",
    re.IGNORECASE,
)
_HARMLESS_VARIABLE = re.compile(r"true|false|[0-9]{1,5}|/[\w./-]*|file|")
_URL_PASSWORD = re.compile(r"(?<=://)[^/\s@]+(?=@)")
_ASSIGNED_SECRET = re.compile(
    r"""((?:password|passwd|token|secret|api_?key)["']?\s*[=:]\s*["']?|bearer )[^\s"']+""", re.I
)
_SHORTEST_SECRET = 4


def masked(value: Any, path: Iterable[str] = ()) -> Any:
    """Return a copy of a value with its secrets masked. `path` holds the keys that lead to it in its tree."""
    keys = tuple(path)
    if isinstance(value, dict):
        hidden = _hidden_keys(value, keys)
        return {key: MASK if key in hidden else masked(item, (*keys, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [masked(item, keys) for item in value]
    if value in (None, "") or isinstance(value, bool):
        return value
    is_variable = keys[-3:-2] == ("env",) and keys[-1] == "value"  # one entry of a list, without its name
    if is_variable or any(_SENSITIVE_NAME.search(key) for key in keys):
        return MASK
    return scrub(value) if isinstance(value, str) else value


def _hidden_keys(mapping: dict[str, Any], path: tuple[str, ...]) -> tuple[str, ...]:
    if mapping.get("kind") == "Secret":
        return ("data", "stringData")
    if path[-1:] == ("env",) and "name" in mapping:  # any variable may carry a secret, whatever its name
        is_plain = _HARMLESS_VARIABLE.fullmatch(str(mapping.get("value", "")))
        return () if is_plain and not _SENSITIVE_NAME.search(str(mapping["name"])) else ("value",)
    return ()


def scrub(text: str, *trees: Any) -> str:
    """Return the text with the secrets of these trees masked, and anything shaped like a credential too."""
    secrets = {secret for tree in trees for secret in _hidden(tree, masked(tree))}
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, MASK).replace(json.dumps(secret)[1:-1], MASK)
    return _ASSIGNED_SECRET.sub(rf"\g<1>{MASK}", _URL_PASSWORD.sub(MASK, text))


def _hidden(original: Any, shown: Any) -> Iterator[str]:
    """Yield each value of `original` that is masked in `shown`."""
    if isinstance(original, dict):
        for key, item in original.items():
            yield from _hidden(item, shown[key] if isinstance(shown, dict) else MASK)
    elif isinstance(original, list):
        for index, item in enumerate(original):
            yield from _hidden(item, shown[index] if isinstance(shown, list) else MASK)
    elif original != shown:
        yield str(original)
