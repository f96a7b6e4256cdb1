"""This module renders a record as one HTML page, which needs no other file and runs no script."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import jinja2

from aliquot.model.spec import COMPONENTS
from aliquot.rehearsal import summary
from aliquot.rehearsal.observed import HolderOutcome, NewPodResult
from aliquot.upstream.catalog import TITLES
from aliquot.util.trees import Tree

FILE_NAME = "rehearsal.html"
MOST_TICKS = 10
PERCENT_PER_LETTER = 0.8

_TEMPLATE = Path(__file__).with_name("page.html")
_ROLE_LABELS = {"sharing_mode": "mode", **TITLES}
_TONES = {
    NewPodResult.CAPPED: "good",
    NewPodResult.WITHDRAWN: "plain",
    NewPodResult.UNCLEAR: "plain",
    NewPodResult.EVICTED: "warn",
}


@dataclass(frozen=True)
class Bar:
    """A bar on a timeline. `left` and `width` are in percent of the timeline."""

    left: float
    width: float
    tone: str
    label: str
    title: str


class Timeline:
    """Lays out one leg as rows of bars, in seconds from the leg's start."""

    def __init__(self, leg: Tree) -> None:
        self._leg, self._length = leg, max(leg["end"] - leg["start"], 1)

    def ticks(self) -> list[tuple[float, int]]:
        """Return the position in percent and the second of each mark on the axis."""
        magnitude = 10 ** max(0, math.floor(math.log10(self._length / MOST_TICKS)))
        step = next(n * magnitude for n in (1, 2, 5, 10) if self._length / (n * magnitude) <= MOST_TICKS)
        return [(100 * moment / self._length, moment) for moment in range(0, int(self._length * 0.97), step)]

    def rows(self) -> Iterator[tuple[str, list[Bar]]]:
        leg = self._leg
        roles = [(role, _ROLE_LABELS.get(role["subject"], role["subject"])) for role in leg["roles"]]
        yield "site.yml", [self._interval(role, "step", label) for role, label in roles]
        if not leg["has_canaries"]:
            return
        yield from self._by_node("driver restart", leg["driver_restarts"], "warn")
        for kind in ("admission", "scheduling"):
            yield f"no {kind}", [self._interval(gap, "warn") for gap in leg["gaps"][kind]]
        yield from self._by_node("no enforcer", leg["gaps"]["enforcement"], "bad")
        for holder in leg["holders"]:
            is_broken = "broken" in (holder["data"], holder["cap"])
            tone = "bad" if is_broken else "good" if holder["fate"] == HolderOutcome.SURVIVED else "warn"
            bar = self._bar(holder["start"], holder["lost"], tone, holder["fate"], holder["detail"])
            yield holder["name"], [bar]
        yield "new pods", [self._new_pod(pod) for pod in leg["newcomers"]]

    def _by_node(self, label: str, spans: list[Tree], tone: str) -> Iterator[tuple[str, list[Bar]]]:
        for node in sorted({span["subject"] for span in spans}):
            yield (
                f"{label}, {node}",
                [self._interval(span, tone) for span in spans if span["subject"] == node],
            )

    def _new_pod(self, pod: Tree) -> Bar:
        is_expected = pod["result"] == NewPodResult.UNCAPPED and "enforcement" not in summary.watched_gaps(
            self._leg
        )
        tone = "step" if is_expected else _TONES.get(pod["result"], "bad")
        got = f", {pod['allocated_mib']:,} MiB" if pod["allocated_mib"] else ""
        title = f"{pod['name']}: {pod['result']}{got}. {pod['detail']}"
        return self._bar(pod["ended"] or self._leg["end"], pod["ended"], f"{tone} mark", "", title)

    def _interval(self, span: Tree, tone: str, label: str = "") -> Bar:
        seconds = f"{(span['end'] or self._leg['end']) - span['start']:.1f} s"
        title = ", ".join(filter(None, [label, seconds, span["detail"]]))
        return self._bar(span["start"], span["end"], tone, label or seconds, title)

    def _bar(self, start: float, end: float | None, tone: str, label: str, title: str) -> Bar:
        left, right = (
            100 * (each - self._leg["start"]) / self._length for each in (start, end or self._leg["end"])
        )
        fits = right - left >= len(label) * PERCENT_PER_LETTER
        return Bar(round(left, 2), round(right - left, 2), tone, label * fits, title.strip())


def render(record: Tree) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    ends = record["origin"]["versions"] | record["target"]["versions"]
    return environment.from_string(_TEMPLATE.read_text(encoding="utf-8")).render(
        record=record,
        summary=summary,
        components={name: TITLES[name] for name in COMPONENTS if name in ends},
        timeline=Timeline,
    )
