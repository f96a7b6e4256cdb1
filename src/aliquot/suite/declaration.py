"""How a check declares itself."""

from dataclasses import dataclass

import pytest

from aliquot.modes import Mode
from aliquot.suite.promises import EVERY_MODE

MARKER = "check"


@dataclass(frozen=True)
class Check:
    id: str
    """`area.name`. Reports and scripts depend on it, so it never changes."""
    claim: str
    modes: frozenset[Mode] = EVERY_MODE
    proves_enforcement: bool = False


def check(
    id: str, claim: str, *, modes: frozenset[Mode] = EVERY_MODE, proves_enforcement: bool = False
) -> pytest.MarkDecorator:
    """Mark a test function as a conformance check. In other modes it is `not_applicable`."""
    marker: pytest.MarkDecorator = getattr(pytest.mark, MARKER)
    return marker.with_args(Check(id, claim, modes, proves_enforcement))


def declared(item: pytest.Item) -> Check | None:
    marker = item.get_closest_marker(MARKER)
    return marker.args[0] if marker else None
