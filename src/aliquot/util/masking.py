"""Masks secrets in Helm values and in other programs' output, before anything is printed or stored.

A secret is known by its shape, such as a password in a URL, or because this process was told of it with `remember`,
as it is of every value from Ansible Vault.
"""

import base64
import json
import re
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import quote

MASK = "********"

KeyPath = tuple[str, ...]
"""The keys that lead to a value in a chart's values. Positions in lists are left out, since lists are merged."""

_SENSITIVE_NAME = re.compile(
    r"pass(word|wd|phrase|$)|secret(?!s$|[-_]?name$|[-_]?ref$)|token|credential|authorization|^auth$"
    r"|licen[sc]e[-_]?key|(api|access|private|tls|client)[-_.]?key|dockerconfig",
    re.IGNORECASE,
)
_HARMLESS_VARIABLE = re.compile(r"true|false|[0-9]{1,5}|/[\w./-]*|file|")
# People paste passwords with a bare @ or / into URLs. A port and a path, as before an image's digest, are no login.
_URL_LOGIN = re.compile(r"(?<=://)(?:[^/\s]+|[^/\s:@]*:(?![0-9]+/)[^\s\"']+)(?=@)")
_BARE_LOGIN = re.compile(r"(?<![^\s=\"'])([\w.%-]+:)[^/\s\"']+(?=@(?!sha\d)[\w.-]+:[0-9])")
_SECRET_WORD = (
    r"(?:pass(?:word|wd|phrase)|token|secret|credentials?|(?:api|access|secret|licen[sc]e)[-_]?key)"
)
_VALUE = r"""(?:\\?"[^"\n]*"|'[^'\n]*'|["']?[^\s"']+)"""
_ASSIGNED_SECRET = re.compile(
    rf"""((?:pass(?:word|wd|phrase)|token|secret|(?:api|access|secret|licen[sc]e)[-_]?key)["']?\s*[=:]\s*|bearer """
    rf"""|authorization["']?[=:]\s*["']?basic |(?<![\w-])--?(?:[\w.-]{{0,40}}[-_.])?{_SECRET_WORD}(?:=|\s+(?!-)))"""
    rf"({_VALUE})",
    re.IGNORECASE,
)
_JWT = re.compile(r"(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*")
_OPTION = re.compile(r"(--?([\w.-]+))(?:=(.*))?", re.DOTALL)
_NAMES_A_PLACE = re.compile(r"[-_.](file|path|dir|name|stdin|ttl|url)$", re.IGNORECASE)
_SHORTEST_SECRET = 4
_SHORTEST_PART = 8
"""A shorter secret is masked only as a whole word. No shorter line of a secret is searched for by itself."""
_OUTSIDE_A_NAME = re.compile(r"[^\w.-]")
_LONGEST_NAME = 253
_STAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d|v?\d+\.\d+\.\d+|[0-9a-f]{8}(-[0-9a-f]{4}){4}[0-9a-f]{8}")
"""The start of a time, a version or a UID, of which a short secret can be a part by chance."""
_CHOICE_FIELDS = {
    *("id", "rule", "outcome", "verdict", "severity", "level", "hardware"),
    *("profile", "action", "state", "status", "phase", "kind", "type"),
}
"""The fields of JSON documents that hold one of a few fixed words, on which programs decide."""


@dataclass(frozen=True)
class KnownSecrets:
    """Texts to mask wherever they appear, and places in Helm values to mask whatever they hold."""

    texts: frozenset[str] = frozenset()
    paths: frozenset[KeyPath] = frozenset()
    public: frozenset[str] = frozenset()
    """Names that stay whole in text, even if a secret is the same word or a part of one."""

    @cached_property
    def pattern(self) -> re.Pattern[str] | None:
        spellings = {
            each for text in self.texts for each in _spellings(text) if len(each) >= _SHORTEST_SECRET
        }
        parts = (
            re.escape(each) if len(each) >= _SHORTEST_PART else rf"(?<![^\W_]){re.escape(each)}(?![^\W_])"
            for each in sorted(spellings, key=len, reverse=True)
        )
        return re.compile("|".join(parts)) if spellings else None


