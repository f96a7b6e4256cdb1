"""Makes text that came from a cluster safe for a terminal or a file."""

import re

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Return the text with each character replaced that steers a terminal, or is invalid in XML or UTF-8."""
    return _UNPRINTABLE.sub("\ufffd", text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    """Return the text, made printable, with each run of white space as one space."""
    return " ".join(printable(text).split())
