"""Merges layers of Helm values."""

import json
from typing import Any

from aliquot.util.trees import Tree

_TOLERATION_LISTS = ("tolerations", "daemonTolerations")


def merge(*layers: Tree) -> Tree:
    """Return the layers merged. Later ones win, as in Helm, but a user's list keeps the entries that the stack needs.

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
    if key in _TOLERATION_LISTS and all(isinstance(entry, dict) for entry in both):
        return distinct_tolerations(both)
    if key == "imagePullSecrets":
        return [entry for index, entry in enumerate(both) if entry not in both[:index]]
    return list(new)


def distinct_tolerations(tolerations: list[Tree]) -> list[Tree]:
    """Return the tolerations without repeats. Of those for the same taints, the last takes the place of the first."""

    def identity(toleration: Tree) -> str:
        fields = [toleration.get(key) or "" for key in ("key", "value", "effect")]
        return json.dumps([toleration.get("operator") or "Equal", *fields])

    return list({identity(toleration): toleration for toleration in tolerations}.values())


def _with_text_value(variable: Tree) -> Tree:
    value = variable.get("value")
    return variable | {"value": json.dumps(value)} if isinstance(value, bool | int | float) else variable
