"""Finds the keys that a chart reads, so that a misspelt Helm value can be reported."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import yaml

from aliquot.upstream.chart_keys import KeyPath
from aliquot.util.trees import Tree, leaves
from aliquot.util.wording import did_you_mean

_VALUE_IN_TEMPLATE = re.compile(r"\.Values((?:\.\w+)+)")
_KEY_IN_TEMPLATE = re.compile(r'\.Values((?:\.\w+)*) "([\w-]+)"')
_WHOLE_IN_TEMPLATE = re.compile(
    r"(?:toYaml|toJson|omit|with|range(?: [$\w, ]+:=)?) \$?\.Values((?:\.\w+)+)|\.Values((?:\.\w+)+) *\| *to"
)


class ChartKeys:
    """The keys that a chart knows: those of its defaults and those that its templates name, subcharts included."""

    def __init__(self, chart: Path | Mapping[KeyPath, bool]) -> None:
        """Read the keys of an unpacked chart, or take the `paths` of one that was read before."""
        self.paths = _paths_of(chart) if isinstance(chart, Path) else chart
        """Each path, with whether its content is passed on whole, so that any key below it is valid."""
        self._parents = {(), *(path[:-1] for path in self.paths)}

    def first_unknown(self, path: KeyPath) -> KeyPath | None:
        """Return the shortest prefix of `path` that the chart does not read, or None if it may read it all."""
        for depth in range(1, len(path) + 1):
            if self.paths.get(path[:depth]):
                return None
            if path[:depth] not in self.paths:
                return path[:depth] if self.is_section(path[: depth - 1]) else None
        return None

    def is_section(self, path: KeyPath) -> bool:
        """Return whether the chart reads particular keys below this one."""
        return path in self._parents

    def respelt(self, path: KeyPath) -> str:
        """Return a sentence that names a key of the same section that is spelt alike, or an empty string."""
        siblings = [known[-1] for known in self.paths if known[:-1] == path[:-1]]
        return did_you_mean(path[-1], siblings, cutoff=0.8)

    def suggest(self, path: KeyPath) -> str:
        """Return a sentence that names the key that was probably meant, or an empty string."""
        elsewhere = sorted(".".join(known) for known in self.paths if known[-1] == path[-1])
        return self.respelt(path) or (
            f"It reads {' and '.join(elsewhere)}." if 0 < len(elsewhere) <= 2 else ""
        )


def _paths_of(chart: Path) -> dict[KeyPath, bool]:
    found = list(_named_in(chart, ()))
    for subchart in chart.glob("charts/*/values.yaml"):
        found += _named_in(subchart.parent, (subchart.parent.name,))
    free_form = {path for path, is_whole in found if is_whole}
    paths = {}
    for path, _ in found:
        for prefix in (path[:depth] for depth in range(1, len(path) + 1)):
            paths[prefix] = prefix in free_form
            if paths[prefix]:
                break
    return paths


def _named_in(chart: Path, prefix: KeyPath) -> Iterator[tuple[KeyPath, bool]]:
    defaults_file = chart / "values.yaml"
    defaults: Tree = (yaml.safe_load(defaults_file.read_text()) if defaults_file.is_file() else None) or {}
    text = "\n".join(
        path.read_text(errors="replace") for path in chart.glob("templates/**/*") if path.is_file()
    )
    named = [path for path, _ in leaves(defaults)]
    named += [_split(found) for found in _VALUE_IN_TEMPLATE.findall(text)]
    named += [(*_split(parent), key) for parent, key in _KEY_IN_TEMPLATE.findall(text)]
    whole = {_split(one or other) for one, other in _WHOLE_IN_TEMPLATE.findall(text)}
    for path in named:
        yield path if path[0] == "global" else (*prefix, *path), path in whole


def _split(dotted: str) -> KeyPath:
    return tuple(filter(None, dotted.split(".")))
