"""Keeps `history.json`, from which a report tells what has changed since earlier runs.

A run is compared only with its own series: the runs of the same cluster, profile, selection and opt-ins. So a
narrow run cannot make a violation look fixed. Skips do not start a new series, since a run that cannot read the
inventory does not know them. A failed check stays open while it is skipped.
"""

import json
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import takewhile
from pathlib import Path

from aliquot.model import schema
from aliquot.model.severity import Severity
from aliquot.reports.findings import severity_of
from aliquot.suite.outcomes import Outcome
from aliquot.suite.runner.coverage_report import NO_ROOM
from aliquot.suite.runner.report import NOT_SELECTED, ConformanceVerdict
from aliquot.suite.skips import skip_reason
from aliquot.util.trees import Tree
from aliquot.util.wording import some

FORMAT_VERSION = 1
RUNS_KEPT = 30
FORGET_AFTER = timedelta(days=60)

_SEVERITY: Tree = {Outcome.FAILED: 3, Outcome.UNTESTED: 2, Outcome.KNOWN_LIMIT: 1}
_SEVERITY_OF_VERDICT: Tree = {ConformanceVerdict.VIOLATED: 3, ConformanceVerdict.INCOMPLETE: 2}


class History:
    """A History holds every series of runs in one report folder."""

    def __init__(self, stored: list[Tree] | None = None, note: str | None = None) -> None:
        self._series = {_key(series): series for series in stored or []}
        self.note = note
        """Why the history is empty, if its file could not be read."""

    @classmethod
    def read(cls, path: Path) -> "History":
        """Return the history in the file. A missing or damaged file gives an empty one, and never an error."""
        try:
            document = json.loads(path.read_text(encoding="utf-8-sig"))
            if not schema.validator_of(schema.load("history")).is_valid(document):
                raise ValueError
            for series in document["tracks"]:
                for moment in (*(run["started"] for run in series["runs"]), *series["failing"].values()):
                    datetime.fromisoformat(moment)  # the schema's pattern lets a 13th month through
        except FileNotFoundError:
            return cls()
        except (OSError, ValueError, RecursionError):
            return cls(note=f"{path.name} is damaged or from another version, so the history starts anew")
        return cls(document["tracks"])

    def as_text(self) -> str:
        """Return the content of history.json, without the series that have had no run for 60 days."""
        newest = max(map(_last_run, self._series.values()), default=None)
        kept = [each for each in self._series.values() if newest and newest - _last_run(each) < FORGET_AFTER]
        return json.dumps({"format_version": FORMAT_VERSION, "tracks": kept}) + "\n"

    def add(self, report: Tree) -> Tree:
        """Remember a cluster's run, and return what the fleet's report says about its past."""
        fresh = {
            "cluster": report["cluster"],
            **{key: report["scope"][key] for key in ("profile", "selection", "opted_in")},
        }
        if earlier := self._series.pop(_key(fresh | {"opted_in": None}), None):  # stored without its opt-ins
            self._series[_key(fresh)] = earlier | fresh
        empty: Tree = {"runs": [], "facts": {}, "outcomes": {}, "failing": {}, "changes": []}
        series = self._series.setdefault(_key(fresh), fresh | empty)
        run = {key: report[key] for key in ("started", "finished", "verdict")}
        if _hides_incompleteness(report):
            run["also_incomplete"] = True
        if run not in series["runs"][-1:]:  # a playbook with `serial` reports again after each batch
            _advance(series, report, run)
        streak = takewhile(
            lambda each: each["verdict"] == ConformanceVerdict.INCOMPLETE or each.get("also_incomplete"),
            reversed(series["runs"]),
        )
        return {
            "runs": series["runs"],
            "changes": series["changes"],
            "failing_since": series["failing"],
            "failing_severities": series.get("severities", {}),
            "failing_skipped": series.get("skipped", []),
            "incomplete_nights": len({each["started"][:10] for each in streak}),
        }


def _hides_incompleteness(report: Tree) -> bool:
    """Return whether the run would be incomplete but for failures that page nobody, such as a drifted queue."""
    failures = {severity_of(check) for check in report["checks"] if check["outcome"] == Outcome.FAILED}
    has_gaps = report["problems"] or any(check["outcome"] == Outcome.UNTESTED for check in report["checks"])
    return bool(failures and Severity.CRITICAL not in failures and has_gaps)


def _key(series: Tree) -> str:
    return json.dumps([series.get(key) for key in ("cluster", "profile", "selection", "opted_in")])


