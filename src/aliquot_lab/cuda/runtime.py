"""Builds the environment in which a process finds its simulated GPUs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from aliquot_lab.cuda import preload
from aliquot_lab.cuda.build import HAMI_LIBRARY, library_dir

Enforcer = Literal["driver", "hami"]

Fault = Literal[
    "unenforced",  # CUDA reports the limit as the total, and nothing enforces it
    "limit-hidden",  # the limit holds, and CUDA reports the whole card
    "per-process",  # each process of a container gets the whole limit
    "first-device-only",  # the limit holds on a container's first device alone
    "limit-in-environment",  # a process with a cleared environment has no limit
    "vmm-uncapped",  # the limit misses cuMemCreate
    "pool-uncapped",  # the limit misses cuMemAllocAsync
    "survivor-uncapped",  # when a process ends, those of its container that started after it lose the limit
    "exec-uncapped",  # a process loses the limit when it replaces its program
    "held-uncounted",  # the limit misses further contexts, a pool's spare memory, and a forked process's memory
    "managed-uncapped",  # HAMi-core's limit misses cuMemAllocManaged
    "leak",  # freed memory stays charged
    "dirty",  # fresh memory holds the pattern that was last written on the card
    "corrupt",  # each refused allocation changes one byte in every other process on the card
    "kill-spreads",  # a process's death ends every context on the card
    "fault-spreads",  # so does a kernel's fault
    "hang",  # the first allocation above 2 MiB never returns
    "crash",  # it kills the process
    "mute",  # from cuInit on, the process's output goes nowhere
]
"""How the library misbehaves in a container."""


def environment(
    cards_dir: Path,
    visible: Sequence[str],
    container: str,
    *,
    limit_mib: int | None = None,
    request_mib: int | None = None,
    enforcer: Enforcer = "driver",
    sm_sharing: bool = False,
    reclaims: bool = True,
    fault: Fault | None = None,
    libvgpu: Path | None = None,
    scratch: Path | None = None,
) -> dict[str, str]:
    """Return the variables for a process that sees these GPU UUIDs. With none, it gets no library at all.

    Pass ``limit_mib`` only when an enforcer really caps the container. The limit holds on each card, summed
    over all processes with the same ``container``. What it holds above ``request_mib`` is borrowed: a
    neighbour that ``reclaims``, and runs short within its own request, has the borrower killed.

    ``libvgpu`` is a build of HAMi-core to preload, and ``scratch`` a folder for its accounting file. The enforcer
    ``hami`` leaves the limit to that library, by default the stand-in, and gives the driver none.
    """
    if not visible:
        return {"CUDA_VISIBLE_DEVICES": ""}  # in case the machine has a real GPU
    variables = {
        "LD_LIBRARY_PATH": str(library_dir()),
        "SIM_GPU_CARDS": str(cards_dir),
        "SIM_GPU_VISIBLE": ",".join(visible),
        "SIM_GPU_CONTAINER": container,
    }
    if libvgpu or enforcer == "hami":
        # The real library cannot be told to misbehave, so the stand-in takes its place while there is a fault.
        library = libvgpu if libvgpu and not fault else library_dir() / HAMI_LIBRARY
        variables |= preload.environment(library, scratch or cards_dir / "containers" / container)
    if limit_mib is not None and enforcer == "hami":
        variables["CUDA_DEVICE_MEMORY_LIMIT"] = f"{limit_mib}m"
    elif limit_mib is not None:
        variables |= {"SIM_GPU_LIMIT_MIB": str(limit_mib), "SIM_GPU_RECLAIMS": str(int(reclaims))}
        if request_mib is not None and request_mib < limit_mib:
            variables["SIM_GPU_REQUEST_MIB"] = str(request_mib)
    if sm_sharing:
        variables["SIM_GPU_SM_SHARING"] = "1"
    if fault:
        variables["SIM_GPU_FAULT"] = fault
    return variables
