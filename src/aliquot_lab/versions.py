"""Version numbers as they appear in image tags and labels."""

import re

Version = tuple[int, ...]


def parse_version(text: str) -> Version:
    """Return (1, 20, 1) for ``v1.20.1-ubi9``, and (), which sorts first, for text that is no version."""
    match = re.match(r"v?(\d+(?:\.\d+)+)", text)
    return tuple(int(part) for part in match[1].split(".")) if match else ()