_known = KnownSecrets()
_known_lock = threading.Lock()


def remember(
    texts: Iterable[str] = (), paths: Iterable[Iterable[str]] = (), public: Iterable[str] = ()
) -> None:
    """Have this process mask these texts and the values at these key paths from now on, but not the public names."""
    global _known
    with _known_lock:
        wider = KnownSecrets(
            _known.texts | set(texts), _known.paths | set(map(tuple, paths)), _known.public | set(public)
        )
        _known = _known if wider == _known else wider


def remember_in(values: dict[str, Any]) -> None:
    """Have this process mask, in any text, what these Helm values hold at the remembered key paths."""
    if paths := _known.paths:
        remember([str(each) for path, each in scalars(values) if path in paths and is_telling(each, path)])


def known_secrets() -> KnownSecrets:
    """Return all that this process has remembered, to pass on to a child."""
    return _known


def forget_secrets() -> None:
    global _known
    _known = KnownSecrets()


def masked(value: Any, path: Iterable[str] = ()) -> Any:
    """Return a copy of a value with its secrets masked. `path` holds the keys that lead to it in its tree."""
    keys = tuple(path)
    if isinstance(value, dict):
        hidden = _hidden_keys(value, keys)
        return {
            _conceal(key): MASK if key in hidden else masked(item, (*keys, key))
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [
            MASK if _is_secret_option(before) and not _is_option(item) else masked(item, keys)
            for before, item in zip([None, *value], value, strict=False)
        ]
    if value in (None, "") or isinstance(value, bool):
        return value
    is_variable = keys[-3:-2] == ("env",) and keys[-1] == "value"  # one entry of a list, without its name
    if is_variable or _is_remembered(keys) or any(_SENSITIVE_NAME.search(key) for key in keys):
        return MASK
    if not isinstance(value, str):
        return value if _conceal(str(value)) == str(value) else MASK
    if (option := _OPTION.fullmatch(value)) and option[3] and _is_secret_option(option[1]):
        return f"{option[1]}={MASK}"
    return scrub(value)


def scrub(text: str, *trees: Any) -> str:
    """Return the text with every known secret masked, those of these trees, and anything shaped like a credential."""
    if own := frozenset(secret for tree in trees for secret in _hidden(tree, masked(tree))):
        pattern = KnownSecrets(own | _known.texts).pattern
        return scrub_by_shape(pattern.sub(MASK, text) if pattern else text)
    return scrub_by_shape(_conceal(text))


def scrub_by_shape(text: str) -> str:
    """Return the text with anything shaped like a credential masked."""
    text = _JWT.sub(MASK, text)
    if "@" in text:
        text = _BARE_LOGIN.sub(rf"\g<1>{MASK}", _URL_LOGIN.sub(MASK, text))
    return _ASSIGNED_SECRET.sub(lambda found: found[1] + _masked_in_quotes(found[2]), text)


def concealed(tree: Any, field: object = None) -> Any:
    """Return text or a JSON document with the remembered secrets masked, and all else as it was.

    This is for finished output. Unlike `scrub` it guesses nothing, so it leaves aliquot's own wording alone.
    `field` is the key under which the document has this part.
    """
    if not _known.texts:
        return tree
    if isinstance(tree, dict):
        return {key: concealed(item, key) for key, item in tree.items()}
    if isinstance(tree, list | tuple):
        return list(map(concealed, tree))
    return _conceal(tree, is_choice=field in _CHOICE_FIELDS)


def scalars(value: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Yield each value in a tree that is neither a mapping nor a list, with its key path."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from scalars(item, (*path, str(key)))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from scalars(item, path)
    else:
        yield path, value


def is_telling(value: object, path: KeyPath = ()) -> bool:
    """Return whether a value from among secrets is worth searching text for.

    An encrypted file also holds settings such as `NoSchedule`, `512Mi` and `nvidia.com/gpu`, which messages need.
    """
    ordinary = (
        r"[A-Za-z]{0,12}|v?[0-9.]{1,5}[A-Za-z]{0,2}|v?[0-9]+\.[0-9]+\.[0-9]+|[a-z.-]+\.(com|io|sh)/[\w.-]+"
    )
    if value is None or isinstance(value, bool):
        return False
    return any(map(_SENSITIVE_NAME.search, path)) or not re.fullmatch(ordinary, str(value))


def _conceal(text: Any, *, is_choice: bool = False) -> Any:
    def shown(found: re.Match[str]) -> str:
        name = _name_around(found)
        is_by_chance = (
            name in _known.public
            or (name != found[0] and _STAMP.fullmatch(name))
            or (is_choice and not is_telling(found[0]))
        )
        return found[0] if is_by_chance else MASK

    pattern = _known.pattern
    return pattern.sub(shown, text) if pattern and isinstance(text, str) else text


def _name_around(found: re.Match[str]) -> str:
    """Return the whole name of which a match is a part, such as `vision-prod` for `vision`."""
    text, (start, end) = found.string, found.span()
    before = _OUTSIDE_A_NAME.split(text[max(start - _LONGEST_NAME, 0) : start])[-1]
    after = _OUTSIDE_A_NAME.split(text[end : end + _LONGEST_NAME], maxsplit=1)[0]
    return f"{before}{found[0]}{after.rstrip('.')}"


def _spellings(secret: str) -> Iterator[str]:
    """Yield the forms in which JSON, a URL, a Secret or a message of several lines would show a secret."""
    for text in {secret, secret.strip(), " ".join(secret.split())}:
        yield from (
            text,
            json.dumps(text)[1:-1],
            json.dumps(text, ensure_ascii=False)[1:-1],
            repr(text)[1:-1],
        )
        if len(text) >= _SHORTEST_SECRET:
            raw = text.encode(errors="replace")
            yield from (quote(raw, safe=""), base64.b64encode(raw).decode())
    yield from (line.strip() for line in secret.splitlines() if len(line.strip()) >= _SHORTEST_PART)


def _is_remembered(keys: KeyPath) -> bool:
    """Return whether a path is a remembered one. It may start with the name of the variable that holds the values."""
    return keys in _known.paths or (
        len(keys) > 1 and keys[0].endswith("_values") and keys[1:] in _known.paths
    )


def _is_option(argument: object) -> bool:
    return isinstance(argument, str) and argument.startswith("--")


def _is_secret_option(argument: object) -> bool:
    """Return whether an argument is an option whose value is a secret, such as `--password` and not `--token-file`."""
    option = _OPTION.fullmatch(argument) if isinstance(argument, str) else None
    if option is None or option[3] is not None:
        return False
    return bool(
        _SENSITIVE_NAME.search(option[2]) or option[2] in ("key", "pwd")
    ) and not _NAMES_A_PLACE.search(option[2])


def _masked_in_quotes(value: str) -> str:
    opening = value[: len(value) - len(value.lstrip("\\\"'"))]
    return f"{opening}{MASK}{opening if opening and value.endswith(opening[-1]) else ''}"


def _hidden_keys(mapping: dict[str, Any], path: KeyPath) -> tuple[str, ...]:
    if mapping.get("kind") == "Secret":
        return ("data", "stringData")
    if "name" in mapping and "value" in mapping and _SENSITIVE_NAME.search(str(mapping["name"])):
        return ("value",)
    if path[-1:] == ("env",) and "name" in mapping:  # any variable may carry a secret, whatever its name
        return () if _HARMLESS_VARIABLE.fullmatch(str(mapping.get("value", ""))) else ("value",)
    return ()


def _hidden(original: Any, shown: Any) -> Iterator[str]:
    """Yield each value of `original` that is masked in `shown`."""
    if isinstance(original, dict):
        for key, item in original.items():
            yield from _hidden(item, shown.get(key, MASK) if isinstance(shown, dict) else MASK)
    elif isinstance(original, list):
        for index, item in enumerate(original):
            yield from _hidden(item, shown[index] if isinstance(shown, list) else MASK)
    elif original != shown:
        yield str(original)
        if (option := _OPTION.fullmatch(str(original))) and option[3]:
            yield option[3]
