"""Builds `fleet.json` from the clusters' reports, and has the wording that the other formats share."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from aliquot import __version__
from aliquot.cluster.proofs.coverage import ProofState
from aliquot.reports import coverage
from aliquot.reports.findings import Rerun, findings
from aliquot.reports.folder import folder_name
from aliquot.reports.history import History
from aliquot.suite.declaration import AREAS
from aliquot.suite.outcomes import WORST_FIRST, Outcome
from aliquot.suite.runner.report import ConformanceVerdict
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import count, some

FORMAT_VERSION = 1
VERDICTS = (ConformanceVerdict.VIOLATED, ConformanceVerdict.INCOMPLETE, ConformanceVerdict.CONFORMANT)
"""Each outranks those after it."""
_QUARANTINE_WORDS = {
    "already_closed": "failed, and already closed: {nodes}.",
    "closed": "quarantined by this run: {nodes}. After the repair, run `aliquot nodes admit`.",
    "held_back": "failed, and NOT quarantined: {nodes} ({reason}). `aliquot nodes quarantine` closes a node by hand.",
}


def build(
    reports: Sequence[Tree],
    history: History,
    folder: Path,
    rerun: Rerun,
    folder_of: Callable[[str], str] = folder_name,
    not_run: Collection[str] = (),
) -> Tree:
    """Return the content of fleet.json, with the worst clusters first, and add the runs to `history`."""
    ordered = sorted(reports, key=lambda report: (VERDICTS.index(report["verdict"]), report["cluster"]))
    kinds = {report["hardware"] for report in ordered} - {"unknown"}
    return {
        "format_version": FORMAT_VERSION,
        "aliquot_version": __version__,
        "verdict": ordered[0]["verdict"],
        "hardware": "mixed" if len(kinds) > 1 else next(iter(kinds), "unknown"),
        "started": min(report["started"] for report in ordered),
        "finished": max(report["finished"] for report in ordered),
        "counts": {verdict: sum(each["verdict"] == verdict for each in ordered) for verdict in VERDICTS},
        "notes": [history.note] if history.note else [],
        "clusters": [
            {
                "cluster": report["cluster"],
                "verdict": report["verdict"],
                "folder": folder_of(report["cluster"]),
                "areas": _areas(report),
                "findings": findings(report, folder, folder_of(report["cluster"]), rerun),
                **(History() if report["cluster"] in not_run else history).add(report),
                "report": report,
            }
            for report in ordered
        ],
    }


def count_nodes(fleet: Tree) -> int:
    return sum(cluster["report"]["scope"]["nodes_total"] for cluster in fleet["clusters"])


def area_of(check: Tree) -> str:
    return str(check["id"].partition(".")[0])


def _areas(report: Tree) -> Tree:
    tallies: dict[str, Counter[str]] = {}
    for check in report["checks"]:
        tallies.setdefault(area_of(check), Counter())[check["outcome"]] += 1
    return {
        area: {
            "outcome": next(each for each in WORST_FIRST if tally[each]),
            "counts": {each: tally[each] for each in WORST_FIRST if tally[each]},
        }
        for area, tally in tallies.items()
    }


def tested_nothing(report: Tree) -> bool:
    """Return whether every check of the run is untested, as when the cluster is unreachable."""
    return all(check["outcome"] == Outcome.UNTESTED for check in report["checks"])


def areas(fleet: Tree) -> list[str]:
    """Return the areas in which some cluster has a check that applies."""
    live = {
        area
        for cluster in fleet["clusters"]
        if not tested_nothing(cluster["report"])
        for area, found in cluster["areas"].items()
        if found["outcome"] != Outcome.NOT_APPLICABLE
    }
    return [area for area in AREAS if area in live]


def answer(fleet: Tree) -> str:
    """Return the fleet's verdicts in one sentence."""
    clusters = fleet["clusters"]
    if len(clusters) == 1:
        return f"{clusters[0]['cluster']} is {fleet['verdict']}"
    if fleet["counts"][fleet["verdict"]] == len(clusters):
        return f"All {len(clusters)} clusters are {fleet['verdict']}"
    tallies = [f"{number} {verdict}" for verdict, number in fleet["counts"].items() if number]
    return f"{count(len(clusters), 'cluster')}: {', '.join(tallies)}"


