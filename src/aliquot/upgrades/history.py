"""Lists what each upstream release changed from the one before, as the shipped pin sets record it."""

from typing import NamedTuple

from aliquot.upstream import pins
from aliquot.util.trees import Tree


class DefaultChange(NamedTuple):
    """A default that a release changed."""

    component: str
    since: str
    key: str
    before: str
    after: str
    remark: str = ""


class RetiredKey(NamedTuple):
    """A Helm value that a release stopped reading."""

    component: str
    since: str
    key: str
    advice: str = ""


def _entries(section: str) -> list[Tree]:
    return [entry for each in pins.shipped().values() for entry in each.upstream.get(section, ())]


DEFAULTS = tuple(DefaultChange(**entry) for entry in _entries("defaults"))
"""These are the defaults that affect GPU sharing, in order of version for each key."""
RETIRED = tuple(RetiredKey(**entry) for entry in _entries("retired"))
