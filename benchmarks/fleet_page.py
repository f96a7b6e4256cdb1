"""The report's page for 100 clusters of 100 nodes, and for one of 5,000 nodes, in headless Chromium.

Each busy node has eight cards with two fractions on each, and a proof of its own. The package large_fleet says how the
reports are made, and how `aliquot conform` builds the page from them after earlier nights have filled its history.

A page has opened when all of it is loaded, a click on the last cluster has led there, and that view is drawn. The time
runs from the start of the navigation, in a new browser each time.
"""

import json
import statistics
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from aliquot.reports import folder as report_folder
from aliquot.reports import page as pages
from aliquot.reports.history import History
from aliquot.resources import ROOT
from benchmarks.browser import NO_BROWSER, Browser, find_browser, running_browser
from benchmarks.commands import CLUSTERS, write_fleet
from benchmarks.large_fleet.copying import large_report, large_usage, node_names
from benchmarks.large_fleet.recording import CARDS, LabRecording, record
from benchmarks.measuring import BenchmarkError, Row, Sample, measure

MOST_SECONDS = 2

_NOW_DRAWN = "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"
_FIRST_PAINT = "performance.getEntriesByName('first-contentful-paint')[0].startTime"


@dataclass(frozen=True)
class FleetShape:
    clusters: int
    nodes: int
    broken: int
    """The number of clusters in which no node caps."""
    title: str


SHAPES = (
    FleetShape(CLUSTERS, 100, 3, f"{CLUSTERS} clusters of 100 nodes, 3 of them violated"),
    FleetShape(CLUSTERS, 100, CLUSTERS, f"{CLUSTERS} clusters of 100 nodes, on none of which the cap holds"),
    FleetShape(1, 5000, 1, "one cluster of 5,000 nodes, on none of which the cap holds"),
)


def run(folder: Path, repeats: int) -> Iterator[Row]:
    if not (program := find_browser()):
        yield Row("Opening the report's page", f"left out: {NO_BROWSER}", f"{MOST_SECONDS} s", None)
        return
    recording = record(folder)
    for shape in SHAPES:
        with TemporaryDirectory(dir=folder) as place:
            page, built = build(Path(place), recording, shape)
            first, whole = map(
                statistics.median, zip(*(opened(program, page, shape) for _ in range(repeats)), strict=True)
            )
            measured = f"{whole:.2f} s, with the first screen after {first:.2f} s; {page.stat().st_size / 1e6:.0f} MB"
        yield Row(f"Opening the page for {shape.title}", measured, f"{MOST_SECONDS} s", whole <= MOST_SECONDS)
        measured = f"{built.seconds:.1f} s ({built.cpu_seconds:.1f} s of CPU), {built.peak_mb:.0f} MB"
        yield Row("`aliquot conform` writing that report, in all its formats", measured, "", None)


def build(folder: Path, recording: LabRecording, shape: FleetShape) -> tuple[Path, Sample]:
    """Return the page of such a fleet, and what it took the command to write it."""
    inventory, stored, reports = write_fleet(folder), folder / "stored", folder / "reports"
    clusters = sorted(path.stem for path in (folder / "host_vars").iterdir())[: shape.clusters]
    names = node_names(shape.nodes)
    for number, cluster in enumerate(clusters):
        recorded = recording.broken if number < shape.broken else recording.healthy
        (place := stored / cluster).mkdir(parents=True)
        (place / "report.json").write_text(json.dumps(large_report(recorded, cluster, names)))
        (place / "usage.json").write_text(json.dumps(large_usage(recording.usage, cluster, names)))
    reports.mkdir()
    (reports / report_folder.HISTORY).write_text(_history(recording, clusters, names))
    options = [f"--inventory={inventory}", f"--report-dir={reports}", f"--limit={','.join(clusters)}"]
    command: list[str | Path] = [sys.executable, "-m", "benchmarks.large_fleet.replay", stored, *options]
    return reports / report_folder.PAGE, measure(command, env={"PYTHONPATH": str(ROOT)}, exits=(1,))


def _history(recording: LabRecording, clusters: Sequence[str], names: Sequence[str]) -> str:
    """Return the history.json of as many healthy nights as the page shows."""
    history = History()
    for days_ago in range(pages.RUNS_SHOWN, 0, -1):
        report = large_report(recording.healthy, "", names, days_ago)
        for cluster in clusters:
            history.add(report | {"cluster": cluster})
    return history.as_text()


def opened(program: str, page: Path, shape: FleetShape) -> tuple[float, float]:
    """Return the seconds until the first screen is drawn, and until the page has opened."""
    with (
        TemporaryDirectory(ignore_cleanup_errors=True) as profile,
        running_browser(program, Path(profile)) as browser,
    ):
        browser.call("Network.disable")  # or it would keep a copy of the page for the developer tools
        browser.open(page)
        browser.click(".matrix tbody tr:last-child th a")
        whole = browser.evaluate(_NOW_DRAWN)
        _verify(browser, shape)
        return browser.evaluate(_FIRST_PAINT) / 1000, whole / 1000


def _verify(browser: Browser, shape: FleetShape) -> None:
    """Raise unless the last cluster is on the screen, and the page has every cluster, proof and booking."""

    def count(selector: str, listed_as: str = "") -> int:
        """Return the number of these elements, and of the things that the page has as text in their place."""
        lines = browser.each(".listing", f"it.textContent.split({json.dumps(listed_as)}).length - 1")
        return len(browser.each(selector, "0")) + (sum(lines) if listed_as else 0)

    busy, healthy = shape.nodes - 1, shape.clusters - shape.broken
    counts = {
        "violated clusters": (count(".matrix .badge.violated"), shape.broken),
        "conformant clusters": (count(".matrix .badge.conformant"), healthy),
        "runs": (count(".matrix .strip i"), shape.clusters * pages.RUNS_SHOWN),
        "causes": (count(".finding.failed .fix"), shape.broken),
        "failed proofs": (count(".ceiling.failed small", "beside tenants: failed"), shape.broken * busy),
        "good proofs": (count(".ceiling.passed small", "beside tenants: passed"), healthy * busy),
        "bookings": (count(".bar i[title]", " MiB booked, "), shape.clusters * busy * CARDS * 2),
    }
    for what, (found, expected) in counts.items():
        if found != expected:
            raise BenchmarkError(f"The page for {shape.title} has {found:,} {what}, and not {expected:,}.")
    tops = browser.each(f"#c{shape.clusters}:target h2", "it.getBoundingClientRect().top / innerHeight")
    if not (tops and 0 <= tops[0] < 1):
        raise BenchmarkError(f"On the page for {shape.title}, a click did not lead to the last cluster.")
