"""Errors and warnings about a user's input, collected so that all are reported at once."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal

from aliquot.errors import InputError


@dataclass(frozen=True)
class Problem:
    severity: Literal["error", "warning"]
    cluster: str
    where: str
    """The variable, or the file and the field in it."""
    message: str

    def __str__(self) -> str:
        return f"{self.cluster}: {self.severity}: {self.where}: {self.message}"


class Problems:
    """The problems found in one cluster's input."""

    def __init__(self, cluster: str) -> None:
        self.cluster = cluster
        self._found: dict[Problem, None] = {}

    def __iter__(self) -> Iterator[Problem]:
        return iter(self._found)

    def error(self, where: str, message: str) -> None:
        self._found[Problem("error", self.cluster, where, message)] = None

    def warn(self, where: str, message: str) -> None:
        self._found[Problem("warning", self.cluster, where, message)] = None

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self if problem.severity == "error"]

    @property
    def warnings(self) -> list[Problem]:
        return [problem for problem in self if problem.severity == "warning"]

    def as_error(self) -> InputError:
        return InputError("\n".join(map(str, self.errors)))


def did_you_mean(word: object, choices: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence that offers the nearest choice, with a leading space; empty if none is near."""
    by_folded = {choice.casefold(): choice for choice in choices}
    near = get_close_matches(str(word).casefold(), by_folded, n=1, cutoff=cutoff)
    return f" Did you mean {by_folded[near[0]]}?" if near else ""
