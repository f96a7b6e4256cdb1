"""Writes the reference part of each role's and each chart's README. The part above MARK is written by hand."""

import json
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

import yaml

from aliquot.model import schema
from aliquot.resources import PLAYBOOKS, ROOT
from aliquot.util.trees import Tree
from tools.reference import NOTICE
from tools.reference.links import further_reading, link

MARK = f"<!-- {NOTICE} from here on. -->"


def role_readme(folder: Path, options: Tree) -> str:
    """Return a role's README. `options` are those of its argument spec."""
    steps = "".join(
        f"{number}. {name}.\n"
        for number, name in enumerate(_task_names(_load(folder / "tasks/main.yml")), start=1)
    )
    playbooks = " and ".join(
        f"`aliquot.gpu.{path.stem}`"
        for path in sorted(PLAYBOOKS.glob("*.yml"))
        if f"aliquot.gpu.{folder.name}" in (entry["role"] for entry in _load(path)[0]["roles"])
    )
    known = schema.resolved("inventory")["properties"]
    rows = [
        [
            f"`{name}`",
            option["type"],
            _default(option.get("default", known.get(name, {}).get("default"))),
            "Required. " * option.get("required", False) + option["description"],
        ]
        for name, option in options.items()
    ]
    return _below_mark(
        folder,
        f"## Steps\n\n{steps}\nThe playbook {playbooks} runs this role, with the tag `{folder.name}`.\n",
        "## Requirements\n\n"
        f"The role runs on the controller, with ansible-core `{_load(ROOT / 'meta/runtime.yml')['requires_ansible']}`. "
        f"Each host of the play stands for one cluster.\n"
        f"{link('installing', folder)} says what else the controller needs.\n",
        f"## Variables\n\n{_table(['Variable', 'Type', 'Default', 'Meaning'], rows)}\n"
        f"{link('variables', folder)} lists those of all the roles.\n",
    )


def chart_readme(folder: Path) -> str:
    """Return a chart's README, with a row for each value. Its meaning is the comment above it in values.yaml."""
    text = (folder / "values.yaml").read_text()
    root = yaml.compose(text)
    assert root
    shape = json.loads((folder / "values.schema.json").read_text())
    rows = list(_value_rows(root, yaml.safe_load(text), _resolved(shape, shape), text.splitlines()))
    if unexplained := [name for name, _, meaning in rows if not meaning]:
        raise ValueError(f"{folder / 'values.yaml'} has no comment above {', '.join(unexplained)}")
    return _below_mark(
        folder,
        f"## Requirements\n\nKubernetes `{_load(folder / 'Chart.yaml')['kubeVersion']}`, unless a value asks for more. "
        "Helm checks the values against `values.schema.json`.\n",
        f"## Values\n\n{_table(['Value', 'Default', 'Meaning'], rows)}",
    )


def _resolved(shape: Tree, root: Tree) -> Tree:
    """Return a schema with the references among its properties replaced by their definitions."""
    if "$ref" in shape:
        shape = root["definitions"][shape["$ref"].rpartition("/")[2]]
    inner = {name: _resolved(each, root) for name, each in shape.get("properties", {}).items()}
    return shape | ({"properties": inner} if inner else {})


def _value_rows(
    node: yaml.Node, values: Tree, shape: Tree, lines: Sequence[str], prefix: str = ""
) -> Iterator[list[str]]:
    """Yield the name, default and meaning of each value. A mapping is a section if the schema lists its keys."""
    for key, child in node.value:
        name, inner = f"{prefix}{key.value}", shape["properties"][key.value]
        meaning = _comment_above(lines, key.start_mark.line)
        if "properties" not in inner:
            yield [f"`{name}`", _default(values[key.value]), meaning]
            continue
        if meaning:
            yield [f"**`{name}`**", "", meaning]
        yield from _value_rows(child, values[key.value], inner, lines, f"{name}.")


def _comment_above(lines: Sequence[str], number: int) -> str:
    """Return the first paragraph of the comment that ends above a line, without its citations."""
    upwards = takewhile(lambda line: line.startswith("#"), map(str.strip, reversed(lines[:number])))
    paragraph = takewhile(bool, (line.removeprefix("#").strip() for line in reversed(list(upwards))))
    return " ".join(line for line in paragraph if not line.startswith("Source:"))


def _task_names(tasks: Sequence[Tree]) -> Iterator[str]:
    for task in tasks:
        yield from _task_names(task["block"]) if "block" in task else [task["name"]]


def _default(value: object) -> str:
    if value in (None, "", [], {}):
        return ""
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _table(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(map(_as_cell, cells)) + " |\n"

    return line(heads) + "|---" * len(heads) + "|\n" + "".join(map(line, rows))


def _as_cell(text: str) -> str:
    """Escape what Markdown would take for a column's end, or outside of code for a tag or for emphasis."""
    parts = text.replace("|", "\\|").split("`")
    parts[::2] = (part.replace("<", "\\<").replace("_*", "_\\*") for part in parts[::2])
    return "`".join(parts)


def _below_mark(folder: Path, *sections: str) -> str:
    introduction = (folder / "README.md").read_text().partition(MARK)[0].rstrip()
    return "\n".join([f"{introduction}\n\n{MARK}\n", *sections, further_reading(folder)])


def _load(path: Path) -> Any:
    return yaml.safe_load(path.read_text())
