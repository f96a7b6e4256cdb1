"""Writes a fleet's report in every format."""

import json
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from aliquot.errors import AliquotError
from aliquot.reports import fleet as fleets
from aliquot.reports import folder, junit, markdown, metrics, page
from aliquot.reports.findings import Rerun
from aliquot.reports.history import History
from aliquot.reports.text import printable
from aliquot.suite.runner import summary
from aliquot.util.files import write_atomically
from aliquot.util.trees import Tree

INDENTED_BELOW = 1000
"""From so many nodes on, fleet.json is one line. Indenting it would take longer than writing all the other formats."""


def publish(
    reports: Sequence[Tree],
    place: Path,
    rerun: Rerun,
    notes: Sequence[str] = (),
    not_run: Collection[str] = (),
    quarantines: Mapping[str, list[Tree]] | None = None,
) -> Tree:
    """Write every format and the history into `place`, and return the content of fleet.json.

    The reports of the clusters in `not_run` only say why they were not tested, and do not enter the history.
    `quarantines` has, by cluster, what the run did about each failed node.
    """
    history = History.read(place / folder.HISTORY)
    fleet = fleets.build(reports, history, place, rerun, not_run=not_run)
    fleet["notes"] += notes
    for cluster in fleet["clusters"]:
        if quarantines and cluster["cluster"] in quarantines:
            cluster["quarantine"] = quarantines[cluster["cluster"]]
    indent = 2 if fleets.count_nodes(fleet) < INDENTED_BELOW else None
    texts = {
        folder.FLEET: json.dumps(fleet, indent=indent) + "\n",
        folder.PAGE: page.render(fleet),
        folder.JUNIT: junit.render(fleet),
        folder.MARKDOWN: markdown.render(fleet),
        folder.METRICS: metrics.render(fleet["clusters"]),
        folder.HISTORY: history.as_text(),
    }
    for name, text in texts.items():
        _write(place / name, text)
    return fleet


def add_usage(fleet: Tree, usage: Tree, place: Path) -> None:
    """Write the page of a published report again, with the section that draws each cluster's cards."""
    _write(place / folder.PAGE, page.render(fleet, usage))


def write_page(report: Tree, place: Path, rerun: Rerun) -> None:
    """Write only the page, with no history, beside the report.json that one cluster's suite wrote in `place`."""
    fleet = fleets.build([report], History(), place, rerun, folder_of=lambda _: ".")
    _write(place / folder.PAGE, page.render(fleet))


def _write(path: Path, text: str) -> None:
    try:
        write_atomically(path, text)
    except OSError as error:
        raise AliquotError(f"cannot write {path}: {error.strerror}") from None


def as_text(fleet: Tree, place: Path) -> str:
    """Return the fleet's report for a terminal or a log, with the verdicts last."""
    clusters = fleet["clusters"][::-1]
    changes = [
        f"{each['cluster']}, {fleets.describe(change)}" for each in clusters for change in each["changes"]
    ]
    since = [f"  {line}" for line in [*changes, *fleets.remarks_on_changes(fleet)]]
    ending = [
        f"{fleets.answer(fleet)}.",
        *fleets.uncapped(fleet),
        *fleets.quarantined(fleet),
        *fleets.caveats(fleet),
        f"Report: {place / folder.PAGE}",
    ]
    blocks = [summary.render(cluster["report"]) for cluster in clusters]
    return printable("\n\n".join([*blocks, "\n".join(["Since the last run:", *since]), "\n".join(ending)]))
