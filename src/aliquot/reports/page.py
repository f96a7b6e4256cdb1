"""Renders `index.html`, one page that needs no other file, no network and no script.

A browser takes seconds to read the drawings of a large fleet, even those that are folded away, and almost no time to
read text. So a page has a limited number of drawings, and lists the other GPUs and cards as text with the same figures.
"""

import json
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cache
from pathlib import Path
from urllib.parse import quote

import jinja2

from aliquot.reports import coverage, tested_gpus
from aliquot.reports import fleet as fleets
from aliquot.reports import usage as usages
from aliquot.reports.text import printable
from aliquot.suite.causes import wording as causes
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
MOST_GPUS_DRAWN, MOST_CARDS_DRAWN = 400, 4000
"""About how many tested GPUs, and how many cards of the usage, a page draws. Its clusters share them evenly."""
LARGE_FROM = 1000
"""With so many nodes and tries at a limit, a page is large: its folded tries and gaps in coverage are plain text too,
and a browser lays out only the clusters that are near the screen.
"""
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


def render(fleet: Tree, usage: Tree | None = None) -> str:
    """Return the report's page. Each cluster that is in `usage` also gets the section that draws its cards."""
    gpus = {cluster["cluster"]: tested_gpus.gpus_of(cluster["report"]) for cluster in fleet["clusters"]}
    tries = sum(len(gpu.ceilings) for own in gpus.values() for gpu in own)
    drawn, is_large = _gpus_drawn(gpus), fleets.count_nodes(fleet) + tries >= LARGE_FROM
    return _render("index.html", usage, fleet=fleet, gpus_of=gpus, gpus_drawn=drawn, is_large=is_large)


def render_usage(usage: Tree) -> str:
    """Return a page that has only each cluster's usage."""
    return _render("usage_page.html", usage)


def _render(template: str, usage: Tree | None, **context: object) -> str:
    cards = [len(cluster["cards"]) for cluster in usage["clusters"]] if usage else []
    context |= {"usage": usage, "cards_drawn": _even_share(MOST_CARDS_DRAWN, cards)}
    return printable(_environment().get_template(template).render(context))


def _gpus_drawn(gpus: dict[str, list[tested_gpus.Gpu]]) -> dict[str, int]:
    """Return how many of each cluster's GPUs are drawn. Those that are not healthy have an allowance of their own."""
    unhealthy = {cluster: sum(not gpu.is_healthy for gpu in own) for cluster, own in gpus.items()}
    of_all = _even_share(MOST_GPUS_DRAWN, list(map(len, gpus.values())))
    of_unhealthy = _even_share(MOST_GPUS_DRAWN, list(unhealthy.values()))
    return {cluster: max(GPUS_SHOWN, of_all, min(own, of_unhealthy)) for cluster, own in unhealthy.items()}


def _even_share(total: int, needs: Sequence[int]) -> int:
    """Return the most that each may have, if all together may have `total` and none takes more than it needs."""
    return bisect_right(range(1, total + 1), total, key=lambda share: sum(min(share, need) for need in needs))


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
        "tested_gpus": tested_gpus,
        "duration": _duration,
        "marks": MARKS,
        "runs_shown": RUNS_SHOWN,
        "gpus_shown": GPUS_SHOWN,
    }
    return environment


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
