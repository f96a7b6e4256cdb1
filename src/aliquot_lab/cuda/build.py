"""Compiles the stand-in library into the cache, once for each version of its sources."""

import hashlib
import platform
import shutil
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from aliquot_lab.binaries import conda_prefix
from aliquot_lab.cache import cache_dir, exclusive
from aliquot_lab.errors import LabError

SOURCES = Path(__file__).parent / "libcuda"
LIBRARY = "libcuda.so.1"
_FLAGS = (
    "-std=gnu11",
    "-O2",
    "-shared",
    "-fPIC",
    "-pthread",
    "-fvisibility=hidden",
    f"-Wl,-soname,{LIBRARY}",
)
_CONDA_GCC = "14.3.0"


class BuildError(LabError):
    """The stand-in library could not be compiled."""


@cache
def library_dir() -> Path:
    """The folder that holds ``libcuda.so.1``."""
    digest = hashlib.sha256(" ".join([*_FLAGS, platform.machine()]).encode())
    for source in sorted(SOURCES.iterdir()):
        digest.update(source.read_bytes())
    directory = cache_dir() / f"libcuda-{digest.hexdigest()[:12]}"
    directory.mkdir(parents=True, exist_ok=True)
    with exclusive(directory / ".lock"):
        if not (directory / LIBRARY).exists():
            compile_library(directory / "partial")
            (directory / "partial").rename(directory / LIBRARY)
    return directory


def compile_library(target: Path, extra_flags: Sequence[str] = ()) -> None:
    """Compile the sources with ``cc`` from PATH or, where there is none, with conda-forge's GCC."""
    compiler = shutil.which("cc") or _conda_compiler()
    command = [compiler, *_FLAGS, *extra_flags, *sorted(map(str, SOURCES.glob("*.c"))), "-o", str(target)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise BuildError(f"{compiler} could not compile the stand-in CUDA library:\n{result.stderr}")


def _conda_compiler() -> str:
    machine = platform.machine()
    package = "gcc_impl_linux-64" if machine == "x86_64" else f"gcc_impl_linux-{machine}"
    return str(conda_prefix(package, _CONDA_GCC) / "bin" / f"{machine}-conda-linux-gnu-gcc")
