"""Reads the checks that the user skips, with `--skip` or `aliquot_skip_checks`."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase

from aliquot.errors import InputError
from aliquot.util.wording import did_you_mean

VARIABLE = "aliquot_skip_checks"
DEFAULT_REASON = "--skip named it"


def parse_skips(arguments: Iterable[str]) -> dict[str, str]:
    """Return the reason for each `ID[=REASON]` of `--skip`, or raise InputError."""
    skips = {}
    for argument in arguments:
        pattern, equals, reason = (part.strip() for part in argument.partition("="))
        if not pattern or (equals and not reason):
            raise InputError(f"--skip {argument}: write a check's id or a pattern, or ID=REASON")
        skips[pattern] = reason or DEFAULT_REASON
    return skips


def skip_reason(skips: Mapping[str, str], check_id: str) -> str | None:
    """Return the reason for skipping a check, or None. The entry with its exact id wins over a pattern."""
    matching = (reason for pattern, reason in skips.items() if fnmatchcase(check_id, pattern))
    return skips.get(check_id) or next(matching, None)


def unmatched(patterns: Iterable[str], ids: Collection[str]) -> Iterator[str]:
    """Yield a message, with a suggestion, for each pattern that matches none of the ids."""
    areas = {f"{check_id.partition('.')[0]}.*" for check_id in ids}
    for pattern in patterns:
        if not any(fnmatchcase(check_id, pattern) for check_id in ids):
            hint = " Give each id by itself." if "," in pattern else did_you_mean(pattern, [*ids, *areas])
            yield f"{pattern}: no check has such an id.{hint}"
