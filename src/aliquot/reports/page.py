"""Renders `index.html`, one page that needs no other file, no network and no script."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from pathlib import Path
from urllib.parse import quote

import jinja2

from aliquot.reports import coverage
from aliquot.reports import fleet as fleets
from aliquot.reports import usage as usages
from aliquot.reports.text import printable
from aliquot.suite.causes import wording as causes
from aliquot.suite.outcomes import WORST_FIRST, Outcome
from aliquot.suite.runner.coverage_report import covered_in_words
from aliquot.util.trees import Tree
from aliquot.util.wording import count, some

RUNS_SHOWN = 14
GPUS_SHOWN = 4
"""How many of a cluster's healthy GPUs are shown. The others are folded away."""
GAPS_SHOWN, GAPS_LISTED = 5, 200
"""How many gaps in a cluster's coverage are shown, and how many the page has with those that are folded away."""
NODES_SHOWN, SUGGESTIONS_SHOWN = 24, 5
"""How many nodes and suggestions a cluster's usage shows. The others are folded away."""
MARKS = {
    "passed": "✓",
    "conformant": "✓",
    "failed": "✕",
    "violated": "✕",
    "untested": "?",
    "incomplete": "?",
    "known_limit": "≈",
    "not_applicable": "\N{EN DASH}",
    "worse": "▼",
    "better": "▲",
    "neutral": "•",
}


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


def render(fleet: Tree, usage: Tree | None = None) -> str:
    """Return the report's page. Each cluster that is in `usage` also gets the section that draws its cards."""
    return printable(_environment().get_template("index.html").render(fleet=fleet, usage=usage))


def render_usage(usage: Tree) -> str:
    """Return a page that has only each cluster's usage."""
    return printable(_environment().get_template("usage_page.html").render(usage=usage))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("page")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "mib": "{:,}".format,
        "moment": _moment,
        "of": _percent,
        "path": quote,
        "rows": _rows,
        "some": some,
        "spaced": lambda name: name.replace("_", " "),
    }
    environment.globals |= {
        "fleets": fleets,
        "coverages": coverage,
        "causes": causes,
        "usages": usages,
        "nodes_shown": NODES_SHOWN,
        "suggestions_shown": SUGGESTIONS_SHOWN,
        "gaps_shown": GAPS_SHOWN,
        "gaps_listed": GAPS_LISTED,
        "covered_in_words": covered_in_words,
        "count": count,
        "gpus_of": _gpus,
        "duration": _duration,
        "marks": MARKS,
        "runs_shown": RUNS_SHOWN,
        "gpus_shown": GPUS_SHOWN,
    }
    return environment


def _rank(ceiling: Tree) -> int:
    """Return a sort key that puts the worst try first. A known limit is expected, so it ranks as passed."""
    return WORST_FIRST.index(
        Outcome.PASSED if ceiling["outcome"] == Outcome.KNOWN_LIMIT else ceiling["outcome"]
    )


def _gpus(report: Tree) -> list[Gpu]:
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


def _bar_mib(ceiling: Tree, result: Tree) -> int:
    """Return the memory that a try's bar stands for. Small fractions would be too thin to see on a whole card."""
    is_small = result["evidence"].get("beside_tenants")
    return int(
        ceiling["request_mib"] + ceiling["neighbour"]["request_mib"] if is_small else ceiling["card_mib"]
    )


def _percent(mib: int, card_mib: int) -> str:
    return f"{max(0, min(100, 100 * mib / max(card_mib, 1))):.2f}%"


def _moment(text: str) -> str:
    return f"{datetime.fromisoformat(text):%a %Y-%m-%d %H:%M} UTC"


def _duration(run: Tree) -> str:
    seconds = (
        datetime.fromisoformat(run["finished"]) - datetime.fromisoformat(run["started"])
    ).total_seconds()
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"


def _rows(evidence: Tree) -> Iterator[tuple[str, list[str]]]:
    """Yield each piece of evidence as a label and its lines."""
    for key, value in evidence.items():
        in_mib = "mib" in key.split("_")
        label = " ".join(word for word in key.split("_") if word != "mib")
        if isinstance(value, dict):
            lines = [f"{name}: {_figure(each, in_mib)}" for name, each in value.items()]
        else:
            lines = [_figure(each, in_mib) for each in (value if isinstance(value, list) else [value])]
        yield label, lines or ["none"]


def _figure(value: object, in_mib: bool) -> str:
    if type(value) is int:
        return f"{value:,}" + " MiB" * in_mib
    if value is None:
        return "none"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
