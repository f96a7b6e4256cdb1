"""Writes the table in docs/development/faults.md. Run it as `python -m tests.faults.page`."""

from pathlib import Path

from aliquot_lab.faults import FAULTS
from tests.faults.labs import title
from tests.faults.matrix import MATRIX

PAGE = Path(__file__).parents[2] / "docs/development/faults.md"
START, END = (
    "<!-- The table is written by `python -m tests.faults.page`. -->\n",
    "<!-- End of the table. -->\n",
)


def table():
    """Return the matrix as a Markdown table."""
    lines = ["| Fault | What is broken | Tested in | Caught by | As | Cause |", "|---|---|---|---|---|---|"]
    for fault, description in FAULTS.items():
        about = f"`{fault}` | {description.replace('*', '&ast;')}"
        for row in (row for row in MATRIX if row.fault == fault):
            where = title(row.lab) + (f", on one node of {len(row.lab.nodes)}" if row.node else "")
            where += f", in a whole {row.profile} run" if row.profile else ""
            where += ", with hosts in the inventory" * row.hosts
            checks = ", ".join(f"`{check}`" for check in row.checks)
            cause = f" `{row.cause}` " if row.cause else " "
            lines.append(f"| {about} | {where} | {checks} | {row.outcome} |{cause}|")
            about = "|"
    return "\n".join(["", *lines, "", ""])


def refreshed():
    """Return the text of the page with a current table."""
    before, _, rest = PAGE.read_text().partition(START)
    return before + START + table() + END + rest.partition(END)[2]


if __name__ == "__main__":
    PAGE.write_text(refreshed())
