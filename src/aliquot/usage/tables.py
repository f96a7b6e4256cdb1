"""Formats a fleet's usage as tables for a terminal, and as CSV."""

import csv
import io
from collections.abc import Iterator, Sequence

from aliquot.reports import usage as words
from aliquot.reports.text import one_line
from aliquot.util.trees import Tree

SUGGESTIONS_SHOWN = 20
"""How many suggestions follow a table of something else. The table of workloads has them all."""

_CSV_FIELDS = {
    "card": "node uuid model pool state gpus capacity_mib booked_mib used_mib free_mib stranded_mib driver_mib "
    "unmeasured",
    "queue": "name pods booked_mib used_mib measured_mib",
    "namespace": "name pods booked_mib used_mib measured_mib",
    "pod": "namespace name queue workload node kind devices booked_mib limit_mib used_mib unmeasured",
    "workload": "namespace kind name pods share_mib limit_mib peak_mib samples advice suggested_mib frees_mib change",
}
_OF_A_GROUP = {"pods": "PODS", "booked_mib": "BOOKED", "used_mib": "USED"}
_HEADINGS = {
    "card": {
        "node": "NODE",
        "uuid": "CARD",
        "state": "STATE",
        "capacity_mib": "CAPACITY",
        "booked_mib": "BOOKED",
    }
    | {"used_mib": "USED", "free_mib": "FREE", "stranded_mib": "STRANDED"},
    "queue": {"name": "QUEUE", **_OF_A_GROUP},
    "namespace": {"name": "NAMESPACE", **_OF_A_GROUP},
    "pod": {"namespace": "NAMESPACE", "name": "POD", "queue": "QUEUE", "node": "NODE", "booked_mib": "BOOKED"}
    | {"limit_mib": "LIMIT", "used_mib": "USED"},
    "workload": {"namespace": "NAMESPACE", "kind": "KIND", "name": "NAME", "advice": "ADVICE", "pods": "PODS"}
    | {"share_mib": "SHARE", "peak_mib": "PEAK", "suggested_mib": "SUGGESTED", "frees_mib": "FREES"},
}
_FORMULA_STARTS = ("=", "+", "-", "@")


def as_text(usage: Tree, by: str) -> str:
    """Return each cluster's totals, the table of its cards, queues, namespaces, pods or workloads, and its notes."""
    blocks = ["\n".join(_section(cluster, usage, by)) for cluster in usage["clusters"]]
    if len(blocks) > 1:
        blocks.append(words.fleet_total(usage))
    return "\n\n".join([*blocks, words.source(usage)])


def as_csv(usage: Tree, by: str) -> str:
    """Return one list of all clusters. Text is quoted, numbers are not, and a missing figure is empty."""
    fields, text = _CSV_FIELDS[by].split(), io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(["cluster", *fields])
    for cluster in usage["clusters"]:
        for row in cluster[f"{by}s"]:
            cells = (words.change(row) if name == "change" else row[name] for name in fields)
            writer.writerow(map(_kept_as_text, [cluster["cluster"], *cells]))
    return text.getvalue()


def remarks(cluster: Tree) -> list[str]:
    """Return a line for each of a cluster's notes."""
    return [
        one_line(f"{'warning' if each['is_problem'] else 'note'}: {each['message']} {each['next_step']}")
        for each in cluster["notes"]
    ]


def _kept_as_text(cell: object) -> object:
    """Return a cell that a spreadsheet will not run. It takes text for a formula by its first character."""
    if not isinstance(cell, str):
        return cell
    text = one_line(cell)
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text


def _section(cluster: Tree, usage: Tree, by: str) -> Iterator[str]:
    yield one_line(f"{cluster['cluster']}: {words.headline(cluster)}")
    yield from (f"  {sentence}" for sentence in words.summary(cluster))
    if rows := cluster[f"{by}s"]:
        yield from ["", *_table(rows, _HEADINGS[by])]
    if changed := [row for row in cluster["workloads"] if row["suggested_mib"]]:
        yield ""
    shown = changed if by == "workload" else changed[:SUGGESTIONS_SHOWN]
    for row in shown:
        yield one_line(f"{row['namespace']}/{row['kind']}/{row['name']}: {words.reason(row)}")
        yield f"  {words.instruction(row)}"
        yield from (f"    {line}" for line in words.annotation_lines(row))
    if more := len(changed) - len(shown):
        yield f"`--by workload` shows {more} more."
    if closing := [*words.without_suggestion(cluster, usage), *remarks(cluster)]:
        yield from ["", *closing]


def _table(rows: Sequence[Tree], headings: dict[str, str]) -> Iterator[str]:
    """Yield the lines of a table, with its numbers aligned on the right."""
    cells = [list(headings.values()), *([_cell(row, key) for key in headings] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for line in cells:
        yield "  ".join(
            cell.rjust(width) if key == "pods" or key.endswith("_mib") else cell.ljust(width)
            for key, cell, width in zip(headings, line, widths, strict=True)
        )


def _cell(row: Tree, key: str) -> str:
    if key == "used_mib":
        return words.used(row)
    if row[key] is None:
        return "-"
    return f"{row[key]:,}" if isinstance(row[key], int) else one_line(row[key])
