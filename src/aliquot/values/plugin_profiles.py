"""Reads a device plugin profile that the user wrote as the plugin does, which passes over any key that it lacks."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from aliquot.errors import InputError
from aliquot.model.spec import Spec
from aliquot.upstream.chart_values import PLUGIN_CONFIG, PLUGIN_CONFIG_VERSION, PLUGIN_SHARING_KINDS
from aliquot.util.trees import Tree, dig, leaves
from aliquot.util.wording import did_you_mean
from aliquot.util.yamlfiles import parse_documents
from aliquot.values import time_slicing

Fault = tuple[str, str]
"""What is wrong, and the next step."""

_CANNOT_START = "so the plugin does not start on a node that selects it"


def added_by_aliquot(spec: Spec) -> set[str]:
    """Return the names of the profiles that aliquot adds to the GPU Operator's values."""
    return set(dig(time_slicing.operator_values(spec).get("devicePlugin.config"), "data", {}))


def faults(text: object) -> Iterator[Fault]:
    """Yield what keeps the plugin from reading a profile, and each key that it ignores."""
    if not isinstance(text, str):
        yield "the value is not text, which a ConfigMap needs", "Put | after the profile's name."
        return
    try:
        config, *_ = parse_documents(text, Path("profile")) or [{}]
    except InputError:
        config = None
    if not isinstance(config, dict):
        yield f"the text is not a YAML mapping, {_CANNOT_START}", "Correct it."
        return
    if config.get("version") not in (None, "", PLUGIN_CONFIG_VERSION):
        yield f"the version is not {PLUGIN_CONFIG_VERSION}, {_CANNOT_START}", "Correct it."
    for path in _unknown_keys(config, PLUGIN_CONFIG, ()):
        yield f"the plugin ignores {'.'.join(path)}", _where_it_belongs(path, config)
    for kind in PLUGIN_SHARING_KINDS:
        if (sharing := dig(config, kind)) is not None:
            yield from _sharing_faults(kind, dig(sharing, "resources"))


def _sharing_faults(kind: str, resources: Any) -> Iterator[Fault]:
    entries = resources if isinstance(resources, list) and resources else [None]
    if not all(
        dig(each, "name") and type(replicas := dig(each, "replicas")) is int and replicas >= 2
        for each in entries
    ):
        yield (
            f"{kind}.resources is not a list of a name and 2 or more replicas each, {_CANNOT_START}",
            "Correct it. A profile that shares nothing has no sharing section.",
        )
    if any(dig(each, "rename") for each in entries):
        yield f"the plugin ignores rename in {kind}.resources", f"Use {kind}.renameByDefault."
    if any(dig(each, "devices", "all") != "all" for each in entries):
        yield (
            f"the plugin ignores devices in {kind}.resources, and shares every GPU of the node",
            "Remove it, and keep the GPUs that are to stay whole on other nodes.",
        )


def _unknown_keys(value: Any, known: Tree | None, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    if isinstance(value, list):
        for item in value:
            yield from _unknown_keys(item, known, path)
    elif isinstance(value, dict) and known:
        # Go matches a struct's fields in any letter case. The sharing sections are read as maps, and so exactly.
        fold = str if ".".join(path).startswith(PLUGIN_SHARING_KINDS) else str.lower
        names = {fold(name): name for name in known}
        for key, item in value.items():
            if name := names.get(fold(str(key))):
                yield from _unknown_keys(item, known[name], (*path, name))
            else:
                yield (*path, str(key))


def _where_it_belongs(path: tuple[str, ...], config: Tree) -> str:
    every = {known[:depth] for known, _ in leaves(PLUGIN_CONFIG) for depth in range(1, len(known) + 1)}
    homes = sorted(".".join(known[:-1]) for known in every if known[-1] == path[-1])
    used = [kind for kind in PLUGIN_SHARING_KINDS if dig(config, kind)] or PLUGIN_SHARING_KINDS
    if homes:
        home = next((each for each in homes if each.startswith(used[0])), homes[0])
        return f"It belongs under {home}." if home else "It belongs at the top level."
    return did_you_mean(path[-1], (known[-1] for known in every if known[:-1] == path[:-1])).strip()
