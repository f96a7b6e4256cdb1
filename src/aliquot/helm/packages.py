"""Chart packages: their digest, and their files."""

import hashlib
import tarfile
from pathlib import Path


def digest_of(package: Path) -> str:
    """It is also the digest of the chart's layer in a registry. A manifest's would change with each `helm push`."""
    return f"sha256:{hashlib.sha256(package.read_bytes()).hexdigest()}"


def unpack(package: Path, folder: Path) -> Path:
    """The chart's folder, with the archive's plain files and nothing outside it. ValueError for a bad archive."""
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
