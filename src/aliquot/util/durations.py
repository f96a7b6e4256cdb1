"""Parses and writes durations such as `7d` or `1h30m`, in the units that Prometheus uses."""

import re
from datetime import timedelta

_UNITS = {"w": "weeks", "d": "days", "h": "hours", "m": "minutes", "s": "seconds"}
_PART = r"([0-9]{1,6}(?:\.[0-9]+)?)([wdhms])"


def parse(text: str) -> timedelta:
    """Return the duration, or raise ValueError."""
    if not re.fullmatch(f"(?:{_PART}){{1,5}}", text):
        raise ValueError(f"{text!r} is not a duration such as 7d, 36h or 1h30m")
    parts = (timedelta(**{_UNITS[unit]: float(number)}) for number, unit in re.findall(_PART, text))
    return sum(parts, timedelta())


def brief(seconds: float) -> str:
    """Return a duration rounded down to one unit, of which it has at least two: `90s`, `47h`, `3d`."""
    for unit in "dhm":
        if seconds >= 2 * (length := timedelta(**{_UNITS[unit]: 1}).total_seconds()):
            return f"{seconds // length:.0f}{unit}"
    return f"{max(0, int(seconds))}s"
