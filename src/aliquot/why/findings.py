"""What a rule says, and how a rule is declared."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from enum import Enum, StrEnum, auto
from types import ModuleType
from typing import Any

from aliquot.util.trees import Tree

LONGEST_QUOTE = 400


class Weight(StrEnum):
    CAUSE = "cause"
    NORMAL = "normal"
    """A wait that will end by itself."""
    WARNING = "warning"
    """It does not stop the pod."""


class Stage(Enum):
    """How far a pod has come."""

    WAITING = auto()
    BINDING = auto()
    """KAI has chosen a node, and its binder has not yet put the pod there."""
    PLACED = auto()
    DONE = auto()


UNPLACED = (Stage.WAITING, Stage.BINDING)


@dataclass
class Finding:
    summary: str
    evidence: Sequence[str] = ()
    fix: str = ""
    weight: Weight = Weight.CAUSE
    id: str = ""
    """The rule's. Scripts depend on it, so it never changes."""
    pods: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class DiagnosisRule:
    id: str
    judge: Callable[[Any], Finding | None]
    stages: tuple[Stage, ...]
    is_final: bool
    """It explains whatever the later rules would find."""
    is_last_resort: bool
    """It speaks only if nothing before it has."""


def rule(
    id: str, *stages: Stage, final: bool = False, last_resort: bool = False
) -> Callable[[Callable[[Any], Finding | None]], DiagnosisRule]:
    """Declare a cause. With no stage, it applies in all."""
    return lambda judge: DiagnosisRule(id, judge, stages or tuple(Stage), final, last_resort)


def rules_of(*modules: ModuleType) -> list[DiagnosisRule]:
    return [each for module in modules for each in vars(module).values() if isinstance(each, DiagnosisRule)]


def quoted(who: str, words: str) -> str:
    """Another program's message, on one line."""
    line = " ".join(words.split())
    return f"{who}: {line[:LONGEST_QUOTE]}{'...' if len(line) > LONGEST_QUOTE else ''}"


def told(event: Tree) -> str:
    return quoted(f"Event {event.get('reason')}", event.get("message", ""))


def lasting(span: timedelta) -> str:
    seconds = int(span.total_seconds())
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size} {unit}"
    return f"{seconds} s"
