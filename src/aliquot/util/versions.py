"""Compares version numbers as upstream writes them: `v0.18.9`, `1.1.0-chart`, `615.71.09`, `v1.34.3-eks-1`."""

import re
from functools import lru_cache

Version = tuple[int, int, int]

_NUMBERS = re.compile(r"v?([0-9]{1,99})\.([0-9]{1,99})(?:\.([0-9]{1,99}))?")


@lru_cache(maxsize=256)  # a rule may compare the same version for each node
def parse(text: str | None) -> Version | None:
    """Return the leading numbers of a version, or None for anything else, such as a digest."""
    match = _NUMBERS.match(text or "")
    return (int(match[1]), int(match[2]), int(match[3] or 0)) if match else None


def below(text: str | None, floor: str) -> bool:
    """Return whether `text` is known to be older than `floor`."""
    version, least = parse(text), parse(floor)
    return version is not None and least is not None and version < least


def line(text: str | None) -> str | None:
    """Return the release line of a version: `0.18` for `v0.18.9`."""
    version = parse(text)
    return f"{version[0]}.{version[1]}" if version else None


def same(one: str | None, other: str | None) -> bool:
    """Return whether two versions are equal but for a leading `v`."""
    return one is not None and other is not None and one.removeprefix("v") == other.removeprefix("v")


def crosses(since: str, old: str | None, new: str | None) -> bool:
    """Return whether exactly one of the two versions is older than `since`."""
    return old is not None and new is not None and below(old, since) != below(new, since)