def _last_run(series: Tree) -> datetime:
    return datetime.fromisoformat(series["runs"][-1]["started"])


def _advance(series: Tree, report: Tree, run: Tree) -> None:
    """Add the run to its series. One that tested nothing changes only the verdict, not the checks' outcomes."""
    outcomes = {check["id"]: check["outcome"] for check in report["checks"]}
    saw_something = bool(set(outcomes.values()) - {Outcome.UNTESTED})
    facts = {"mode": report["mode"], "pins": report["pins"]}
    if saw_something:
        scope = report["scope"]
        nodes = f"{scope['nodes_tested']} of {scope['nodes_total']}"
        facts |= {"hardware": report["hardware"], "nodes tested": nodes}
        facts["skipped"] = some(report.get("skipped", {}), 12) or "none"
        if "coverage" in report:
            facts["coverage"] = f"{report['coverage']['percent']:g}%"
    else:
        outcomes = {}
    facts = {name: value for name, value in facts.items() if value}
    series["changes"] = list(_changes(series, run["verdict"], facts, outcomes)) if series["runs"] else []
    series["runs"] = [*series["runs"], run][-RUNS_KEPT:]
    series["facts"] |= facts
    if saw_something:
        series["outcomes"] = outcomes
        series["failed_on"] = dict(_open_failures(series, report))
        series["failing"] = {
            check: series["failing"].get(check, run["started"]) for check in series["failed_on"]
        }
        # The alerts need these on a night whose report has no checks, too.
        still_open = [check for check in report["checks"] if check["id"] in series["failing"]]
        series["severities"] = {check["id"]: severity_of(check) for check in still_open}
        series["skipped"] = [name for name in series["failing"] if _is_skipped(name, report)]
    for change in series["changes"]:
        is_still_open = series["failing"].keys() & (change["checks"] or outcomes)
        if change["trend"] == "better" and is_still_open:
            change["trend"] = "neutral"


def _is_skipped(check_id: str, report: Tree) -> bool:
    return skip_reason(report.get("skipped", {}), check_id) is not None


def _open_failures(series: Tree, report: Tree) -> Iterator[tuple[str, list[str]]]:
    """Yield each failing check with its nodes. A pass elsewhere while those are busy does not close it."""
    passed_over = {node for node, why in report["scope"]["nodes_not_tested"].items() if why != NOT_SELECTED}
    for check in report["checks"]:
        name, outcome = check["id"], check["outcome"]
        earlier = set(series.get("failed_on", {}).get(name, ()))
        is_skipped, had_no_room = _is_skipped(name, report), check["evidence"].get(NO_ROOM)
        if outcome == Outcome.FAILED:
            failed = {node for node, each in check["nodes"].items() if each["outcome"] == Outcome.FAILED}
            yield name, sorted(failed | (earlier & passed_over))
        elif (outcome == Outcome.UNTESTED or is_skipped) and name in series["failing"]:
            yield name, sorted(earlier)
        elif (outcome != Outcome.NOT_APPLICABLE or had_no_room) and earlier & passed_over:
            yield name, sorted(earlier & passed_over)


def _changes(series: Tree, verdict: str, facts: Tree, outcomes: Tree) -> Iterator[Tree]:
    if (before := series["runs"][-1]["verdict"]) != verdict:
        yield _change("verdict", [], before, verdict, _SEVERITY_OF_VERDICT)
    moves: dict[tuple[str, str], list[str]] = {}
    for check, outcome in outcomes.items():
        if (before := series["outcomes"].get(check, outcome)) != outcome:
            moves.setdefault((before, outcome), []).append(check)
    for (before, after), checks in sorted(moves.items(), key=lambda move: -_SEVERITY.get(move[0][1], 0)):
        yield _change("checks", checks, before, after, _SEVERITY)
    for name, value in facts.items():
        if (before := series["facts"].get(name, value)) != value:
            yield _change(name, [], before, value, {})


def _change(what: str, checks: list[str], before: str, after: str, severity: Tree) -> Tree:
    """Return a change with its trend. To go from failed to untested is no improvement."""
    old, new = severity.get(before, 0), severity.get(after, 0)
    is_unknown = after in (Outcome.UNTESTED, ConformanceVerdict.INCOMPLETE, Outcome.NOT_APPLICABLE)
    trend = "worse" if new > old else "better" if new < old and not is_unknown else "neutral"
    return {"what": what, "checks": checks, "before": before, "after": after, "trend": trend}
