"""Compiles the stand-in libraries into the cache, once for each version of their sources."""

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

_HERE = Path(__file__).parent
SOURCES, NVML_SOURCES, HAMI_SOURCES = _HERE / "libcuda", _HERE / "libnvml", _HERE / "libvgpu"
LIBRARY, NVML_LIBRARY, HAMI_LIBRARY = "libcuda.so.1", "libnvidia-ml.so.1", "libvgpu.so"
# With -Bsymbolic, a library's calls to itself stay out of a preloaded library's reach, as the real driver's do.
_FLAGS = ("-std=gnu11", "-O2", "-shared", "-fPIC", "-pthread", "-fvisibility=hidden", "-Wl,-Bsymbolic")
_CONDA_GCC = "14.3.0"


@cache
def library_dir() -> Path:
    """Return the folder that holds the stand-ins for the CUDA driver, NVML and HAMi-core."""
    digest = hashlib.sha256(" ".join([*_FLAGS, platform.machine()]).encode())
    for folder in (SOURCES, NVML_SOURCES, HAMI_SOURCES):
        for source in sorted(folder.iterdir()):
            digest.update(source.read_bytes())
    directory = cache_dir() / f"libcuda-{digest.hexdigest()[:12]}"
    directory.mkdir(parents=True, exist_ok=True)
    with exclusive(directory / ".lock"):
        if not (directory / HAMI_LIBRARY).exists():
            compile_library(directory / LIBRARY)
            compile_nvml(directory / NVML_LIBRARY)
            compile_hami(directory / "partial", directory)
            (directory / "partial").rename(directory / HAMI_LIBRARY)
    return directory


def compile_library(target: Path, extra_flags: Sequence[str] = ()) -> None:
    """Compile the stand-in for the CUDA driver."""
    _compile(LIBRARY, sorted(SOURCES.glob("*.c")), target, extra_flags)


def compile_nvml(target: Path, extra_flags: Sequence[str] = ()) -> None:
    """Compile the stand-in for NVML, which reads the same cards as the driver."""
    sources = [*sorted(NVML_SOURCES.glob("*.c")), SOURCES / "settings.c", SOURCES / "accounts.c"]
    _compile(NVML_LIBRARY, sources, target, extra_flags)


def compile_hami(target: Path, driver_dir: Path, extra_flags: Sequence[str] = ()) -> None:
    """Compile the stand-in for HAMi-core. Like the real one, it cannot load without the driver's libraries."""
    sources = [*sorted(HAMI_SOURCES.glob("*.c")), SOURCES / "settings.c"]
    _compile(HAMI_LIBRARY, [*sources, driver_dir / LIBRARY, driver_dir / NVML_LIBRARY], target, extra_flags)


def _compile(soname: str, inputs: Sequence[Path], target: Path, extra_flags: Sequence[str]) -> None:
    """Compile a shared library with ``cc`` from PATH or, where there is none, with conda-forge's GCC."""
    compiler = shutil.which("cc") or _conda_compiler()
    flags = [*_FLAGS, f"-Wl,-soname,{soname}", *extra_flags]
    command = [compiler, *flags, *map(str, inputs), "-ldl", "-o", str(target)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise LabError(f"{compiler} could not compile the stand-in {soname}:\n{result.stderr}")


def _conda_compiler() -> str:
    machine = platform.machine()
    package = "gcc_impl_linux-64" if machine == "x86_64" else f"gcc_impl_linux-{machine}"
    return str(conda_prefix(package, _CONDA_GCC) / "bin" / f"{machine}-conda-linux-gnu-gcc")
