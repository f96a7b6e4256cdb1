"""Merging layers of Helm values."""

import json
from typing import Any

from aliquot.trees import Tree

_ADDITIVE_LISTS = ("tolerations", "daemonTolerations", "imagePullSecrets")


def merge(*layers: Tree) -> Tree:
    """Later layers win, as in Helm, but a user's list does not wipe out entries that the stack needs.

    `env` lists merge by name, with every value made a string. Tolerations and pull secrets add up.
    """
    merged: Tree = {}
    for layer in layers:
        for key, value in layer.items():
            merged[key] = _merge_value(key, merged.get(key), value)
    return merged


def _merge_value(key: str, old: Any, new: Any) -> Any:
    if isinstance(new, dict):
        return merge(old if isinstance(old, dict) else {}, new)
    if not isinstance(new, list):
        return new
    both = [*old, *new] if isinstance(old, list) else new
    if key == "env" and all(isinstance(entry, dict) and isinstance(entry.get("name"), str) for entry in both):
        return list({entry["name"]: _with_text_value(entry) for entry in both}.values())
    if key in _ADDITIVE_LISTS:
        return unique(both)
    return list(new)


def unique(entries: list[Any]) -> list[Any]:
    return [entry for index, entry in enumerate(entries) if entry not in entries[:index]]


def _with_text_value(variable: Tree) -> Tree:
    value = variable.get("value")
    return variable | {"value": json.dumps(value)} if isinstance(value, bool | int | float) else variable
