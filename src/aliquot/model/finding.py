"""A Finding is something wrong or worth knowing, together with the next step for whoever reads it."""

from dataclasses import dataclass
from enum import StrEnum


class Level(StrEnum):
    """How much a finding matters."""

    BLOCKER = "blocker"
    """It stops the run, or the pod, until someone acts."""
    WARNING = "warning"
    """It stops nothing, but someone should look at it."""
    NOTE = "note"
    """It needs no action."""


@dataclass(frozen=True)
class Finding:
    """What was seen and what to do about it. Preflight, `aliquot why` and the suite all report these."""

    message: str
    """The object, what was expected and what was seen."""
    next_step: str = ""
    level: Level = Level.BLOCKER
    pool: str | None = None
    details: tuple[str, ...] = ()
    """The evidence, one line for each piece."""
    id: str = ""
    """The id of the rule or check that found it. Scripts depend on it, so it never changes."""
    objects: tuple[str, ...] = ()
    """The names of the pods or nodes that it is about."""
