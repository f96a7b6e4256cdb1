"""Collects errors and warnings about a user's input, so that all are reported at once."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from aliquot.errors import InputError
from aliquot.util.masking import concealed


@dataclass(frozen=True)
class Problem:
    """An error or a warning about one variable or file of a cluster."""

    severity: Literal["error", "warning"]
    cluster: str
    where: str
    """The variable, or the file and the field in it."""
    message: str
    origin: str | None = None
    """The file and line that set the variable."""

    def __str__(self) -> str:
        origin = f" ({self.origin})" if self.origin else ""
        return f"{self.cluster}: {self.severity}: {self.where}: {self.message}{origin}"


class Problems:
    """The problems found in one cluster's input."""

    def __init__(self, cluster: str) -> None:
        self.cluster = cluster
        self.origins: dict[str, str] = {}
        self.error_count = 0
        self._found: dict[Problem, None] = {}

    def __iter__(self) -> Iterator[Problem]:
        return iter(self._found)

    def error(self, where: str, message: str) -> None:
        self._add("error", where, message)

    def warn(self, where: str, message: str) -> None:
        self._add("warning", where, message)

    def _add(self, severity: Literal["error", "warning"], where: str, message: str) -> None:
        variable = re.split(r"\W", where, maxsplit=1)[0]
        problem = Problem(severity, self.cluster, where, concealed(message), self.origins.get(variable))
        self.error_count += severity == "error" and problem not in self._found
        self._found[problem] = None

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self if problem.severity == "error"]

    @property
    def warnings(self) -> list[Problem]:
        return [problem for problem in self if problem.severity == "warning"]

    def as_error(self) -> InputError:
        """Return an InputError that lists every error."""
        return InputError("\n".join(map(str, self.errors)))
