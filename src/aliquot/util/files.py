"""Paths as users write them, and files that others read while we write."""

from pathlib import Path


def resolve(base: Path, text: str | Path) -> Path:
    """A path that is absolute, starts at a home folder, or starts at `base`."""
    try:
        return base / Path(text).expanduser()
    except RuntimeError:  # there is no such user, and so no such file
        return base / text


def write_whole(path: Path, content: str | bytes) -> None:
    """A reader finds the whole file or none."""
    partial = path.with_name(f"{path.name}.partial")
    partial.write_bytes(content.encode() if isinstance(content, str) else content)
    partial.replace(path)
