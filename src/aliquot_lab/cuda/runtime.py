"""What a simulated container runtime gives a process so that it finds its GPUs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from aliquot_lab.cuda.build import library_dir

Enforcer = Literal["driver", "hami"]

Fault = Literal["unenforced", "corrupt", "hang", "crash"]
"""How the library misbehaves in one process.

unenforced: CUDA reports the limit as the total, and nothing enforces it.
corrupt: each refused allocation changes one byte in the memory of every other process on the card.
hang, crash: the first allocation above 2 MiB never returns, or kills the process.
"""


def environment(
    cards_dir: Path,
    visible: Sequence[str],
    container: str,
    *,
    limit_mib: int | None = None,
    enforcer: Enforcer = "driver",
    fault: Fault | None = None,
) -> dict[str, str]:
    """The variables for a process that sees these GPU UUIDs. With none, it gets no library at all.

    Pass ``limit_mib`` only when an enforcer really caps the container. The limit holds on each card, summed
    over all processes with the same ``container``.
    """
    if not visible:
        return {}
    variables = {
        "LD_LIBRARY_PATH": str(library_dir()),
        "SIM_GPU_CARDS": str(cards_dir),
        "SIM_GPU_VISIBLE": ",".join(visible),
        "SIM_GPU_CONTAINER": container,
    }
    if limit_mib is not None:
        variables |= {"SIM_GPU_LIMIT_MIB": str(limit_mib), "SIM_GPU_ENFORCER": enforcer}
    if fault:
        variables["SIM_GPU_FAULT"] = fault
    return variables
