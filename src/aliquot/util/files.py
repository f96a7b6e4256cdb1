"""Resolves the paths that users write, and writes files atomically."""

from pathlib import Path
from typing import BinaryIO


def resolve(base: Path, text: str | Path) -> Path:
    """Return a path with `~` expanded, and joined to `base` if it is relative."""
    try:
        return base / Path(text).expanduser()
    except RuntimeError:  # there is no such user, and so no such file
        return base / text


def is_file(path: Path) -> bool:
    """Return whether a file is there. Unlike `Path.is_file`, this does not raise for a name that is too long."""
    try:
        return path.is_file()
    except OSError:
        return False


def write_atomically(path: Path, content: str | bytes, *, is_private: bool = False) -> None:
    """Write a file atomically, so that a reader never finds a part of it. Only its owner can read a private one."""
    partial = path.with_name(f"{path.name}.partial")
    with open_private(partial) if is_private else partial.open("wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
    partial.replace(path)


def open_private(path: Path) -> BinaryIO:
    """Open an empty file for writing and reading, which only its owner can read, whatever was at that path."""
    path.unlink(missing_ok=True)  # Someone may already have the old file open.
    path.touch(0o600, exist_ok=False)
    return path.open("w+b")
