"""`aliquot queues` shows the tree of KAI's queues, with the bookings, quota and limit of each."""

import json
from argparse import Namespace
from collections.abc import Iterator, Mapping
from fractions import Fraction

from aliquot.cli.source import read_source, show
from aliquot.errors import ClusterError
from aliquot.kube import kinds
from aliquot.model import exit_codes, queues
from aliquot.model.queues import RESOURCES, UNLIMITED
from aliquot.util.trees import Tree
from aliquot.why.collection import gather_queues
from aliquot.why.live_queues import NAMES, LiveQueue, ancestry, read_queues
from aliquot.why.output import printable
from aliquot.why.snapshot import NotInSnapshot

_UNITS = {"gpu": Fraction(1), "cpu": Fraction(1000), "memory": Fraction(2**30, 10**6)}
"""GPUs, cores and GiB, each in KAI's units."""
_HEADINGS = {"gpu": "GPUs", "cpu": "CPU cores", "memory": "Memory GiB"}
_COLUMNS = {"used": "BOOKED", "quota": "QUOTA", "limit": "LIMIT"}
"""The heading for each key of the JSON. KAI knows what pods have booked, and `aliquot usage` what they use."""


def run(arguments: Namespace) -> int:
    source = read_source(arguments, lambda cluster, _: gather_queues(cluster))
    try:
        tree = read_queues(source.snapshot.list(kinds.QUEUE))
    except NotInSnapshot as unseen:
        raise ClusterError(f"{source.name}: could not see {unseen}") from None
    is_complete = source.snapshot.is_complete(kinds.QUEUE)
    rows = [_row(queue, depth, tree, is_complete) for queue, depth in _walk(tree)]
    if arguments.json:
        print(json.dumps({"format_version": 1, "source": source.name, "queues": rows}, indent=2))
    else:
        show("\n".join(map(printable, _table(rows))) if rows else f"{source.name} has no KAI queues.")
    return exit_codes.OK


def _walk(tree: Mapping[str, LiveQueue]) -> Iterator[tuple[LiveQueue, int]]:
    """Yield each queue with its depth, parents first. Orphans and cycles come last, as if they were roots."""
    listed: set[str] = set()
    for root in sorted(tree.values(), key=lambda each: (each.parent in tree, bool(each.parent), each.name)):
        waiting = [(root, 0)]
        while waiting:
            queue, depth = waiting.pop()
            if queue.name not in listed:
                listed.add(queue.name)
                yield queue, depth
                waiting += [(tree[name], depth + 1) for name in reversed(queue.children) if name in tree]


def _row(queue: LiveQueue, depth: int, tree: Mapping[str, LiveQueue], is_complete: bool) -> Tree:
    def human(resource: str, amount: Fraction) -> float | str:
        return "unlimited" if amount == UNLIMITED else round(float(amount / _UNITS[resource]), 3)

    return {
        "name": queue.name,
        "parent": queue.parent,
        "depth": depth,
        "takes_pods": not queue.children,
        "priority": queue.priority,
        **{
            resource: {
                "used": human(resource, share.used),
                "non_preemptible": human(resource, share.non_preemptible),
                "requested": human(resource, share.requested),
                "quota": human(resource, share.quota),
                "limit": human(resource, share.limit),
                "weight": float(share.weight),
            }
            for resource, share in queue.shares.items()
        },
        "warnings": list(_warnings(queue, tree, is_complete)),
    }


def _warnings(queue: LiveQueue, tree: Mapping[str, LiveQueue], is_complete: bool) -> Iterator[str]:
    if queue.parent and queue.parent not in tree:
        fate = "does not exist, so KAI ignores it and all below it" if is_complete else "is not in the files"
        yield f"its parent {queue.parent} {fate}"
    if ancestry(queue.name, tree)[-1].parent == queue.name:
        yield "it is its own ancestor"
    if closed := [NAMES[resource] for resource in RESOURCES if queue.shares[resource].limit == 0]:
        yield f"no pod that asks for {' or '.join(closed)} can run in it: a limit that is left out is 0"
    for resource, share in queue.shares.items():
        above = parent.shares[resource].limit if (parent := tree.get(queue.parent or "")) else UNLIMITED
        if 0 < above < share.limit:
            yield f"its parent's {NAMES[resource]} limit, {queues.describe(resource, above)}, is below its own"


def _table(rows: list[Tree]) -> Iterator[str]:
    def cell(value: float | str) -> str:
        return value if isinstance(value, str) else f"{value:.3f}".rstrip("0").rstrip(".")

    cells = [["QUEUE", *(word for _ in RESOURCES for word in _COLUMNS.values()), "GPUS WAITING"]]
    for row in rows:
        figures = [row[resource][column] for resource in RESOURCES for column in _COLUMNS]
        waiting = max(row["gpu"]["requested"] - row["gpu"]["used"], 0)
        cells.append(["  " * row["depth"] + row["name"], *map(cell, [*figures, waiting])])
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    spans = [sum(widths[start : start + 3]) + 4 for start in (1, 4, 7)]
    titles = (f" {_HEADINGS[each]} ".center(span, "-") for each, span in zip(RESOURCES, spans, strict=True))
    yield "  ".join([" " * widths[0], *titles])
    for name, *rest in cells:
        yield "  ".join([name.ljust(widths[0]), *map(str.rjust, rest, widths[1:])])
    if warnings := [f"warning: {row['name']}: {warning}" for row in rows for warning in row["warnings"]]:
        yield from ["", *warnings]
