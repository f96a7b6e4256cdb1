"""Reads the YAML files that users write, within limits of size and depth."""

import codecs
import copy
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml

from aliquot.errors import InputError

MAX_BYTES = 2**20
"""The largest file, which is as much as a Helm release can store."""
MAX_DEPTH = 50
MAX_NODES = 200_000
"""The most keys and values in a file, with every alias expanded."""

_VERSION_KEYS = ("version", "tag", "driver")
_NO_BREAK_SPACE = re.compile(r"^[ -]*(?:[\w./-]+:)?\xa0", re.MULTILINE)
"""Matches one in an indent or after a key, as pasted web pages have. YAML would read it as part of a word."""


class _UserFileLoader(yaml.SafeLoader):
    """Reads YAML as Helm and kubectl do, except that a repeated key is an error and not a silent loss."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, value in node.value:
            if key.value in _VERSION_KEYS and value.tag.endswith(":float"):
                value.tag = "tag:yaml.org,2002:str"  # 550.120 is not 550.12
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"the key {key.value} appears twice. Keep one", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def construct_text(self, node: yaml.ScalarNode) -> str:
        return str(node.value)

    def construct_number(self, node: yaml.ScalarNode) -> object:
        if ":" in node.value:  # 12:30 is text to Go's parser, and a base-60 number to Python's
            return node.value
        return self.construct_yaml_int(node) if node.tag.endswith("int") else self.construct_yaml_float(node)


_UserFileLoader.add_constructor("tag:yaml.org,2002:timestamp", _UserFileLoader.construct_text)
_UserFileLoader.add_constructor("tag:yaml.org,2002:value", _UserFileLoader.construct_text)
_UserFileLoader.add_constructor("tag:yaml.org,2002:int", _UserFileLoader.construct_number)
_UserFileLoader.add_constructor("tag:yaml.org,2002:float", _UserFileLoader.construct_number)


_FastLoader: Any = _UserFileLoader
"""The same loader on libyaml, where PyYAML has it. It is several times as fast, with poorer messages."""
if yaml.__with_libyaml__:
    _FastLoader = type("_FastLoader", (yaml.CSafeLoader, _UserFileLoader), {})


def read_text(path: Path, max_bytes: int = MAX_BYTES) -> str:
    """Return the text of a file in UTF-8 or UTF-16, with or without a byte order mark."""
    try:
        with path.open("rb") as file:
            raw = file.read(max_bytes + 1)
        if len(raw) > max_bytes:
            raise InputError(f"{path} is larger than the limit of {max_bytes // 2**20} MiB")
        is_utf16 = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return raw.decode("utf-16" if is_utf16 else "utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from None


def parse_documents(text: str, path: Path) -> list[Any]:
    """Return a text's non-empty documents. An error gives the line's number but not its text, which may be secret."""
    if pasted := _NO_BREAK_SPACE.search(text):
        line = text.count("\n", 0, pasted.start()) + 1
        raise InputError(f"{path}, line {line}: a no-break space where YAML needs a plain one. Retype it.")
    is_large = len(text) > MAX_BYTES

    def parse(loader: Any) -> list[Any]:
        _check_limits(text, path, loader, len(text) if is_large else MAX_NODES)
        return [document for document in yaml.load_all(text, loader) if document is not None]

    try:
        if not is_large:
            with suppress(yaml.YAMLError):  # the slow parser then decides, with a better message
                return parse(_FastLoader)
        return parse(_FastLoader if is_large else _UserFileLoader)
    except yaml.MarkedYAMLError as error:
        place = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{place}: not valid YAML: {error.problem}") from None
    except yaml.YAMLError:
        raise InputError(f"{path}: not valid YAML: it holds control characters") from None


def read_documents(path: Path) -> list[Any]:
    """Return a file's non-empty documents, which the caller may change."""
    return copy.deepcopy(_parse_once(read_text(path), path))


_parse_once = lru_cache(maxsize=32)(parse_documents)
"""Parsing is cached, since the clusters of a fleet share most of their files."""


def read_mappings(path: Path) -> list[dict[str, Any]]:
    """Return a file's documents, or raise InputError unless all are mappings."""
    documents = read_documents(path)
    if not all(isinstance(document, dict) for document in documents):
        raise InputError(f"{path}: expected a mapping of keys to values")
    return documents


def check_shape(text: str, path: Path) -> None:
    """Refuse YAML past the limits, before anything is built from it. Bad syntax is left to whoever reads it."""
    with suppress(yaml.YAMLError):
        _check_limits(text, path, _FastLoader)


def check_syntax(text: str, path: Path) -> None:
    """Refuse bad syntax in a file that another program will read, and whose tags we may not know."""
    try:
        _check_limits(text, path, _FastLoader)
    except yaml.MarkedYAMLError:
        parse_documents(text, path)
    except yaml.YAMLError:
        pass  # the other program may know its encoding


def _check_limits(text: str, path: Path, parser: Any, max_nodes: int = MAX_NODES) -> None:
    """Raise InputError if the YAML is too deep, or has too many nodes with its aliases expanded."""
    nodes = 0
    anchored: dict[str, tuple[int, int]] = {}  # each anchor's nodes and depth
    inside: list[tuple[str | None, int]] = []  # each open collection's anchor, and the nodes before it
    deepest: list[int] = []  # and the greatest depth reached in it
    for event in yaml.parse(text, parser):
        event_depth = len(inside)
        if isinstance(event, yaml.CollectionStartEvent):
            inside.append((event.anchor, nodes))
            deepest.append(event_depth := event_depth + 1)
            nodes += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            (anchor, before), event_depth = inside.pop(), deepest.pop()
            anchored[str(anchor)] = nodes - before, event_depth - len(inside)
        elif isinstance(event, yaml.AliasEvent):
            is_circular = any(anchor == event.anchor for anchor, _ in inside)
            size, depth = (max_nodes, 0) if is_circular else anchored.get(str(event.anchor), (1, 0))
            nodes, event_depth = nodes + size, event_depth + depth
        elif isinstance(event, yaml.ScalarEvent):
            nodes += 1
        if deepest:
            deepest[-1] = max(deepest[-1], event_depth)
        if event_depth > MAX_DEPTH:
            raise InputError(f"{path} is nested deeper than the limit of {MAX_DEPTH} levels")
        if nodes > max_nodes:
            raise InputError(
                f"{path} has more than the limit of {max_nodes:,} nodes with its aliases expanded"
            )
