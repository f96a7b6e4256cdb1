"""Finds the names of upstream's in the product's files, and the citations that stand above them.

CONTRIBUTING.md gives the form of a citation. It covers the lines below it, up to a blank line or the next citation.
The search goes by the shape of a name and by how it is used, so a plain word such as `binder` escapes it.
"""

import ast
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[2]
FOLDERS = ("src/aliquot", "conformance", "plugins", "roles", "playbooks", "charts")

MARK = re.compile(r"\s*(?:#|\{\{-? ?/\*) (Source|Unconfirmed): (.*?)(?: \*/ ?-?\}\})?$")
FILES_OF_A_REPOSITORY = re.compile(r"([\w.-]+/[\w.-]+)@(\S*\d\.\d\S*|[0-9a-f]{7,40})((?: [\w./-]+)+)")

_KEY = r"(?:[a-z0-9-]+\\?\.)+(?:com|io|ai|sh|aws|scheduler)/(?!v\d)"
_VARIABLE = r"\b(?:NVIDIA|CUDA|CONTAINERD|NRI|HELM|DCGM)_[A-Z]"
_OBJECT = r"^(?:app=)?(?:(?:kai|nvidia|runai)[-/]|gpu-(?:fraction|memory|compute|operator|reservation))"
_NAME = re.compile(rf"{_KEY}|{_VARIABLE}|{_OBJECT}|^(?:hami|gpu_fractioning)_\w+_bytes")
# Addresses, the API server's paths, two names of our own, and the names of CUDA's results.
_NOT_UPSTREAMS = re.compile(
    r"^https://|^docker\.io/(library/|$)|^/apis/|^gpu-(memory-label|fractioning-daemon-pull)|^CUDA_(ERROR|SUCCESS)"
)
_WORDS = re.compile(r"[a-z]{2} |(?<!\\) [a-z]{2}", re.IGNORECASE)
_TAKE_A_REASON = {"condition", "holds", "condition_met", "events"}
_TAKE_A_PATTERN = {"compile", "search", "match", "findall", "partition", "startswith"}

# The built-in condition types are part of Kubernetes' versioned API, and are cited once, at `objects.condition`.
_BUILT_IN = {"Ready", "PodScheduled", "DisruptionTarget", "ReplicaFailure", "Complete", "Failed"}
# These read what aliquot's own playbooks and probe have written, or the syntax of a file.
_READ_NO_MESSAGE = (
    "src/aliquot/helm/chart_keys.py",
    "src/aliquot/util/masking.py",
    "src/aliquot/suite/pods/probe_log.py",
)


@dataclass(frozen=True)
class Name:
    file: str
    line: int
    text: str
    marks: tuple[tuple[str, str], ...]
    """The citations that cover it, each as its first word and the rest."""

    def __str__(self):
        return f"{self.file}:{self.line}: {self.text!r}"

    @property
    def is_identifier(self):
        """Whether it is a label, a variable or an object's name, as against a reason or a message."""
        return " " not in self.text and bool(_NAME.search(self.text))


@cache
def product_files():
    endings = (".py", ".sh", ".yml", ".yaml", ".tpl")
    found = (path for folder in FOLDERS for path in sorted((ROOT / folder).rglob("*")))
    return [path for path in found if path.suffix in endings and path.name != "argument_specs.yml"]


def marks_by_line(text):
    """Return, for each line's number, the citations that cover it."""
    covering, marks, has_code = {}, [], False
    for number, line in enumerate(text.splitlines(), 1):
        if mark := MARK.match(line):
            marks, has_code = [*([] if has_code else marks), mark.groups()], False
        elif not line.strip():
            marks = []
        elif not line.lstrip().startswith("#"):
            has_code = True
        covering[number] = tuple(marks)
    return covering


def names_in(file, text):
    marks = marks_by_line(text)
    found = _in_python(file, text) if file.endswith(".py") else _in_text(text)
    return [Name(file, line, name, marks[line]) for line, name in dict.fromkeys(found)]


def every_name():
    return [
        name for path in product_files() for name in names_in(str(path.relative_to(ROOT)), path.read_text())
    ]


def _in_text(text):
    for number, line in enumerate(text.splitlines(), 1):
        if not line.lstrip().startswith(("#", "{{/*", "{{- /*")):
            for word in re.findall(r"[\w./\\-]+", line):
                if _NAME.search(word) and not _NOT_UPSTREAMS.search(word):
                    yield number, word


def _in_python(file, text):
    nodes = list(ast.walk(ast.parse(text)))
    ours = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}  # docstrings
    for node in nodes:
        for decorator in getattr(node, "decorator_list", ()):  # the ids of checks and rules
            ours.update(map(id, ast.walk(decorator)))
    for node in (node for node in nodes if isinstance(node, ast.Constant | ast.Call | ast.Compare)):
        if _is_text(node) and id(node) not in ours:
            if not re.search(r"\s", node.value) and _NAME.search(node.value):
                if not _NOT_UPSTREAMS.search(node.value):
                    yield node.lineno, node.value
            elif "\n" in node.value:  # a shell script
                yield from ((node.lineno, name) for name in re.findall(rf"\$({_VARIABLE}\w*)", node.value))
        yield from ((each.lineno, each.value) for each in _reasons(node) if each.value not in _BUILT_IN)
        if file not in _READ_NO_MESSAGE:
            yield from ((each.lineno, each.value) for each in _phrases(node) if _WORDS.search(each.value))


def _reasons(node):
    """Yield the condition types and reasons that this node asks for, or compares a reason with."""
    if isinstance(node, ast.Call) and _called(node) in _TAKE_A_REASON:
        candidates = node.args[1:]
    elif isinstance(node, ast.Compare) and _has_capitalized_text(node) and "reason" in ast.unparse(node):
        candidates = [
            each for side in (node.left, *node.comparators) for each in getattr(side, "elts", [side])
        ]
    else:
        return
    yield from (each for each in candidates if _is_text(each) and re.fullmatch(r"[A-Z]\w+", each.value))


def _phrases(node):
    """Yield the texts that this node looks for in another text."""
    if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.In | ast.NotIn):
        candidates = [node.left]
    elif isinstance(node, ast.Call) and _called(node) in _TAKE_A_PATTERN:
        candidates = node.args[:1]
    else:
        return
    yield from (part for each in candidates for part in getattr(each, "values", [each]) if _is_text(part))


def _has_capitalized_text(node):
    return any(_is_text(each) and each.value[:1].isupper() for each in ast.walk(node))


def _called(call):
    return getattr(call.func, "attr", None) or getattr(call.func, "id", None)


def _is_text(node):
    return isinstance(node, ast.Constant) and isinstance(node.value, str)
