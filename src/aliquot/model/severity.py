"""Defines how bad it is when a conformance check fails."""

from enum import StrEnum


class Severity(StrEnum):
    """How bad a check's failure is, worst first. It decides which alert fires, and never the verdict."""

    CRITICAL = "critical"
    """A tenant is, or may be, uncapped or exposed to another."""
    WARNING = "warning"
    """The cluster differs from its inventory, or work may not be scheduled."""
    INFO = "info"
    """Nobody is affected."""
