"""The one exception that the rig raises on purpose, and the one way it runs a program."""

import subprocess
from pathlib import Path


class RigError(Exception):
    """The rig cannot start or go on; the message says why."""


def run(*command: str | Path) -> str:
    """Run a set-up command to its end and return its output, or fail with what it printed."""
    words = [str(word) for word in command]
    result = subprocess.run(words, capture_output=True, text=True, stdin=subprocess.DEVNULL, check=False)
    if result.returncode != 0:
        raise RigError(f"`{' '.join(words)}` exited {result.returncode}: {result.stderr.strip()}")
    return result.stdout
