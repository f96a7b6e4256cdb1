"""Arranges a report's tries at a limit by GPU for the page, and has their wording."""

from dataclasses import dataclass, field
from textwrap import indent

from aliquot.suite.outcomes import WORST_FIRST, Outcome
from aliquot.util.trees import Tree

NOT_MEASURED = "A probe ran a kernel here. No limit was measured on this GPU."


@dataclass
class Gpu:
    """This is a tested GPU, with the tries at a limit that the page draws for it."""

    node: str
    uuid: str
    name: str
    ceilings: list[Tree] = field(default_factory=list)
    """The tries, each with its `check`, `outcome` and `bar_mib`. The worst comes first."""

    @property
    def is_healthy(self) -> bool:
        return not any(each["outcome"] in (Outcome.FAILED, Outcome.UNTESTED) for each in self.ceilings)

    @property
    def rank(self) -> int:
        return min((_rank(each) for each in self.ceilings), default=len(WORST_FIRST))


def gpus_of(report: Tree) -> list[Gpu]:
    """Return every GPU on which a probe ran a kernel or tried a limit, the worst first."""
    found = {
        (node, device["uuid"]): Gpu(node, device["uuid"], device["name"])
        for node, devices in report["scope"]["devices"].items()
        for device in devices
    }
    for check in sorted(report["checks"], key=lambda check: check["id"] != "memory.past-share"):
        for node, result in check["nodes"].items():
            for each in result.get("ceilings", []):
                gpu = found.setdefault(
                    (node, each["gpu_uuid"]), Gpu(node, each["gpu_uuid"], each["gpu_name"])
                )
                gpu.ceilings.append(
                    each
                    | {"check": check["id"], "outcome": result["outcome"], "bar_mib": _bar_mib(each, result)}
                )
    for gpu in found.values():
        gpu.ceilings.sort(key=_rank)
    return sorted(found.values(), key=lambda gpu: (gpu.rank, gpu.node, -len(gpu.ceilings), gpu.uuid))


def sizes(pod: Tree) -> str:
    return f"request {pod['request_mib']:,} · limit {pod['limit_mib']:,}"


def reached(ceiling: Tree) -> str:
    return (
        f"{'stopped at' if ceiling['stopped'] else 'never stopped, reached'} {ceiling['reached_mib']:,} MiB"
    )


def took(neighbour: Tree) -> str:
    return "idle" if neighbour["took_mib"] is None else f"then took {neighbour['took_mib']:,} MiB"


def as_text(gpu: Gpu) -> str:
    """Return the lines that say all that the GPU's drawing would show."""
    size = f" · {gpu.ceilings[0]['card_mib']:,} MiB" if gpu.ceilings else ""
    tries = "\n".join(map(ceiling_as_text, gpu.ceilings)) or NOT_MEASURED
    return f"{gpu.node}  {gpu.name}{size} · {gpu.uuid}\n{indent(tries, '  ')}"


def ceiling_as_text(ceiling: Tree) -> str:
    other, excess = ceiling["neighbour"], ceiling["reached_mib"] - ceiling["limit_mib"]
    beside = " beside tenants" if ceiling["bar_mib"] != ceiling["card_mib"] else ""
    over = f" ({excess:,} over)" if excess > 0 else ""
    return (
        f"{ceiling['check']}{beside}: {ceiling['outcome'].replace('_', ' ')}\n"
        f"  {ceiling['pod']} {sizes(ceiling)} · {reached(ceiling)}{over}\n"
        f"  {other['pod']} {sizes(other)} · {took(other)}"
    )


def _rank(ceiling: Tree) -> int:
    """Return a sort key that puts the worst try first. A known limit is expected, so it ranks as passed."""
    return WORST_FIRST.index(
        Outcome.PASSED if ceiling["outcome"] == Outcome.KNOWN_LIMIT else ceiling["outcome"]
    )


def _bar_mib(ceiling: Tree, result: Tree) -> int:
    """Return the memory that a try's bar stands for. Small fractions would be too thin to see on a whole card."""
    is_small = result["evidence"].get("beside_tenants")
    return int(
        ceiling["request_mib"] + ceiling["neighbour"]["request_mib"] if is_small else ceiling["card_mib"]
    )
