"""The key paths that each version of upstream's charts reads, so that values can be judged with no registry.

Each component has a file here, which lists what each version adds and removes. `python -m tools.chart_keys` writes an
entry from a chart. It has each parent's path with its keys. A `*` marks a key whose content is passed on whole.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import yaml

from aliquot.util import versions

KeyPath = tuple[str, ...]

TOP = "."
FREE_FORM_MARK = "*"


@dataclass(frozen=True)
class KeyList:
    """The keys of one version of a chart."""

    paths: Mapping[KeyPath, bool]
    """Each path, with whether any key below it is valid."""
    basis: str | None
    """What was read in place of that version's chart, or None if the chart itself was."""


@cache
def key_list(component: str, version: str | None) -> KeyList:
    """Return the keys of a chart's version, or else of the nearest earlier one that is listed."""
    text = Path(__file__).with_name(f"{component}.yml").read_text()
    first, *later = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    entries = [first, *(entry for entry in later if not versions.below(version, entry["version"]))]
    paths: dict[KeyPath, bool] = {}
    for entry in entries:
        for path, _ in _paths(entry.get("removed", {})):
            del paths[path]
        paths.update(_paths(entry.get("added", {})))
    last = entries[-1]
    nearest = None if versions.same(version, last["version"]) else f"the chart {last['version']}"
    return KeyList(paths, last.get("basis", nearest))


def _paths(by_parent: Mapping[str, str]) -> Iterator[tuple[KeyPath, bool]]:
    for parent, keys in by_parent.items():
        above = () if parent == TOP else tuple(parent.split("."))
        for key in keys.split():
            yield (*above, key.removesuffix(FREE_FORM_MARK)), key.endswith(FREE_FORM_MARK)
