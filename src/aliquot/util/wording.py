"""Formats counts, lists of names, tables and suggestions for messages."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches


def count(number: int, noun: str) -> str:
    """Return the number with its noun, in the plural unless it is 1."""
    return f"{number} {noun}{'' if number == 1 else 's'}"


def some(names: Iterable[str], most: int = 8) -> str:
    """Return the names sorted and joined by commas, with a count in place of those past `most`."""
    ordered = sorted(names)
    rest = f" and {len(ordered) - most} more" if len(ordered) > most else ""
    return ", ".join(ordered[:most]) + rest


def did_you_mean(word: object, choices: Iterable[str], cutoff: float = 0.6) -> str:
    """Return a sentence that suggests the nearest choice, with a leading space, or an empty string if none is near."""
    by_folded = {choice.casefold(): choice for choice in choices}
    near = get_close_matches(str(word).casefold(), by_folded, n=1, cutoff=cutoff)
    return f" Did you mean {by_folded[near[0]]}?" if near else ""


def columns(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return the rows as lines, with their cells aligned on the left."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
