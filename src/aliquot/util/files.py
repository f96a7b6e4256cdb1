"""Resolves the paths that users write, and writes files atomically."""

from pathlib import Path


def resolve(base: Path, text: str | Path) -> Path:
    """Return a path with `~` expanded, and joined to `base` if it is relative."""
    try:
        return base / Path(text).expanduser()
    except RuntimeError:  # there is no such user, and so no such file
        return base / text


def write_atomically(path: Path, content: str | bytes) -> None:
    """Write a file atomically, so that a reader never finds a part of it."""
    partial = path.with_name(f"{path.name}.partial")
    partial.write_bytes(content.encode() if isinstance(content, str) else content)
    partial.replace(path)
