"""Parses durations such as `7d` or `1h30m`, in the units that Prometheus uses."""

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
