"""Reads the YAML files that users write, within limits of size and depth."""

import codecs
import copy
import re
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import yaml

from aliquot.errors import InputError
from aliquot.util import helm_yaml

MAX_BYTES = 2**20
"""The largest file, which is as much as a Helm release can store."""
MAX_DEPTH = 50
MAX_NODES = 200_000
"""The most keys and values in a file, with every alias expanded."""
MAX_CHARACTERS = 16 * MAX_BYTES
"""The most text in a file, with every alias expanded."""

_VERSION_KEYS = ("version", "tag", "driver")
_NO_BREAK_SPACE = re.compile(r"^[ -]*(?:[\w./-]+:)?\xa0", re.MULTILINE)
"""Matches one in an indent or after a key, as pasted web pages have. YAML would read it as part of a word."""
_LONGEST_NUMBER = 100
_STANDARD = "tag:yaml.org,2002:"
_NEEDS_QUOTES = {
    "found undefined alias": "an alias that no anchor defines. Put text that starts with * in quotes",
    "could not determine a constructor": "an unknown tag, such as !vault, which belongs in the inventory. "
    "Put text that starts with ! in quotes",
}
"""Our words for the parser's messages that quote a value, which may be a password."""


class _UserFileLoader(yaml.SafeLoader):
    """Reads YAML with no dates and no base-60 numbers. A repeated key is an error and not a silent loss."""

    def construct_document(self, node: yaml.Node) -> Any:
        self._checked: set[yaml.Node] = set()
        return super().construct_document(node)

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError):
            problem = f"the value does not fit its tag !!{node.tag.removeprefix(_STANDARD)}"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark) from None

    def construct_scalar(self, node: Any) -> Any:
        text = super().construct_scalar(node)
        try:  # JSON writes a character such as an emoji as two escapes
            return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16")
        except UnicodeError:
            problem = "an escape stands for half a character"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark) from None

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        if node not in self._checked:  # once the merged keys have joined them, its own may repeat
            self._checked.add(node)
            self._check_keys(node)
        super().flatten_mapping(node)

    def _check_keys(self, node: yaml.MappingNode) -> None:
        seen = set()
        for key, value in node.value:
            if key.value in _VERSION_KEYS and value.tag.endswith(":float"):
                value.tag = f"{_STANDARD}str"  # 550.120 is not 550.12
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"the key {key.value} appears twice. Keep one", problem_mark=key.start_mark
                    )
                seen.add(key.value)

    def construct_text(self, node: yaml.ScalarNode) -> str:
        return str(self.construct_scalar(node))

    def construct_plain(self, node: yaml.ScalarNode) -> helm_yaml.PlainScalar:
        return helm_yaml.PlainScalar(node.value)

    def construct_number(self, node: yaml.ScalarNode) -> object:
        text = self.construct_scalar(node)
        # Python takes 12:30 for a number in base 60 and 0x_ for a broken one. To Go's parser both are text.
        if ":" in text or len(text) > _LONGEST_NUMBER or re.fullmatch("[-+]?0[bx]_+", text):
            return text
        return self.construct_yaml_int(node) if node.tag.endswith("int") else self.construct_yaml_float(node)


for _tag in ("timestamp", "value", "merge"):
    _UserFileLoader.add_constructor(_STANDARD + _tag, _UserFileLoader.construct_text)
for _tag in ("int", "float"):
    _UserFileLoader.add_constructor(_STANDARD + _tag, _UserFileLoader.construct_number)
_UserFileLoader.add_constructor(helm_yaml.PLAIN_TAG, _UserFileLoader.construct_plain)


@cache
def _loader(is_fast: bool = True, as_helm: bool = False) -> Any:
    """Return the loader's class. The fast one uses libyaml, where PyYAML has it, and has poorer messages."""
    parser = [yaml.CSafeLoader] if is_fast and yaml.__with_libyaml__ else []
    resolver = {"resolve": helm_yaml.resolve_plain} if as_helm else {}
    return type("_Loader", (*parser, _UserFileLoader), resolver)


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
    except ValueError:
        raise InputError(f"cannot read {str(path)!a}: no file can have that name") from None


def parse_documents(text: str, path: Path, as_helm: bool = False, as_kubectl: bool = False) -> list[Any]:
    """Return a text's non-empty documents. An error gives the line's number but not its text, which may be secret.

    With `as_helm`, a scalar without quotes means what it means to Helm, unless Kubernetes takes only text there.
    `as_kubectl` makes no such exception.
    """
    if text.startswith("$ANSIBLE_VAULT;"):
        raise InputError(f"{path} is encrypted, and only the inventory can be. Move its secrets there.")
    if pasted := _NO_BREAK_SPACE.search(text):
        line = text.count("\n", 0, pasted.start()) + 1
        raise InputError(f"{path}, line {line}: a no-break space where YAML needs a plain one. Retype it.")
    is_large = len(text) > MAX_BYTES

    def parse(is_fast: bool) -> list[Any]:
        loader = _loader(is_fast, as_helm or as_kubectl)
        _check_limits(text, path, loader, len(text) if is_large else MAX_NODES)
        documents = yaml.load_all(text, loader)
        if as_helm or as_kubectl:
            documents = (helm_yaml.typed(each, is_lenient=as_helm) for each in documents)
        return [each for each in documents if each is not None]

    try:
        if not is_large:
            with suppress(yaml.YAMLError):  # the slow parser then decides, with a better message
                return parse(is_fast=True)
        return parse(is_fast=is_large)
    except yaml.MarkedYAMLError as error:
        place = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        ours = (words for start, words in _NEEDS_QUOTES.items() if str(error.problem).startswith(start))
        raise InputError(f"{path}{place}: not valid YAML: {next(ours, error.problem)}") from None
    except (ValueError, OverflowError):
        raise InputError(f"{path}: not valid YAML: an escape or a directive is out of range") from None
    except yaml.YAMLError:
        raise InputError(f"{path}: not valid YAML: it holds control characters") from None


