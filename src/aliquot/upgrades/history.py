"""What each upstream release changed for those who already ran the one before, as the pin sets tell it."""

from typing import NamedTuple

from aliquot.upstream import pins
from aliquot.util import versions
from aliquot.util.trees import Tree


class DefaultChange(NamedTuple):
    component: str
    since: str
    key: str
    before: str
    after: str
    remark: str = ""


class RetiredKey(NamedTuple):
    component: str
    since: str
    key: str
    advice: str = ""


class UpgradeHazard(NamedTuple):
    """A fault of the step across a version, not of the version itself."""

    component: str
    since: str
    what: str


def _entries(section: str) -> list[Tree]:
    return [entry for each in pins.shipped().values() for entry in each.upstream.get(section, ())]


DEFAULTS = tuple(DefaultChange(**entry) for entry in _entries("defaults"))
"""In order of version for each key. The ones that bear on GPU sharing; the charts hold many more."""
RETIRED = tuple(RetiredKey(**entry) for entry in _entries("retired"))
HAZARDS = tuple(UpgradeHazard(**entry) for entry in _entries("hazards"))


def crosses(since: str, old: str | None, new: str | None) -> bool:
    """Whether one of the two versions has a change and the other lacks it."""
    return old is not None and new is not None and versions.below(old, since) != versions.below(new, since)
