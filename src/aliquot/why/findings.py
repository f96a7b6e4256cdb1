"""This module declares the rules of a diagnosis, and words their evidence.

A rule's Finding is a BLOCKER for a cause, a NOTE for a wait that will end by itself, and otherwise a WARNING.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from enum import Enum, auto
from types import ModuleType
from typing import Any

from aliquot.model.finding import Finding
from aliquot.util.trees import Tree

LONGEST_QUOTE = 400


class Stage(Enum):
    """How far a pod has come."""

    WAITING = auto()
    BINDING = auto()
    """KAI has chosen a node, and its binder has not yet put the pod there."""
    PLACED = auto()
    DONE = auto()


UNPLACED = (Stage.WAITING, Stage.BINDING)


@dataclass(frozen=True)
class DiagnosisRule:
    """A function that checks a pod or a workload for one cause, and the stages in which it applies."""

    id: str
    check: Callable[[Any], Finding | None]
    stages: tuple[Stage, ...]
    is_final: bool
    """Its finding explains whatever the later rules would find, so they are skipped."""
    is_last_resort: bool
    """It runs only if the earlier rules found nothing but warnings."""


def rule(
    id: str, *stages: Stage, final: bool = False, last_resort: bool = False
) -> Callable[[Callable[[Any], Finding | None]], DiagnosisRule]:
    """Declare a function as a rule. With no stage, it applies in all."""
    return lambda check: DiagnosisRule(id, check, stages or tuple(Stage), final, last_resort)


def rules_of(*modules: ModuleType) -> list[DiagnosisRule]:
    """Return the modules' rules in the order in which they are written."""
    return [each for module in modules for each in vars(module).values() if isinstance(each, DiagnosisRule)]


def quoted(author: str, message: str) -> str:
    """Return another program's message on one line, after its author, and cut short if it is long."""
    line = " ".join(message.split())
    return f"{author}: {line[:LONGEST_QUOTE]}{'...' if len(line) > LONGEST_QUOTE else ''}"


def quote_event(event: Tree) -> str:
    return quoted(f"Event {event.get('reason')}", event.get("message", ""))


def duration(span: timedelta) -> str:
    """Return a duration in the largest unit that gives at least 2, such as `5 min`."""
    seconds = int(span.total_seconds())
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size} {unit}"
    return f"{seconds} s"
