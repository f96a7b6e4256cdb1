"""Reading the YAML files that users write."""

import codecs
import re
from pathlib import Path
from typing import Any

import yaml

from aliquot.errors import InputError

_NO_BREAK_SPACE = re.compile(r"^[ -]*(?:[\w./-]+:)?\xa0", re.MULTILINE)
"""In an indent or after a key, as text pasted from a web page has it. YAML would read it as part of a word."""


class _Loader(yaml.SafeLoader):
    """Reads YAML as Helm and kubectl do, except that a repeated key is an error and not a silent loss."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"the key {key.value} appears twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def construct_text(self, node: yaml.ScalarNode) -> str:
        return str(node.value)

    def construct_number(self, node: yaml.ScalarNode) -> object:
        if ":" in node.value:  # 12:30 is text to Go's parser, and a base-60 number to Python's
            return node.value
        return self.construct_yaml_int(node) if node.tag.endswith("int") else self.construct_yaml_float(node)


_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.construct_text)
_Loader.add_constructor("tag:yaml.org,2002:value", _Loader.construct_text)
_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_number)
_Loader.add_constructor("tag:yaml.org,2002:float", _Loader.construct_number)


def read_documents(path: Path) -> list[Any]:
    """The documents of a file, less the empty ones. Errors give the line but not its text, which may be secret."""
    try:
        raw = path.read_bytes()
        is_utf16 = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = raw.decode("utf-16" if is_utf16 else "utf-8-sig")
        if pasted := _NO_BREAK_SPACE.search(text):
            line = text.count("\n", 0, pasted.start()) + 1
            raise InputError(
                f"{path}, line {line}: a no-break space where YAML needs a plain one. Retype it."
            )
        return [document for document in yaml.load_all(text, _Loader) if document is not None]
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from None
    except yaml.MarkedYAMLError as error:
        place = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{place}: not valid YAML: {error.problem}") from None
    except yaml.YAMLError:
        raise InputError(f"{path}: not valid YAML: it holds control characters") from None


def read_mapping(path: Path) -> dict[str, Any]:
    """A file that holds one mapping, or nothing."""
    documents = read_documents(path) or [{}]
    if len(documents) > 1:
        raise InputError(f"{path}: expected one YAML document, found {len(documents)}")
    if not isinstance(documents[0], dict):
        raise InputError(f"{path}: expected a mapping of keys to values")
    return documents[0]
