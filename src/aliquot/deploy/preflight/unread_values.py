"""Finds the user's Helm values that a chart does not read, and says what they were probably meant to be."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from aliquot.errors import InputError
from aliquot.helm.chart_keys import ChartKeys
from aliquot.model.finding import Finding, Level
from aliquot.model.spec import Component, Spec
from aliquot.upstream import compatibility
from aliquot.upstream.catalog import TITLES, UPSTREAM
from aliquot.upstream.chart_keys import KeyPath, key_list
from aliquot.upstream.chart_values import DEAD_KEYS
from aliquot.util.trees import Tree, leaves
from aliquot.util.wording import some
from aliquot.util.yamlfiles import parse_documents

MOST_KEYS = 10
"""Of one file's unknown keys, only so many get a finding of their own."""
_ANCHOR_PREFIXES = ("x-", ".", "_")
"""By custom, a key that is there only for its YAML anchor starts so."""
_DEEPEST = 8
"""An ApplicationSet has its values seven levels down."""


@cache
def listed_keys(component: str, version: str | None) -> ChartKeys:
    """Return a chart's keys from the list that ships with aliquot."""
    return ChartKeys(key_list(component, version).paths)


def unread_values(spec: Spec, component: Component, keys: ChartKeys, caveat: str = "") -> Iterator[Finding]:
    """Yield a warning for each file, section or key of the component's values that its chart ignores."""
    for source, values in component.layers:
        for message, next_step in _faults(spec, component, values, keys, caveat):
            yield Finding(f"{source}: {message}", next_step, Level.WARNING)


def _faults(
    spec: Spec, component: Component, values: Tree, keys: ChartKeys, caveat: str
) -> Iterator[tuple[str, str]]:
    chart = f"the chart {component.version}"
    if isinstance(values.get("apiVersion"), str) and isinstance(kind := values.get("kind"), str):
        place = _best_place(values, keys)
        yield (
            f"this is a {kind} manifest and not Helm values, so {chart} ignores all of it",
            f"Its values are under {place}: give only those." if place else "Give only the chart's values.",
        )
        return
    if other := _meant_for(spec, component, values, keys):
        yield (
            f"{chart} ignores most of these values, which look like those of the {TITLES[other]}",
            f"Give them to aliquot_{other}_values or aliquot_{other}_values_files.",
        )
        return
    dead = DEAD_KEYS.get(component.name, {})  # `check_user_values` reports these.
    unknown: dict[KeyPath, None] = {}
    for path, value in leaves(values):
        key = ".".join(path)
        if any(f"{key}.".startswith(f"{each}.") for each in dead):
            continue
        if first := keys.first_unknown(path):
            if len(first) == 1 and _is_anchor(values, first[0], keys):
                continue
            unknown[first] = None
        elif keys.is_section(path) and value not in (None, {}):
            yield (
                f"{chart} expects a mapping at {key}",
                "Set the keys below it, as `helm show values` lists them.",
            )
    for path in list(unknown)[:MOST_KEYS]:
        yield f"{chart} does not read {'.'.join(path)}", _advice(component, values, path, keys, caveat)
    if rest := list(unknown)[MOST_KEYS:]:
        yield f"{chart} does not read {some(map('.'.join, rest))} either", ""


def _is_anchor(values: Tree, key: str, keys: ChartKeys) -> bool:
    """Return whether a top-level key only holds what YAML's aliases repeat where the chart reads it."""
    if key.startswith(_ANCHOR_PREFIXES):
        return True
    held = values[key]
    read = {name: value for name, value in values.items() if not keys.first_unknown((name,))}
    repeats = (each for _, mapping in _mappings(read, "", _DEEPEST) for each in mapping.values())
    return bool(held) and isinstance(held, dict | list) and held in repeats


def _advice(component: Component, values: Tree, path: KeyPath, keys: ChartKeys, caveat: str) -> str:
    if retired := compatibility.retired_key(component.name, ".".join(path), component.version):
        return f"It was retired in {retired.since}{f': {retired.advice}' if retired.advice else ''}."
    if "." in path[-1] and not keys.first_unknown((*path[:-1], *path[-1].split("."))):
        return "Only --set splits a key at its dots. Write it as nested keys."
    is_misspelt = keys.respelt(path) and path[0] != UPSTREAM[component.name].chart_name
    if len(path) == 1 and not is_misspelt and (place := _best_place({path[0]: values[path[0]]}, keys)):
        return f"The values under {place} are this chart's, as if for a parent chart. Move them to the top level."
    return f"{keys.suggest(path)} {caveat}".strip()


def _meant_for(spec: Spec, component: Component, values: Tree, keys: ChartKeys) -> str | None:
    """Return another component whose chart reads all of these values, if this one's reads less than half."""
    total = len(list(leaves(values)))
    if total < 2 or _read_count(values, keys) * 2 >= total:
        return None
    others = (each for each in spec.stack if each.name != component.name)
    return next(
        (each.name for each in others if _read_count(values, listed_keys(each.name, each.version)) == total),
        None,
    )


def _read_count(values: Tree, keys: ChartKeys) -> int:
    return sum(
        keys.first_unknown(path) is None and (value in (None, {}) or not keys.is_section(path))
        for path, value in leaves(values)
    )


def _best_place(document: Tree, keys: ChartKeys) -> str | None:
    """Return the path of the mapping in a document that has the most of the chart's keys, and mostly those."""
    counts = {
        place.removeprefix("."): read
        for place, mapping in _mappings(document, "", _DEEPEST)
        if place and (read := _read_count(mapping, keys)) * 2 > len(list(leaves(mapping)))
    }
    return max(counts, key=counts.__getitem__, default=None)


def _mappings(value: Any, place: str, depth: int) -> Iterator[tuple[str, Tree]]:
    """Yield each mapping in a value with its path. Some managers hold the values as text, so that is read too."""
    if isinstance(value, str) and ":" in value:
        with suppress(InputError, IndexError):
            value, depth = parse_documents(value, Path(place))[0], 0
    if isinstance(value, dict):
        yield place, value
        for key, item in value.items() if depth else ():
            yield from _mappings(item, f"{place}.{key}", depth - 1)
    elif isinstance(value, list):
        for index, item in enumerate(value if depth else ()):
            yield from _mappings(item, f"{place}[{index}]", depth - 1)
