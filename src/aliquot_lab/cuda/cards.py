"""Simulated cards: one accounts file each, in the layout of ``struct card_file`` in ``libcuda/sim.h``."""

import struct
from pathlib import Path

MIB = 1 << 20
SIMULATED_MARK = " (simulated)"
CONTEXT_MIB = 416
"""What each process's context costs: the figure reported for an A100."""

_HEADER = struct.Struct("=128sQQQ")
_SLOTS_BYTES = 256 * 256


def offered_mib(label_mib: int) -> int:
    """What CUDA offers on a card with this memory label. A real 40 GiB A100 offers about 39.5 GiB."""
    return label_mib - label_mib // 80


def create_card(cards_dir: Path, uuid: str, name: str, label_mib: int) -> None:
    """Make an empty card. Its name gets the simulator's mark. Any user may open it, like a device node."""
    marked = (name.removesuffix(SIMULATED_MARK) + SIMULATED_MARK).encode()
    if len(marked) >= 128:
        raise ValueError(f"the card name {name!r} is too long: the accounts file holds 127 bytes")
    cards_dir.mkdir(parents=True, exist_ok=True)
    card = cards_dir / uuid
    header = _HEADER.pack(marked, offered_mib(label_mib) * MIB, CONTEXT_MIB * MIB, 0)
    card.write_bytes(header + bytes(_SLOTS_BYTES))
    card.chmod(0o666)
