"""`history.json`: what earlier runs found, and so what has changed.

A run is compared only with runs of the same cluster, profile, selection and opt-ins, so that a narrow run cannot
make a violation look fixed.
"""

import json
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import takewhile
from pathlib import Path

from jsonschema import Draft202012Validator

from aliquot.model import schema
from aliquot.suite.outcomes import Outcome
from aliquot.suite.runner.report import NOT_SELECTED, ConformanceVerdict
from aliquot.util.trees import Tree

FORMAT_VERSION = 1
RUNS_KEPT = 30
FORGET_AFTER = timedelta(days=60)

_BADNESS: Tree = {Outcome.FAILED: 3, Outcome.UNTESTED: 2, Outcome.KNOWN_LIMIT: 1}
_BADNESS_OF_VERDICT: Tree = {ConformanceVerdict.VIOLATED: 3, ConformanceVerdict.INCOMPLETE: 2}


class History:
    def __init__(self, tracks: list[Tree] | None = None, note: str | None = None) -> None:
        self._tracks = {_key(track): track for track in tracks or []}
        self.note = note
        """Why there is none, if one was expected."""

    @classmethod
    def read(cls, path: Path) -> "History":
        """A damaged one costs the comparison, and never the run."""
        try:
            document = json.loads(path.read_text(encoding="utf-8-sig"))
            if not Draft202012Validator(schema.load("history")).is_valid(document):
                raise ValueError
            for track in document["tracks"]:
                for moment in (*(run["started"] for run in track["runs"]), *track["failing"].values()):
                    datetime.fromisoformat(moment)  # the schema's pattern lets a 13th month through
        except FileNotFoundError:
            return cls()
        except (OSError, ValueError, RecursionError):
            return cls(note=f"{path.name} is damaged or from another version, so the history starts anew")
        return cls(document["tracks"])

    def as_text(self) -> str:
        newest = max(map(_last_run, self._tracks.values()), default=None)
        kept = [each for each in self._tracks.values() if newest and newest - _last_run(each) < FORGET_AFTER]
        return json.dumps({"format_version": FORMAT_VERSION, "tracks": kept}) + "\n"

    def add(self, report: Tree) -> Tree:
        """Remember a cluster's run, and return what the fleet's report says about its past."""
        fresh = {
            "cluster": report["cluster"],
            **{key: report["scope"][key] for key in ("profile", "selection", "opted_in")},
        }
        if earlier := self._tracks.pop(_key(fresh | {"opted_in": None}), None):  # stored without its opt-ins
            self._tracks[_key(fresh)] = earlier | fresh
        empty: Tree = {"runs": [], "facts": {}, "outcomes": {}, "failing": {}, "changes": []}
        track = self._tracks.setdefault(_key(fresh), fresh | empty)
        run = {key: report[key] for key in ("started", "finished", "verdict")}
        if run not in track["runs"][-1:]:  # a playbook with `serial` reports again after each batch
            _advance(track, report, run)
        streak = takewhile(
            lambda each: each["verdict"] == ConformanceVerdict.INCOMPLETE, reversed(track["runs"])
        )
        return {
            "runs": track["runs"],
            "changes": track["changes"],
            "failing_since": track["failing"],
            "incomplete_nights": len({each["started"][:10] for each in streak}),
        }


def _key(track: Tree) -> str:
    return json.dumps([track.get(key) for key in ("cluster", "profile", "selection", "opted_in")])


def _last_run(track: Tree) -> datetime:
    return datetime.fromisoformat(track["runs"][-1]["started"])


def _advance(track: Tree, report: Tree, run: Tree) -> None:
    """A run that tried nothing changes only the verdict: the next is compared with the last that saw something."""
    outcomes = {check["id"]: check["outcome"] for check in report["checks"]}
    saw_something = bool(set(outcomes.values()) - {Outcome.UNTESTED})
    facts = {"mode": report["mode"], "pins": report["pins"]}
    if saw_something:
        scope = report["scope"]
        nodes = f"{scope['nodes_tested']} of {scope['nodes_total']}"
        facts |= {"hardware": report["hardware"], "nodes tested": nodes}
    else:
        outcomes = {}
    facts = {name: value for name, value in facts.items() if value}
    track["changes"] = list(_changes(track, run["verdict"], facts, outcomes)) if track["runs"] else []
    track["runs"] = [*track["runs"], run][-RUNS_KEPT:]
    track["facts"] |= facts
    if saw_something:
        track["outcomes"] = outcomes
        track["failed_on"] = dict(_open_failures(track, report))
        track["failing"] = {
            check: track["failing"].get(check, run["started"]) for check in track["failed_on"]
        }
    for change in track["changes"]:
        is_still_open = track["failing"].keys() & (change["checks"] or outcomes)
        if change["trend"] == "better" and is_still_open:
            change["trend"] = "neutral"


def _open_failures(track: Tree, report: Tree) -> Iterator[tuple[str, list[str]]]:
    """Each check with the nodes on which it failed. To pass elsewhere while those are busy mends nothing."""
    passed_over = {node for node, why in report["scope"]["nodes_not_tested"].items() if why != NOT_SELECTED}
    for check in report["checks"]:
        name, outcome = check["id"], check["outcome"]
        earlier = set(track.get("failed_on", {}).get(name, ()))
        if outcome == Outcome.FAILED:
            failed = {node for node, each in check["nodes"].items() if each["outcome"] == Outcome.FAILED}
            yield name, sorted(failed | (earlier & passed_over))
        elif outcome == Outcome.UNTESTED and name in track["failing"]:
            yield name, sorted(earlier)
        elif outcome != Outcome.NOT_APPLICABLE and earlier & passed_over:
            yield name, sorted(earlier & passed_over)


def _changes(track: Tree, verdict: str, facts: Tree, outcomes: Tree) -> Iterator[Tree]:
    if (before := track["runs"][-1]["verdict"]) != verdict:
        yield _change("verdict", [], before, verdict, _BADNESS_OF_VERDICT)
    moves: dict[tuple[str, str], list[str]] = {}
    for check, outcome in outcomes.items():
        if (before := track["outcomes"].get(check, outcome)) != outcome:
            moves.setdefault((before, outcome), []).append(check)
    for (before, after), checks in sorted(moves.items(), key=lambda move: -_BADNESS.get(move[0][1], 0)):
        yield _change("checks", checks, before, after, _BADNESS)
    for name, value in facts.items():
        if (before := track["facts"].get(name, value)) != value:
            yield _change(name, [], before, value, {})


def _change(what: str, checks: list[str], before: str, after: str, badness: Tree) -> Tree:
    """To go from failed to untested is no improvement."""
    old, new = badness.get(before, 0), badness.get(after, 0)
    is_blind = after in (Outcome.UNTESTED, ConformanceVerdict.INCOMPLETE, Outcome.NOT_APPLICABLE)
    trend = "worse" if new > old else "better" if new < old and not is_blind else "neutral"
    return {"what": what, "checks": checks, "before": before, "after": after, "trend": trend}
