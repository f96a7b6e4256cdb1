"""These displays show each cluster's progress: a live table on a terminal, and plain lines anywhere else."""

import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console
from rich.table import Column

from aliquot.launch.suite import CheckProgress
from aliquot.reports.text import one_line
from aliquot.suite.runner import summary
from aliquot.suite.runner.report import ConformanceVerdict
from aliquot.util.trees import Tree

_COLOURS = {
    ConformanceVerdict.CONFORMANT: "green",
    ConformanceVerdict.VIOLATED: "red",
    ConformanceVerdict.INCOMPLETE: "yellow",
}


class ProgressDisplay:
    """The base display shows nothing. Its methods are called from each cluster's thread."""

    def say(self, text: str) -> None:
        pass

    def started(self, cluster: str) -> None:
        pass

    def advanced(self, cluster: str, step: CheckProgress) -> None:
        pass

    def finished(self, cluster: str, report: Tree) -> None:
        pass


class LineDisplay(ProgressDisplay):
    """Writes a line when a cluster starts, enters an area of checks and ends."""

    def __init__(self, write: Callable[[str], None]) -> None:
        self._write, self._began, self._lock = write, time.monotonic(), threading.Lock()
        self._areas: dict[str, str] = {}

    def say(self, text: str) -> None:
        with self._lock:
            self._write(f"[{time.monotonic() - self._began:4.0f} s] {one_line(text)}")

    def started(self, cluster: str) -> None:
        self.say(f"{cluster}: started")

    def advanced(self, cluster: str, step: CheckProgress) -> None:
        if (area := step.check.partition(".")[0]) != self._areas.get(cluster):
            self._areas[cluster] = area
            self.say(f"{cluster}: {area} checks ({step.done} of {step.total} done)")

    def finished(self, cluster: str, report: Tree) -> None:
        self.say(summary.headline(report))


class TableDisplay(ProgressDisplay):
    """Draws a live table with a progress bar for each cluster."""

    def __init__(self, console: Console, clusters: Sequence[str]) -> None:
        self.bars = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(bar_width=24, finished_style="blue", complete_style="blue"),
            bars.TimeElapsedColumn(),
            bars.TextColumn("[{task.fields[style]}]{task.fields[state]}", table_column=Column(no_wrap=True)),
            console=console,
            refresh_per_second=4,
        )
        self._rows = {
            name: self.bars.add_task(one_line(name), start=False, state="waiting", style="dim")
            for name in clusters
        }

    def say(self, text: str) -> None:
        self.bars.console.print(text, markup=False, highlight=False)

    def started(self, cluster: str) -> None:
        self.bars.start_task(self._rows[cluster])
        self.bars.update(self._rows[cluster], state="connecting", style="none")

    def advanced(self, cluster: str, step: CheckProgress) -> None:
        state = f"{step.done + 1}/{step.total} {step.check}"
        self.bars.update(self._rows[cluster], completed=step.done, total=step.total, state=state)

    def finished(self, cluster: str, report: Tree) -> None:
        row, verdict = self._rows[cluster], report["verdict"]
        self.bars.update(row, completed=1, total=1, state=verdict, style=_COLOURS[verdict])
        self.bars.stop_task(row)


@contextmanager
def on_stderr(clusters: Sequence[str]) -> Iterator[ProgressDisplay]:
    """Yield the display that suits standard error."""
    console = Console(stderr=True)
    if sys.stderr.isatty() and console.is_interactive:
        table = TableDisplay(console, clusters)
        with table.bars:
            yield table
    else:
        yield LineDisplay(lambda line: print(line, file=sys.stderr, flush=True))
