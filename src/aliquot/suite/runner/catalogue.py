"""Lists the checks that `conformance/` declares, without a cluster."""

import runpy
from collections.abc import Callable
from functools import cache

from aliquot.resources import CONFORMANCE
from aliquot.suite.declaration import Check


def bodies() -> dict[Check, Callable[..., None]]:
    """Return the function of every check. Call this before starting threads, as it runs the checks' files."""
    return {
        declaration: value
        for path in sorted(CONFORMANCE.glob("*/test_*.py"))
        for value in runpy.run_path(str(path)).values()
        if isinstance(declaration := getattr(value, "declaration", None), Check)
    }


def checks() -> list[Check]:
    """Return every check, in the order in which they run."""
    return sorted(bodies(), key=lambda check: check.run_order)


@cache
def ids() -> tuple[str, ...]:
    """Return the id of every check."""
    return tuple(check.id for check in checks())
