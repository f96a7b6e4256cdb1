"""How a check declares itself."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import pytest

from aliquot.modes import Mode
from aliquot.suite.promises import EVERY_MODE

_Body = TypeVar("_Body", bound=Callable[..., None])


@dataclass(frozen=True)
class Check:
    id: str
    """`area.name`. Reports and scripts depend on it, so it never changes."""
    claim: str
    modes: frozenset[Mode] = EVERY_MODE
    proves_enforcement: bool = False


def check(
    id: str, claim: str, *, modes: frozenset[Mode] = EVERY_MODE, proves_enforcement: bool = False
) -> Callable[[_Body], _Body]:
    """Declare a test function to be a conformance check. In other modes it is `not_applicable`."""

    def declare(body: _Body) -> _Body:
        vars(body)["declaration"] = Check(id, claim, modes, proves_enforcement)
        return body

    return declare


def declared(item: pytest.Item) -> Check | None:
    return getattr(item.function, "declaration", None) if isinstance(item, pytest.Function) else None
