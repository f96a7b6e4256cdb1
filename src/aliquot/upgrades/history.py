"""Lists what each upstream release changed from the one before, as the shipped pin sets record it."""

from typing import NamedTuple

from aliquot.upstream import pins
from aliquot.util import versions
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


class UpgradeHazard(NamedTuple):
    """A problem of upgrading across a version, which a fresh install of that version does not have."""

    component: str
    since: str
    what: str


def _entries(section: str) -> list[Tree]:
    return [entry for each in pins.shipped().values() for entry in each.upstream.get(section, ())]


DEFAULTS = tuple(DefaultChange(**entry) for entry in _entries("defaults"))
"""These are the defaults that affect GPU sharing, in order of version for each key."""
RETIRED = tuple(RetiredKey(**entry) for entry in _entries("retired"))
HAZARDS = tuple(UpgradeHazard(**entry) for entry in _entries("hazards"))


def crosses(since: str, old: str | None, new: str | None) -> bool:
    """Return whether exactly one of the two versions is older than `since`."""
    return old is not None and new is not None and versions.below(old, since) != versions.below(new, since)
