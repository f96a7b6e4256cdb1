"""Simulated cards: one accounts file each, in the layout of ``struct card_file`` in ``libcuda/sim.h``."""

import fcntl
import struct
from collections import Counter
from pathlib import Path
from typing import BinaryIO

MIB = 1 << 20
SIMULATED_MARK = " (simulated)"
CONTEXT_MIB = 416
"""What each process's context costs: the figure reported for an A100."""

_HEADER = struct.Struct("=128sQQ24xQ")
_FOREIGN_BYTES_AT = 144
_SLOT = struct.Struct("=224sQ32x")
_SLOTS = 256
_FILE_LOCK = struct.Struct("hhqqi0q")


def offered_mib(label_mib: int) -> int:
    """Return the MiB that CUDA offers on a card with this memory label: 39.5 GiB on a 40 GiB A100."""
    return label_mib - label_mib // 80


def create_card(cards_dir: Path, uuid: str, name: str, label_mib: int) -> None:
    """Make an empty card. Its name gets the simulator's mark. Any user may open it, like a device node."""
    marked = (name.removesuffix(SIMULATED_MARK) + SIMULATED_MARK).encode()
    if len(marked) >= 128:
        raise ValueError(f"the card name {name!r} is too long: the accounts file holds 127 bytes")
    cards_dir.mkdir(parents=True, exist_ok=True)
    card = cards_dir / uuid
    header = _HEADER.pack(marked, offered_mib(label_mib) * MIB, CONTEXT_MIB * MIB, label_mib * MIB)
    card.write_bytes(header + bytes(_SLOTS * _SLOT.size))
    card.chmod(0o666)


def occupy(cards_dir: Path, uuid: str, mib: int) -> None:
    """Charge a card with memory that something outside Kubernetes holds. 0 frees it."""
    with (cards_dir / uuid).open("r+b") as card:
        card.seek(_FOREIGN_BYTES_AT)
        card.write(struct.pack("=Q", mib * MIB))


def usage(cards_dir: Path, uuid: str) -> dict[str, int]:
    """Return the bytes that each container's living processes hold on a card."""
    held: Counter[str] = Counter()
    with (cards_dir / uuid).open("rb") as card:
        for slot, (container, size) in enumerate(_SLOT.iter_unpack(card.read()[_HEADER.size :])):
            if size and _owner_lives(card, slot):
                held[container.partition(b"\0")[0].decode()] += size
    return dict(held)


def used_bytes(cards_dir: Path, uuid: str) -> int:
    """Return all that is in use on a card, inside Kubernetes and outside, without what the driver reserves."""
    with (cards_dir / uuid).open("rb") as card:
        card.seek(_FOREIGN_BYTES_AT)
        foreign: int = struct.unpack("=Q", card.read(8))[0]
    return foreign + sum(usage(cards_dir, uuid).values())


def _owner_lives(card: BinaryIO, slot: int) -> bool:
    answer = fcntl.fcntl(card, fcntl.F_OFD_GETLK, _FILE_LOCK.pack(fcntl.F_WRLCK, 0, 1 + slot, 1, 0))
    return bool(_FILE_LOCK.unpack(answer)[0] != fcntl.F_UNLCK)
