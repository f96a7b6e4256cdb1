"""Checks an inventory's files before Ansible reads them, and says why Ansible could not read one."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import yaml

from aliquot.util.yamlfiles import check_shape, check_syntax

_INI_SECTION = re.compile(r"^\ufeff?\[.+\]", re.MULTILINE)
_YAML_SUFFIXES = ("", ".yml", ".yaml", ".json")
_YAML_GROUP = re.compile(r"^ +(hosts|children):", re.MULTILINE)
_CONVERTED_TAGS = tuple(f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "timestamp"))


def check_files(source: Path) -> None:
    """Check the files before Ansible does, which expands aliases without bound and quotes lines with bad syntax."""
    for path in _files(source):
        if path.suffix in _YAML_SUFFIXES:
            with suppress(OSError, UnicodeDecodeError):  # Ansible then refuses it, unless it is INI
                text = path.read_text(encoding="utf-8")
                is_yaml_inventory = path == source and path.suffix and not _INI_SECTION.search(text)
                (check_syntax if is_yaml_inventory else check_shape)(text, path)


def why_unreadable(path: Path) -> str | None:
    """Return the line and cause of Ansible's failure on this file, where Ansible's own message names neither."""
    try:
        raw = path.read_bytes()
        text = raw.decode()
    except OSError:
        return None
    except UnicodeDecodeError as error:
        if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return (
                "it is UTF-16, as Windows PowerShell writes, and Ansible reads only UTF-8. Save it as UTF-8."
            )
        line = raw.count(b"\n", 0, error.start) + 1
        return f"line {line} is not UTF-8 text, and Ansible reads nothing else. Save the file as UTF-8."
    if "\0" in text:
        return "it holds NUL bytes, as UTF-16 does, and Ansible reads only UTF-8 text. Save it as UTF-8."
    if text.startswith("\ufeff") and _INI_SECTION.search(text):
        return "Ansible cannot read INI that starts with a byte order mark. Save it as UTF-8 without one."
    if path.suffix not in _YAML_SUFFIXES and _YAML_GROUP.search(text) and not _INI_SECTION.search(text):
        return (
            "Ansible reads YAML only from a file that ends in .yml, .yaml or .json, in lower case. Rename it."
        )
    if line := _line_of_broken_scalar(text):
        return (
            f"line {line} has a value that YAML takes for a number or a date, but is none. Put it in quotes."
        )
    return None


def _files(source: Path) -> Iterator[Path]:
    folders = [source] if source.is_dir() else [source.parent / "group_vars", source.parent / "host_vars"]
    return filter(Path.is_file, [source, *(path for folder in folders for path in folder.rglob("*"))])


def _line_of_broken_scalar(text: str) -> int:
    """Return the line of the first scalar that cannot be converted to its type, such as 0x_, or else 0."""
    loader = yaml.SafeLoader("")
    with suppress(yaml.YAMLError, ValueError):
        for event in yaml.parse(text, yaml.SafeLoader):
            if isinstance(event, yaml.ScalarEvent):
                tag = event.tag or loader.resolve(yaml.ScalarNode, event.value, event.implicit)  # type: ignore[no-untyped-call]
                try:
                    if tag in _CONVERTED_TAGS:
                        loader.construct_object(yaml.ScalarNode(tag, event.value))
                except (ValueError, LookupError, AttributeError):
                    return int(event.start_mark.line) + 1  # type: ignore[union-attr]
    return 0
