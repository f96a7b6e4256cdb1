"""Loads HAMi-core into a container's Python processes, as the isolator's ``/etc/ld.so.preload`` does."""

import shlex
import sys
from pathlib import Path

from aliquot_lab.cuda.build import HAMI_LIBRARY, library_dir
from aliquot_lab.errors import LabError


def environment(library: Path, scratch: Path) -> dict[str, str]:
    """Return the variables that preload ``library``, with its accounting file in the folder ``scratch``.

    A preload file also reaches a process whose environment was cleared. To do the same without a file system
    for each container, ``sys.executable`` becomes a script that sets the variables again and then runs Python.
    """
    scratch.mkdir(parents=True, exist_ok=True)
    launcher, link = scratch / "python-with-preload", scratch / HAMI_LIBRARY
    link.unlink(missing_ok=True)
    link.symlink_to(library)
    variables = {
        # LD_PRELOAD cannot hold a path with a space in it, so the loader finds the library by its name.
        "LD_PRELOAD": HAMI_LIBRARY,
        "LD_LIBRARY_PATH": f"{scratch}:{library_dir()}",
        # HAMi-core opens itself by this name (src/libvgpu.c), and otherwise looks in /usr/local/vgpu.
        "CUDA_REDIRECT": str(library),
        "CUDA_DEVICE_MEMORY_SHARED_CACHE": str(scratch / "cudevshr.cache"),
        "PYTHONEXECUTABLE": str(launcher),
    }
    assignments = shlex.join(f"{name}={value}" for name, value in variables.items())
    python = shlex.quote(str(Path(sys.executable).resolve()))
    launcher.write_text(f'#!/bin/sh\nexport {assignments}\nexec {python} "$@"\n')
    launcher.chmod(0o755)
    return variables


def is_binary(library: Path) -> bool:
    """Return whether a file begins as the loader expects of a library."""
    with library.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def checked(library: Path) -> Path:
    """Return the absolute path of a user's ``libvgpu.so``, or say why the loader would pass it over."""
    try:
        if is_binary(library):
            return library.resolve()
    except OSError as error:
        raise LabError(f"Cannot read {library}: {error.strerror}.") from error
    raise LabError(f"{library} is not a shared library. Copy libvgpu.so out of the HAMi isolator's image.")
