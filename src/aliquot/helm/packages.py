"""Computes a chart package's digest, and unpacks it."""

import hashlib
import tarfile
from pathlib import Path


def digest_of(package: Path) -> str:
    """Return the package's digest, which is that of its layer in a registry. A manifest's changes with each push."""
    return f"sha256:{hashlib.sha256(package.read_bytes()).hexdigest()}"


def unpack(package: Path, folder: Path) -> Path:
    """Unpack a package's regular files and return the chart's folder. Raise ValueError for a bad archive."""
    # tarfile's own `filter="data"` needs Python 3.11.4, and Debian 12 has 3.11.2.
    chart = folder.resolve() / "chart"
    try:
        with tarfile.open(package) as archive:
            for member in archive:
                target = (chart / member.name.removeprefix("./").partition("/")[2]).resolve()
                if not target.is_relative_to(chart):
                    raise ValueError(f"it holds the path {member.name}")
                if member.isfile() and (content := archive.extractfile(member)):
                    target.parent.mkdir(parents=True, exist_ok=True)
                    target.write_bytes(content.read())
    except (tarfile.TarError, EOFError, OSError) as error:
        raise ValueError(str(error)) from None
    return chart
