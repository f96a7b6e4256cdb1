"""Lists what each upstream release changed from the one before, as the shipped pin sets record it."""

from typing import NamedTuple

from aliquot.upstream import pins


class DefaultChange(NamedTuple):
    """A default that a release changed."""

    component: str
    since: str
    key: str
    before: str
    after: str
    remark: str = ""


DEFAULTS = tuple(DefaultChange(**entry) for entry in pins.upstream_entries("defaults"))
"""These are the defaults that affect GPU sharing, in order of version for each key."""
