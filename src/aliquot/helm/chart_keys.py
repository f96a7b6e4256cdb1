"""Finds the keys that a chart reads, so that a misspelt Helm value can be reported."""

import re
from pathlib import Path

import yaml

from aliquot.util.trees import Tree, leaves
from aliquot.util.wording import did_you_mean

_VALUE_IN_TEMPLATE = re.compile(r"\.Values((?:\.\w+)+)")
_KEY_IN_TEMPLATE = re.compile(r'\.Values((?:\.\w+)*) "([\w-]+)"')
_WHOLE_IN_TEMPLATE = re.compile(
    r"(?:toYaml|toJson|with|range(?: [$\w, ]+:=)?) \$?\.Values((?:\.\w+)+)|\.Values((?:\.\w+)+) *\| *to"
)

KeyPath = tuple[str, ...]


class ChartKeys:
    """The keys that a chart knows: those of its defaults and those that its templates name, subcharts included."""

    def __init__(self, chart: Path) -> None:
        self._known: set[KeyPath] = set()
        self._free_form: set[KeyPath] = set()
        """Keys whose content is passed on whole, so that any key below them is valid."""
        self._add_keys_of(chart, ())
        for subchart in chart.glob("charts/*/values.yaml"):
            self._add_keys_of(subchart.parent, (subchart.parent.name,))

    def first_unknown(self, path: KeyPath) -> KeyPath | None:
        """Return the shortest prefix of `path` that the chart does not read, or None if it may read it all."""
        for depth in range(1, len(path) + 1):
            if path[:depth] in self._free_form:
                return None
            if path[:depth] not in self._known:
                has_siblings = depth == 1 or any(known[:-1] == path[: depth - 1] for known in self._known)
                return path[:depth] if has_siblings else None
        return None

    def suggest(self, path: KeyPath) -> str:
        """Return a sentence that names the key that was probably meant, or an empty string."""
        siblings = [known[-1] for known in self._known if known[:-1] == path[:-1]]
        elsewhere = sorted(".".join(known) for known in self._known if known[-1] == path[-1])
        return did_you_mean(path[-1], siblings, cutoff=0.8) or (
            f"It reads {' and '.join(elsewhere)}." if 0 < len(elsewhere) <= 2 else ""
        )

    def _add_keys_of(self, chart: Path, prefix: KeyPath) -> None:
        defaults_file = chart / "values.yaml"
        defaults: Tree = (
            yaml.safe_load(defaults_file.read_text()) if defaults_file.is_file() else None
        ) or {}
        text = "\n".join(
            path.read_text(errors="replace") for path in chart.glob("templates/**/*") if path.is_file()
        )
        paths = [path for path, _ in leaves(defaults)]
        paths += [_split(found) for found in _VALUE_IN_TEMPLATE.findall(text)]
        paths += [(*_split(parent), key) for parent, key in _KEY_IN_TEMPLATE.findall(text)]
        for path in paths:
            full = path if path[0] == "global" else (*prefix, *path)
            self._known.update(full[:depth] for depth in range(1, len(full) + 1))
        self._free_form.update(
            (*prefix, *_split(one or other)) for one, other in _WHOLE_IN_TEMPLATE.findall(text)
        )


def _split(dotted: str) -> KeyPath:
    return tuple(filter(None, dotted.split(".")))
