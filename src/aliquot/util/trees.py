"""Reads and builds nested mappings, such as Kubernetes objects and Helm values."""

from collections.abc import Iterator, Mapping
from typing import Any

Tree = dict[str, Any]


def dig(tree: Any, path: str, default: Any = None) -> Any:
    """Return the value at a dotted path, or `default` where the path ends early or in null."""
    for key in path.split("."):
        # Asking whether something is a Mapping is slow, and None is as common as a dict.
        if type(tree) is not dict and (tree is None or not isinstance(tree, Mapping)):
            return default
        tree = tree.get(key)
    return default if tree is None else tree


def has(tree: Any, path: str) -> bool:
    """Return whether the dotted path exists, even with the value null."""
    parent, _, key = path.rpartition(".")
    holder = dig(tree, parent) if parent else tree
    return isinstance(holder, Mapping) and key in holder


def nest(flat: Mapping[str, Any]) -> Tree:
    """Turn `{"a.b": 1}` into `{"a": {"b": 1}}`."""
    return unflatten({tuple(path.split(".")): value for path, value in flat.items()})


def unflatten(flat: Mapping[tuple[str, ...], Any]) -> Tree:
    """Return the tree that has these values at these key paths. It is the inverse of `leaves`."""
    tree: Tree = {}
    for (*parents, key), value in flat.items():
        holder = tree
        for parent in parents:
            holder = holder.setdefault(parent, {})
        holder[key] = value
    return tree


def leaves(tree: Mapping[str, Any], prefix: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yield each key path with its value, down to the values that are not mappings or are empty."""
    for key, value in tree.items():
        if isinstance(value, Mapping) and value:
            yield from leaves(value, (*prefix, key))
        else:
            yield (*prefix, key), value
