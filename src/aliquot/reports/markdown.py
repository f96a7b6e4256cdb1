"""Renders `summary.md`, which has the verdicts and the findings, for a CI job's summary or a chat message."""

import re
from collections.abc import Iterator

from aliquot.reports import coverage
from aliquot.reports import fleet as fleets
from aliquot.reports.text import one_line, printable
from aliquot.suite.causes import wording as causes
from aliquot.suite.outcomes import Outcome
from aliquot.util.trees import Tree
from aliquot.util.wording import count, some

MOST_FINDINGS = 10
"""The most findings that are shown for one cluster."""
MOST_NODES = 10
"""The most nodes whose fractions are listed as not covered, for one cluster."""
MOST_TEAMS = 10
LONGEST_TEXT = 1000

_MARKUP = re.compile(r"[\\`*_{}\[\]<>|&~#!$]|(?<=:)/|(?<=www)\.|^[-+=]|(?<=^\d)[.)]")


def render(fleet: Tree) -> str:
    return "\n".join(_lines(fleet)) + "\n"


def _text(text: object) -> str:
    """Return the text escaped, and cut short if it is long."""
    line = one_line(str(text))
    return escaped(line[:LONGEST_TEXT] + "…" * (len(line) > LONGEST_TEXT))


def escaped(text: str) -> str:
    """Return the text on one line, with Markdown escaped. A word joiner keeps an @name from notifying anyone."""
    return _MARKUP.sub(lambda mark: f"\\{mark[0]}", one_line(text)).replace("@", "@\u2060")


def code_block(text: str, language: str = "sh") -> str:
    """Return the text between fences that it cannot close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{printable(text)}\n{fence}"


def _lines(fleet: Tree) -> Iterator[str]:
    areas = fleets.areas(fleet)
    yield f"# {_text(fleets.answer(fleet))}\n"
    for sentence in fleets.uncapped(fleet) + fleets.quarantined(fleet):
        yield f"**{_text(sentence)}**\n"
    for caveat in fleets.caveats(fleet):
        yield f"> {_text(caveat)}\n"
    yield _row(["Cluster", "Verdict", "GPUs", "Nodes tested", "Fractions covered", *areas])
    yield "|---" * (len(areas) + 5) + "|"
    for cluster in fleet["clusters"]:
        report, found = cluster["report"], [cluster["areas"].get(area) for area in areas]
        nodes = f"{report['scope']['nodes_tested']} of {report['scope']['nodes_total']}"
        verdict = cluster["verdict"] if cluster["verdict"] == "conformant" else f"**{cluster['verdict']}**"
        cells = ["**untested**" if fleets.tested_nothing(report) else _cell(area) for area in found]
        yield _row(
            [_text(cluster["cluster"]), verdict, report["hardware"], nodes, coverage.cell(report), *cells]
        )
    yield "\n## Since the last run\n"
    yield from (f"- {_text(line)}" for line in _changes(fleet))
    for cluster in fleet["clusters"]:
        left_out = [f"- {_text(line)}" for line in _left_out(cluster["report"])]
        if cluster["findings"] or left_out:
            yield f"\n## {_text(cluster['cluster'])}: {cluster['verdict']}"
        if left_out:
            yield "\n".join(["", *left_out])
        for finding in cluster["findings"][:MOST_FINDINGS]:
            severity = f" ({finding['severity']})" if finding.get("severity") else ""
            yield f"\n### {finding['outcome'].capitalize()}: {_text(fleets.title(finding))}{severity}\n"
            yield f"Seen: {_text(finding['seen'])}\n\nNext step: {_text(finding['next_step'])}\n"
            if cause := finding.get("cause"):
                yield from _cause(cluster["report"], cause)
            yield code_block(finding["rerun"])
        if rest := cluster["findings"][MOST_FINDINGS:]:
            yield f"\nThe HTML page has {len(rest)} more."
    yield f"\nStarted {fleet['started']}, with aliquot {fleet['aliquot_version']}."


def _cause(report: Tree, cause: Tree) -> Iterator[str]:
    """Yield what a finding with a cause has besides the others: the evidence, the commands and the tenants."""
    yield f"Cause, on {_text(some(cause['nodes']))}: {_text(cause['seen'])}\n"
    if note := causes.written_for(cause):
        yield f"{_text(note)}\n"
    if cause["commands"]:
        yield (
            code_block("\n".join(f"# {each['purpose']}\n{each['line']}" for each in cause["commands"])) + "\n"
        )
    yield f"Exposed: {_text(causes.exposure(report, cause))}\n"
    teams = causes.teams(cause)
    yield from (f"- {_text(team)}: {_text(pods)}" for team, pods in teams[:MOST_TEAMS])
    if rest := teams[MOST_TEAMS:]:
        yield f"- {count(len(rest), 'more team')}, which report.json names"
    yield f"\nIt accounts for {_text(some(cause['checks']))}. To run again:\n"


def _left_out(report: Tree) -> Iterator[str]:
    """Yield a line for each skip, and for each node with fractions that are not covered."""
    for pattern, reason in report.get("skipped", {}).items():
        yield f"Skipped {pattern}: {reason}"
    gaps = [gap for gap in coverage.gaps(report["coverage"]) if gap.pods] if "coverage" in report else []
    for gap in gaps[:MOST_NODES]:
        yield f"Not covered on {gap.node}: {some(gap.pods, 4)} ({gap.reason})"
    if rest := gaps[MOST_NODES:]:
        yield f"Not covered: fractions on {count(len(rest), 'more node')}, which report.json names"


def _changes(fleet: Tree) -> list[str]:
    lines = [
        f"{cluster['cluster']}, {fleets.describe(change)}"
        for cluster in fleet["clusters"]
        for change in cluster["changes"]
    ]
    return [*lines, *fleets.remarks_on_changes(fleet)]


def _cell(area: Tree | None) -> str:
    is_bad = area and area["outcome"] in (Outcome.FAILED, Outcome.UNTESTED)
    return f"**{fleets.cell(area)}**" if is_bad else fleets.cell(area)


def _row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"