def read_documents(path: Path, as_helm: bool = False) -> list[Any]:
    """Return a file's non-empty documents, which the caller may change."""
    return copy.deepcopy(_parse_once(read_text(path), path, as_helm))


_parse_once = lru_cache(maxsize=32)(parse_documents)
"""Parsing is cached, since the clusters of a fleet share most of their files."""


def read_mappings(path: Path) -> list[dict[str, Any]]:
    """Return a file's documents, or raise InputError unless all are mappings."""
    documents = _as_mappings(read_documents(path), path)
    return [{str(key): value for key, value in document.items()} for document in documents]


def parse_values(text: str, path: Path) -> list[dict[str, Any]]:
    """Return the documents of a values file as Helm reads them, or raise InputError unless all are mappings."""
    return _as_mappings(copy.deepcopy(_parse_once(text, path, True)), path)


def retyped_by_helm(text: str, path: Path) -> list[str]:
    """Return the key paths of a values file that Helm reads as a number or a boolean, and Python's YAML as text."""
    found: list[str] = []
    with suppress(InputError):
        for plain, as_helm in zip(
            _parse_once(text, path, False), _parse_once(text, path, True), strict=False
        ):
            found += helm_yaml.retyped(plain, as_helm)
    return list(dict.fromkeys(found))


def _as_mappings(documents: list[Any], path: Path) -> list[dict[str, Any]]:
    if not all(isinstance(document, dict) for document in documents):
        raise InputError(f"{path}: expected a mapping of keys to values")
    return documents


def check_shape(text: str | bytes, path: Path, max_nodes: int = MAX_NODES) -> None:
    """Refuse YAML past the limits, before anything is built from it. Bad syntax is left to whoever reads it."""
    with suppress(yaml.YAMLError):
        _check_limits(text, path, _loader(), max_nodes)


def check_syntax(text: str, path: Path) -> None:
    """Refuse bad syntax in a file that another program will read, and whose tags we may not know."""
    try:
        _check_limits(text, path, _loader())
    except yaml.MarkedYAMLError:
        parse_documents(text, path)
    except yaml.YAMLError:
        pass  # the other program may know its encoding


def _check_limits(text: str | bytes, path: Path, parser: Any, max_nodes: int = MAX_NODES) -> None:
    """Raise InputError if the YAML is too deep, or has too many nodes or too much text with its aliases expanded."""
    nodes, characters, most_characters = 0, 0, max(MAX_CHARACTERS, len(text))
    anchored: dict[str, tuple[int, int, int]] = {}  # each anchor's nodes, characters and depth
    inside: list[tuple[str | None, int, int]] = []  # each open collection's anchor, and the counts before it
    deepest: list[int] = []  # and the greatest depth reached in it
    for event in yaml.parse(text, parser):
        event_depth = len(inside)
        if isinstance(event, yaml.ScalarEvent):
            nodes, characters = nodes + 1, characters + len(event.value)
            if event.anchor:
                anchored[event.anchor] = 1, len(event.value), 0
        elif isinstance(event, yaml.CollectionStartEvent):
            inside.append((event.anchor, nodes, characters))
            deepest.append(event_depth := event_depth + 1)
            nodes += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            (anchor, nodes_before, characters_before), event_depth = inside.pop(), deepest.pop()
            if anchor:
                anchored[anchor] = (
                    nodes - nodes_before,
                    characters - characters_before,
                    event_depth - len(inside),
                )
        elif isinstance(event, yaml.AliasEvent):
            is_circular = any(anchor == event.anchor for anchor, _, _ in inside)
            size, length, depth = (
                (max_nodes, 0, 0) if is_circular else anchored.get(str(event.anchor), (1, 0, 0))
            )
            nodes, characters, event_depth = nodes + size, characters + length, event_depth + depth
        if deepest:
            deepest[-1] = max(deepest[-1], event_depth)
        if event_depth > MAX_DEPTH:
            raise InputError(f"{path} is nested deeper than the limit of {MAX_DEPTH} levels")
        if characters > most_characters:
            raise InputError(
                f"{path} has more than the limit of {most_characters // 2**20} MiB of text with its aliases expanded"
            )
        if nodes > max_nodes:
            raise InputError(
                f"{path} has more than the limit of {max_nodes:,} nodes with its aliases expanded"
            )