def caveats(fleet: Tree) -> list[str]:
    """Return a sentence for each thing that limits what the verdicts prove."""
    reports = [cluster["report"] for cluster in fleet["clusters"]]
    found = []
    if simulated := [report["cluster"] for report in reports if report["hardware"] == "simulated"]:
        where = f" in {some(simulated)}" if fleet["hardware"] == "mixed" else ""
        found.append(f"SIMULATED GPUs{where}: this says nothing about real hardware.")
    conformant = [report for report in reports if report["verdict"] == ConformanceVerdict.CONFORMANT]
    if unproved := [report["cluster"] for report in conformant if not _has_a_proof(report)]:
        found.append(f"Conformant, but no memory limit was proved: {some(unproved)}.")
    if broken := [
        report["cluster"] for report in conformant if coverage.nodes_by_state(report)[ProofState.FAILED]
    ]:
        found.append(
            f"Conformant in the checks that ran, but a node's cap is known to have failed: {some(broken)}."
        )
    if partly := [
        f"{report['cluster']} ({coverage.cell(report)} are)"
        for report in conformant
        if dig(report, "coverage.uncovered")
    ]:
        found.append(f"Conformant, but not all running fractions are on proved nodes: {some(partly)}.")
    checks = [check for report in reports for check in report["checks"]]
    if limits := {check["id"] for check in checks if check["outcome"] == Outcome.KNOWN_LIMIT}:
        found.append(f"Known limits of the mode: {some(limits, 12)}.")
    if skipped := {pattern for report in reports for pattern in report.get("skipped", {})}:
        found.append(f"Checks were skipped: {some(skipped, 12)}.")
    if waived := {rule for report in reports for rule in report["waived"]}:
        found.append(f"Preflight rules were waived: {some(waived, 4)}.")
    if narrowed := {scope(report) for report in reports} - {"full profile"}:
        found.append(f"Not the whole suite: {some(narrowed, 3)}.")
    return found + [f"{note}." for note in fleet["notes"]]


def _has_a_proof(report: Tree) -> bool:
    """Return whether the run proved a limit, or its verdict rests on the cluster's stored proofs."""
    is_stored = dig(report, "coverage.judged") and coverage.nodes_by_state(report)[ProofState.PROVED]
    return bool(report["scope"]["enforcement_proved"] or is_stored)


def uncapped(fleet: Tree) -> list[str]:
    """Return a sentence for each cluster in which pods were found with no cap, or over their limit."""
    return [
        f"{cluster['cluster']} has {count(len(pods), 'uncapped pod')}: {some(pods, 4)}."
        for cluster in fleet["clusters"]
        if (pods := dig(cluster, "report.coverage.uncapped_pods"))
    ]


def quarantined(fleet: Tree) -> list[str]:
    """Return sentences that name the failed nodes which the run closed, found closed or had to leave open."""
    sentences = []
    for cluster in fleet["clusters"]:
        groups = defaultdict(list)
        for each in cluster.get("quarantine", ()):
            reason = each["reason"].removesuffix(".") if each["action"] == "held_back" else ""
            groups[each["action"], reason].append(each["node"])
        sentences += [
            f"{cluster['cluster']}: {_QUARANTINE_WORDS[action].format(nodes=some(names), reason=reason)}"
            for (action, reason), names in sorted(groups.items())
        ]
    return sentences


def scope(report: Tree) -> str:
    """Return the run's profile and selection, in words."""
    profile, selection = report["scope"]["profile"], report["scope"]["selection"]
    return f"{profile} profile" + (f", only {selection}" if selection else "")


def cell(area: Tree | None) -> str:
    """Return the outcome of one cluster's area in a word or two, for a table."""
    if area is None or area["outcome"] == Outcome.NOT_APPLICABLE:
        return "n/a"
    number = area["counts"][area["outcome"]]
    if area["outcome"] == Outcome.KNOWN_LIMIT:
        passed = area["counts"].get(Outcome.PASSED)
        return f"{passed} passed, " * bool(passed) + count(number, "known limit")
    return f"{number} {area['outcome']}"


def describe(change: Tree) -> str:
    """Return a change as `what: before → after`."""
    states = f"{change['before']} → {change['after']}"
    if change["checks"]:
        return f"{some(change['checks'], 4)}: {states.replace('_', ' ')}"
    return f"{change['what']}: {states}"


def title(finding: Tree) -> str:
    """Return a finding's title, which is its cause, or else names or counts its checks."""
    if cause := finding.get("cause"):
        return str(cause["title"])
    checks = finding["checks"]
    return count(len(checks), "check") if len(checks) > 3 else ", ".join(checks) or "the run"


def remarks_on_changes(fleet: Tree) -> list[str]:
    """Return the remarks for the list of changes: first runs, open failures and streaks of incomplete runs."""
    clusters = fleet["clusters"]
    new = [cluster["cluster"] for cluster in clusters if len(cluster["runs"]) == 1]
    if len(new) == len(clusters):
        return ["There is no earlier run with this profile and selection to compare with."]
    remarks = [] if any(cluster["changes"] for cluster in clusters) else ["Nothing has changed."]
    for cluster in clusters:
        failed = {check["id"] for check in cluster["report"]["checks"] if check["outcome"] == Outcome.FAILED}
        if unsettled := cluster["failing_since"].keys() - failed:
            remarks.append(f"{cluster['cluster']}: {some(unsettled, 4)} failed when last tried.")
        if cluster["incomplete_nights"] > 1:
            remarks.append(
                f"{cluster['cluster']} has been incomplete on {cluster['incomplete_nights']} days in a row."
            )
    return remarks + [f"First run of {some(new)}."] * bool(new)
