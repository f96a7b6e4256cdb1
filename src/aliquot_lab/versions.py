"""Version numbers as they appear in image tags and labels."""

import re

Version = tuple[int, ...]


def parse_version(text: str) -> Version:
    """``v1.20.1-ubi9`` gives (1, 20, 1). Text that is no version gives (), which sorts before all."""
    match = re.match(r"v?(\d+(?:\.\d+)+)", text)
    return tuple(int(part) for part in match[1].split(".")) if match else ()
