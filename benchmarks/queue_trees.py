"""`aliquot validate` on queue trees of several shapes, each at two sizes.

The command's start is most of the time for the smaller tree, so a row gives the time for two queues alone.
"""

import json
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.measuring import BIN, BenchmarkError, Row, Sample, measure, median

QUEUES = 3000
MOST_GROWTH = 10
SHAPES: dict[str, Callable[[int, int], str]] = {
    "under one parent": lambda number, _: "q0" if number else "",
    "in a chain": lambda number, _: f"q{number - 1}" if number else "",
    "in a cycle": lambda number, size: f"q{(number + 1) % size}",
    "with misspelt parents": lambda number, _: f"qq{number}",
    "as manifests with no limits": lambda number, _: f"q{(number - 1) // 10}" if number else "",
}
"""Each shape gives a queue's parent, from its number and the number of queues."""


def run(folder: Path, repeats: int) -> Iterator[Row]:
    start = _validate(folder, "under one parent", 2, repeats)
    yield Row("`aliquot validate`, two queues", f"{start.cpu_seconds:.2f} s of CPU", "", None)
    for shape in SHAPES:
        small, large = (_validate(folder, shape, size, repeats) for size in (QUEUES // 10, QUEUES))
        growth = large.cpu_seconds / small.cpu_seconds
        measured = f"{large.cpu_seconds:.2f} s of CPU against {small.cpu_seconds:.2f} s: {growth:.1f}x"
        work = f"`aliquot validate`, {QUEUES:,} queues {shape} against a tenth"
        yield Row(work, measured, f"{MOST_GROWTH}x", growth <= MOST_GROWTH)


def _validate(folder: Path, shape: str, size: int, repeats: int) -> Sample:
    command: list[str | Path] = [BIN / "aliquot", "validate", "--json", "-i", _write(folder, shape, size)]
    samples = [measure(command, exits=(0, 2)) for _ in range(repeats)]
    # Only the last queue has a quota above its limit, which only a check of the whole tree finds.
    if any(f"quota of q{size - 1}, 2 GPUs, is above its limit" not in sample.output for sample in samples):
        raise BenchmarkError(f"validate did not reach the last of {size} queues {shape}.")
    return median(samples)


def _write(folder: Path, shape: str, size: int) -> Path:
    queues, manifests = [], []
    for number in range(size):
        name, parent = f"q{number}", SHAPES[shape](number, size)
        gpu = {"quota": 2 if number == size - 1 else 1, "limit": 1}
        queues.append({"name": name, "gpu": gpu} | ({"parent": parent} if parent else {}))
        spec = {"parentQueue": parent, "resources": {"gpu": gpu}}
        manifests.append(
            {"apiVersion": "scheduling.run.ai/v2", "kind": "Queue", "metadata": {"name": name}, "spec": spec}
        )
    (folder / "queues.json").write_text(json.dumps({"kind": "List", "items": manifests}))
    host = {"aliquot_context": "a", "aliquot_pins": "2026-12", "aliquot_sharing_mode": "NvFractions"}
    declared = (
        {"aliquot_queue_files": ["queues.json"]} if "manifests" in shape else {"aliquot_queues": queues}
    )
    (folder / "hosts.json").write_text(json.dumps({"gpu_clusters": {"hosts": {"a": host | declared}}}))
    return folder / "hosts.json"
