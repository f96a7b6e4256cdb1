"""Reads and writes YAML scalars as Helm and kubectl do. Their Go parser and Python's disagree on many."""

import json
import math
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import yaml

PLAIN_TAG = "tag:aliquot.dev,2026:plain"
"""Marks a scalar that has neither quotes nor a tag, so that its spelling decides its type."""

# The rules are those of resolve.go in go-yaml v2. tests/helm/test_values_as_helm.py holds them to the real Helm.
_WORDS: dict[str, object] = {
    spelling: meaning
    for meaning, words in (
        (True, ("y", "yes", "true", "on")),
        (False, ("n", "no", "false", "off")),
        (None, ("", "~", "null")),
    )
    for word in words
    for spelling in (word, word.capitalize(), word.upper())
}
_WORDS |= {sign + word: float(f"{sign}inf") for sign in ("", "+", "-") for word in (".inf", ".Inf", ".INF")}
_WORDS |= dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan)
_INTEGER = re.compile(r"([-+]?)(0[xX][0-9a-fA-F]+|0[bB][01]+|0[oO]?[0-7]+|0|[1-9][0-9]{0,19})")
_SIGNED_BINARY = re.compile(r"0b([-+])(?=[01]+$)")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_UNREADABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
"""JSON leaves these as they are, while YAML folds them as line breaks or refuses them."""

_NAMING_KEY = re.compile(r"version$|tag$|^(driver|name|displayName|parentQueue)$", re.IGNORECASE)
_MAP_OF_TEXT = re.compile(r"(labels|annotations|nodeSelector)$", re.IGNORECASE)
_LIST_OF_TEXT = re.compile(r"(env|tolerations|matchExpressions)$", re.IGNORECASE)


class PlainScalar(str):
    """A scalar as it was written without quotes, before `typed` has decided what it is."""


def resolve_plain(loader: Any, kind: type[yaml.Node], value: str, implicit: Any) -> Any:
    """Return a node's tag, which is PLAIN_TAG for a scalar without quotes. It replaces a loader's `resolve`."""
    if kind is yaml.ScalarNode and implicit[0] and value != "<<":
        return PLAIN_TAG
    return yaml.resolver.Resolver.resolve(loader, kind, value, implicit)  # type: ignore[no-untyped-call]


def read_scalar(text: str) -> object:
    """Return what Helm makes of a scalar without quotes: null, a boolean, a number, or else the text itself."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    digits = text.replace("_", "")
    if integer := _INTEGER.fullmatch(_SIGNED_BINARY.sub(r"\g<1>0b", digits)):
        number = int(integer[1] + re.sub("^0(?=[0-7])", "0o", integer[2]), 0)
        if -(2**63) <= number < 2 ** (63 if integer[1] else 64):
            return number
    if _FLOAT.fullmatch(digits):
        with suppress(ValueError):  # after a leading point, an underscore may only stand between digits
            if math.isfinite(real := float(text if text[0] == "." else digits)):
                return real
    return text


def is_meant_as_text(path: Sequence[str]) -> bool:
    """Return whether the keys lead to a version, a name or a field in which Kubernetes takes only text."""
    parent, key = ("", "", *path)[-2:]
    is_listed = key in ("key", "value", "values") and _LIST_OF_TEXT.search(parent)
    return bool(is_listed or _NAMING_KEY.search(key) or _MAP_OF_TEXT.search(parent))


def typed(value: Any, path: tuple[str, ...] = (), is_lenient: bool = True) -> Any:
    """Return the tree with each PlainScalar read as Helm reads it, and every key as text.

    If it is lenient, a number or a lone y or n keeps its spelling where text is meant, since 550.120 is not 550.12.
    """
    if isinstance(value, dict):
        keeps_keys = bool(path and _MAP_OF_TEXT.search(path[-1]))
        names = [str(key) if keeps_keys else key_text(key) for key in value]
        return {
            name: typed(item, (*path, name), is_lenient)
            for name, item in zip(names, value.values(), strict=True)
        }
    if isinstance(value, list):
        return [typed(item, path, is_lenient) for item in value]
    if not isinstance(value, PlainScalar):
        return value
    meaning = read_scalar(text := "".join(value))
    is_respelt = type(meaning) is float or (type(meaning) is int and str(meaning) != text)
    if is_lenient and (is_respelt or text.lower() in ("y", "n")) and is_meant_as_text(path):
        return text
    return meaning


def retyped(plain: Any, as_helm: Any, path: tuple[str, ...] = ()) -> Iterator[str]:
    """Yield the key paths at which a tree, as Python's YAML read it, has text that Helm's reading of it lacks."""
    if isinstance(plain, dict) and isinstance(as_helm, dict):
        for key, item in plain.items():
            if (name := key_text(key)) in as_helm:
                yield from retyped(item, as_helm[name], (*path, name))
            elif isinstance(key, str):
                yield ".".join((*path, name))
    elif isinstance(plain, list) and isinstance(as_helm, list):
        for item, other in zip(plain, as_helm, strict=False):
            yield from retyped(item, other, path)
    elif isinstance(plain, str) and not isinstance(as_helm, str):
        yield ".".join(path)


def as_json(values: Any) -> Any:
    """Return a copy of the values in JSON's types, as Helm stores them, or raise ValueError."""
    try:
        copied = json.loads(json.dumps(values, allow_nan=False))
    except TypeError as error:
        raise ValueError(error) from None
    as_input(copied).encode()  # which refuses an escape for half a character
    return copied


def rounded(value: Any) -> Any:
    """Return the values with each number as a release records it, in 64 bits. Only then do the two compare equal."""
    if isinstance(value, dict):
        return {key: rounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(rounded, value))
    if not isinstance(value, int | float) or not 2**53 <= abs(value) <= sys.float_info.max:
        return value
    # Below 1e21, Go writes a whole number, with zeros for the digits that are lost.
    return int(Decimal(repr(float(value)))) if float(abs(value)) < 1e21 else float(value)


def as_input(values: Any) -> str:
    """Return the values as JSON that Helm, which parses it as YAML, reads back the same."""
    # `ensure_ascii` would write an emoji as a pair of escapes, which YAML refuses.
    text = _UNREADABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(values, ensure_ascii=False))
    return (
        f"{text}\n"  # Helm 4 silently drops a last line that has no end and fills its buffer of 4,096 bytes
    )


def dump(values: Any) -> str:
    """Return the values as YAML that Helm and Python both read back the same, with no anchors."""
    return yaml.dump(values, Dumper=_Dumper, allow_unicode=True, width=sys.maxsize)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        could_be_misread = (
            read_scalar(text) != text or text[:1].isdigit() or not text.replace("\n", "").isprintable()
        )
        style = '"' if could_be_misread else "|" if "\n" in text else None
        return self.represent_scalar("tag:yaml.org,2002:str", str(text), style=style)


_Dumper.add_multi_representer(str, _Dumper.represent_text)
_Dumper.add_representer(str, _Dumper.represent_text)


def key_text(key: object) -> str:
    """Return a key as it reads once Helm has made JSON of it. A fraction keeps at least six digits."""
    meaning = read_scalar("".join(key)) if isinstance(key, PlainScalar) else key
    if not isinstance(meaning, float):
        return json.dumps(meaning) if meaning is None or isinstance(meaning, int) else str(meaning)
    return f"{meaning:g}"
