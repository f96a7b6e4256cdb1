"""Compares Helm values with each other, and live objects with declared ones."""

from collections.abc import Iterator, Mapping
from typing import Any

from aliquot.deploy.plan.model import ABSENT, Change
from aliquot.upstream.platforms import AKS_WEBHOOK_EXCLUSIONS
from aliquot.util import quantity
from aliquot.util.trees import Tree, leaves

_OMITTED_WHEN_STORED: tuple[object, ...] = (None, "", 0, False, [], {})


def between(before: Tree, after: Tree) -> tuple[Change, ...]:
    """Return every value that is added, changed or dropped."""
    old, new = dict(leaves(before)), dict(leaves(after))
    changes = (
        Change(path, old.get(path, ABSENT), new.get(path, ABSENT)) for path in sorted(old.keys() | new.keys())
    )
    return tuple(change for change in changes if change.before != change.after)


def departures(live: Any, declared: Any, path: tuple[str, ...] = ()) -> Iterator[Change]:
    """Yield each declared field that the live object lacks. Fields that only the live object has are ignored."""
    if declared is None:
        return
    if (
        path[-2:] == ("namespaceSelector", "matchExpressions")
        and isinstance(live, list)
        and isinstance(declared, list)
    ):
        live = [each for each in live if each in declared or each not in AKS_WEBHOOK_EXCLUSIONS]
    if isinstance(declared, Mapping) and isinstance(live, Mapping):
        for key, value in declared.items():
            yield from departures(live.get(key, ABSENT), value, (*path, key))
    elif isinstance(declared, list) and isinstance(live, list) and len(declared) == len(live):
        for index, (one, other) in enumerate(zip(live, declared, strict=True)):
            yield from departures(one, other, (*path, str(index)))
    elif path[-2:-1] in (("limits",), ("requests",)) and _is_same_quantity(live, declared):
        return
    elif live != declared and not (live in (ABSENT, None) and declared in _OMITTED_WHEN_STORED):
        yield Change(path, live, declared)


def _is_same_quantity(one: Any, other: Any) -> bool:
    try:
        return quantity.parse(one) == quantity.parse(other)
    except ValueError:
        return False
