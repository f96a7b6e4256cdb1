"""Reads the `causes` of a report for the formats that show them. An older report has none."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

from aliquot.cluster.causes import ChainLink
from aliquot.util.trees import Tree
from aliquot.util.wording import count, some

AFTER_REPAIR = (
    "A repair does not cap the containers that already run. Prove the node again, then run "
    "`aliquot restart-uncapped`."
)
PROOF = "memory.past-share"
_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60))


def unexplained(report: Tree) -> Iterator[Tree]:
    """Yield the checks that no cause accounts for. One that is explained on some of its nodes keeps the others."""
    for check in report["checks"]:
        explained = [
            set(cause["checks"][check["id"]])
            for cause in report.get("causes", ())
            if check["id"] in cause["checks"]
        ]
        rest = {
            node: each
            for node, each in check["nodes"].items()
            if each["outcome"] in ("failed", "untested") and not any(node in nodes for nodes in explained)
        }
        if not explained:
            yield check
        elif rest:
            worst = min(rest.values(), key=lambda each: each["outcome"] != "failed")
            about = {key: value for key, value in check.items() if key in ("id", "claim", "severity")}
            yield about | worst | {"nodes": rest}


def first_result(report: Tree, cause: Tree) -> tuple[Tree, Tree]:
    """Return the check that shows a cause best, and its result: the proof if it failed, or else a failure on a node."""
    shown = [
        (check, result)
        for check in report["checks"]
        if check["id"] in cause["checks"]
        for result in [check["nodes"][node] for node in cause["checks"][check["id"]]] or [check]
    ]
    return min(
        shown,
        key=lambda pair: (pair[1]["outcome"] != "failed", pair[0]["id"] != PROOF, pair[1] is pair[0]),
    )


def symptom(result: Tree) -> str:
    """Return what a check saw, without its next step."""
    return str(result.get("finding", result)["message"])


def written_for(cause: Tree) -> str | None:
    """Return a note that the fix and its commands name only one of the cause's nodes, or None if they do not."""
    first, *others = cause["nodes"]
    advice = [cause["fix"], *(each["line"] for each in cause["commands"])]
    if not (others and any(first in each for each in advice)):
        return None
    return f"This is written for {first}, the first of {len(others) + 1} nodes. Repeat it for {some(others)}."


def exposure(report: Tree, cause: Tree) -> str:
    """Return in words how many fractions are exposed, and since when."""
    if cause["exposed"] is None:
        return "The tenants could not be listed."
    fractions = sum(map(len, cause["exposed"].values()))
    who = (
        f"{count(fractions, 'fraction')} of {count(len(cause['exposed']), 'team')}"
        if fractions
        else "No fraction"
    )
    times = [datetime.fromisoformat(time) for time in cause["last_good_proofs"].values() if time]
    sentences = [f"{who}."]
    if times:
        oldest = min(times)
        seconds = max(0, int((datetime.fromisoformat(report["finished"]) - oldest).total_seconds()))
        age = next(
            (count(seconds // size, unit) for unit, size in _UNITS if seconds >= 2 * size), f"{seconds} s"
        )
        which = "last good proof" if len(times) == 1 else "oldest of the nodes' last good proofs"
        sentences.append(f"The {which} was {age} before this report, at {oldest:%Y-%m-%d %H:%M} UTC.")
    if never := [node for node, time in cause["last_good_proofs"].items() if not time]:
        sentences.append(f"No good proof of {some(never, 3)} is on record.")
    return " ".join(sentences)


def teams(cause: Tree, most_pods: int = 6) -> list[tuple[str, str]]:
    """Return each exposed team with its pods in words. Where the whole cap is lost, it matters when each started."""
    notes = {True: " (may have no cap)", False: " (started before the last good proof)"}
    is_lost = cause["link"] in {link for link in ChainLink if link.breaks_whole_cap}
    found = []
    for team, pods in (cause["exposed"] or {}).items():
        by_note = defaultdict(list)
        for each in sorted(pods, key=lambda each: not each["started_since_proof"]):
            by_note[notes[each["started_since_proof"]] if is_lost else ""].append(each["pod"])
        found.append((team, "; ".join(some(names, most_pods) + note for note, names in by_note.items())))
    return found
