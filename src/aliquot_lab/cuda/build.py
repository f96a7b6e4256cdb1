"""Compiles the stand-in library into the cache, once for each version of its sources."""

import asyncio
import fcntl
import hashlib
import os
import platform
import shutil
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path

SOURCES = Path(__file__).parent / "libcuda"
LIBRARY = "libcuda.so.1"
_FLAGS = ("-std=gnu11", "-O2", "-shared", "-fPIC", "-fvisibility=hidden", f"-Wl,-soname,{LIBRARY}")
_CONDA_COMPILERS = {"x86_64": "gcc_impl_linux-64 14.*", "aarch64": "gcc_impl_linux-aarch64 14.*"}


class BuildError(Exception):
    """The stand-in library could not be compiled."""


@cache
def library_dir() -> Path:
    """The folder that holds ``libcuda.so.1``."""
    digest = hashlib.sha256(" ".join([*_FLAGS, platform.machine()]).encode())
    for source in sorted(SOURCES.iterdir()):
        digest.update(source.read_bytes())
    directory = _cache_dir() / f"libcuda-{digest.hexdigest()[:12]}"
    directory.mkdir(parents=True, exist_ok=True)
    with (_cache_dir() / "libcuda.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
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


def _cache_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "aliquot"


def _conda_compiler() -> str:
    machine = platform.machine()
    prefix = _cache_dir() / "gcc"
    if not (prefix / "complete").exists():
        try:
            asyncio.run(_install(_CONDA_COMPILERS[machine], prefix))
        except Exception as error:  # rattler's errors share no base class
            raise BuildError(
                f"there is no cc on PATH, and installing GCC from conda-forge failed: {error}. "
                "Install a C compiler and try again."
            ) from error
        (prefix / "complete").touch()
    return str(prefix / "bin" / f"{machine}-conda-linux-gnu-gcc")


async def _install(spec: str, prefix: Path) -> None:
    import rattler

    records = await rattler.solve(["conda-forge"], [spec], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)
