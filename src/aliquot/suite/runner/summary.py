"""Renders one cluster's report as a few lines of plain text."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from aliquot.cluster.proofs.coverage import ProofState
from aliquot.suite.causes import wording as causes
from aliquot.suite.outcomes import Outcome
from aliquot.suite.runner.coverage_report import NO_ROOM, covered_in_words
from aliquot.suite.runner.report import problems_in
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import count, some

_CAP_CHECK = "memory.past-share"
_SPELLED_OUT = (_CAP_CHECK, "memory.worker-killed")
"""The known limits that any tenant can meet, whose figures the summary therefore gives."""
_LIMITS_NAMED = _TEAMS_NAMED = 12
_HARDWARE = {"simulated": " on SIMULATED GPUs", "real": " on real GPUs", "unknown": ""}


def render(report: Tree) -> str:
    """Return the headline, the evidence for the memory limit, and the cause of each failed or untested check."""
    rows = [f"  {label:<11} {text}" for label, text in _evidence(report)]
    return "\n".join([headline(report), *rows, *_exceptions(report)])


def headline(report: Tree) -> str:
    """Return one line with the cluster, its verdict, and what the verdict does and does not cover."""
    scope = report["scope"]
    limits = [check["id"] for check in report["checks"] if check["outcome"] == Outcome.KNOWN_LIMIT]
    crowded_out = [check["id"] for check in report["checks"] if check["evidence"].get(NO_ROOM)]
    facts = [
        report["mode"],
        None if scope["selection"] and scope["profile"] == "full" else f"{scope['profile']} profile",
        f"only {scope['selection']}" if scope["selection"] else None,
        f"{scope['nodes_tested']} of {scope['nodes_total']} GPU nodes tested",
        _enforcement(report),
        *coverage_in_words(report.get("coverage")),
        f"no room for {some(crowded_out)}" if crowded_out else None,
        f"known limits: {some(limits, _LIMITS_NAMED)}" if limits else None,
        f"skipped: {some(report['skipped'])}" if report.get("skipped") else None,
        f"waived: {some(report['waived'])}" if report["waived"] else None,
    ]
    verdict = report["verdict"].upper() + _HARDWARE[report["hardware"]]
    return f"{report['cluster'] or 'no cluster'}: {verdict} ({'; '.join(filter(None, facts))})"


def coverage_in_words(coverage: Tree | None) -> Iterator[str]:
    """Yield what the headline says of a report's coverage. It does so even if the checks that judge it are skipped."""
    if not coverage:
        return
    if coverage["fractions"]:
        yield covered_in_words(coverage["covered"], coverage["fractions"])
    if failed := [name for name, node in coverage["nodes"].items() if node["state"] == ProofState.FAILED]:
        yield f"the cap has failed on {some(failed)}"
    if not coverage.get("record_complete", True):
        yield "the record of proofs could not be read in full"


def _enforcement(report: Tree) -> str:
    scope = report["scope"]
    if not scope["enforcement_proved"]:
        states = {node["state"] for node in dig(report, "coverage.nodes", {}).values()}
        is_stored = ProofState.PROVED in states and not scope["enforcement_proved_on"]
        return "enforcement not proved" + (" in this run" if is_stored else "")
    nodes = len(scope["enforcement_proved_on"])
    return "enforcement proved" + (f" on {nodes}" if nodes < scope["nodes_tested"] else "")


def _evidence(report: Tree) -> Iterator[tuple[str, str]]:
    evidence = {check["id"]: check["evidence"] for check in report["checks"]}
    cap, neighbour = evidence.get(_CAP_CHECK, {}), evidence.get("isolation.neighbour-oom", {})
    if "gpu_uuid" in (gpu := cap or evidence.get("scheduling.whole-gpu", {})):
        yield "GPU", f"{gpu['gpu_uuid']}, {gpu['gpu_name']} on {gpu['node']}"
    if "reached_mib" in cap:
        part, other = (
            ("a small fraction", "its guard") if cap.get("beside_tenants") else ("one half", "the other half")
        )
        yield "limit", f"{cap['limit_mib']:,} MiB for {part} of {cap['card_mib']:,} MiB"
        yield "reached", f"{cap['reached_mib']:,} MiB of the {cap['tried_mib']:,} MiB that it tried"
        error = f"{cap['cuda_error']} ({cap['cuda_error_name']})" if cap["cuda_error"] else "none"
        room = f", while {other} could take {cap['room_mib']:,} MiB" if "room_mib" in cap else ""
        yield "CUDA error", error + room
    if "wrong_words" in neighbour:
        state = (
            f"CORRUPTED, {neighbour['wrong_words']:,} words of" if neighbour["wrong_words"] else "intact, all"
        )
        yield "neighbour", f"{state} {neighbour['verified_mib']:,} MiB"
    for check in report["checks"]:
        for result in check.get("nodes", {}).values():
            if "throughput" in result["evidence"]:
                yield "compute", result["message"]
    scope = report["scope"]
    if len(scope["models_tested"]) > 1:
        yield "models", some(scope["models_tested"])
    if scope["nodes_tested"] and scope["nodes_not_tested"]:
        yield "not tested", some((f"{node} ({why})" for node, why in scope["nodes_not_tested"].items()), 4)
    if uncovered := dig(report, "coverage.uncovered"):
        yield "not covered", some((f"{each['pod']} on {each['node']}" for each in uncovered), 4)
    counts = Counter(check["outcome"] for check in report["checks"])
    tally = [_tally(counts[outcome], outcome) for outcome in Outcome if counts[outcome]]
    yield "checks", ", ".join(tally) or "none ran"
    for check in report["checks"]:
        if warnings := check["evidence"].get("warnings"):
            yield "warning", warnings[0] + (f" (and {len(warnings) - 1} more)" if warnings[1:] else "")
    for pattern, reason in report.get("skipped", {}).items():
        yield "skipped", f"{pattern}: {reason}"
    for rule, reason in report.get("waived", {}).items():
        yield "waived", f"{rule}: {reason}"


def _tally(number: int, outcome: Outcome) -> str:
    words = outcome.replace("_", " ")
    return count(number, words) if outcome is Outcome.KNOWN_LIMIT else f"{number} {words}"


def _exceptions(report: Tree) -> Iterator[str]:
    """Yield one entry for each cause, however many checks it stopped."""
    problems = report.get("problems", [])
    for cause in report.get("causes", ()):
        yield "\n".join(_cause(report, cause))
    for outcome in (Outcome.FAILED, Outcome.UNTESTED):
        ids_by_text = defaultdict(list)
        for check in causes.unexplained(report):
            if check["outcome"] == outcome and check["message"] not in problems:
                text = with_next_step(check["message"], dig(check, "finding.next_step", ""))
                ids_by_text[text].append(check["id"])
        for text, ids in ids_by_text.items():
            yield f"{outcome.upper()} {some(ids)}\n  {text}"
    for check in report["checks"]:
        if check["outcome"] == Outcome.KNOWN_LIMIT and check["id"] in _SPELLED_OUT:
            yield f"KNOWN LIMIT {check['id']}\n  {check['message']}"
    for problem in problems_in(report):
        yield f"PROBLEM\n  {with_next_step(problem.message, problem.next_step)}"


def _cause(report: Tree, cause: Tree) -> Iterator[str]:
    """Yield the lines for one broken link: what it did, how to mend it, and who is exposed."""
    check, result = causes.first_result(report, cause)
    ids = ", ".join(filter(None, [check["id"], some(cause["checks"].keys() - {check["id"]})]))
    yield f"{cause['outcome'].upper()} {ids}\n  {causes.symptom(result)}"
    yield f"  {'cause':<11} on {some(cause['nodes'])}, {cause['title']} ({cause['id']})"
    yield f"  {'evidence':<11} {cause['seen']}"
    yield f"  {'fix':<11} {cause['fix']}"
    if note := causes.written_for(cause):
        yield f"{'':14}{note}"
    for command in cause["commands"]:
        yield f"{'':14}# {command['purpose']}\n{'':14}{command['line']}"
    yield f"  {'exposed':<11} {causes.exposure(report, cause)}"
    teams = causes.teams(cause)
    yield from (f"{'':14}{team}: {pods}" for team, pods in teams[:_TEAMS_NAMED])
    if rest := teams[_TEAMS_NAMED:]:
        yield f"{'':14}report.json has {count(len(rest), 'more team')}"
    if teams:
        yield f"{'':14}{causes.AFTER_REPAIR}"


def with_next_step(message: str, next_step: str, separator: str = "\n  ") -> str:
    """Return the message with its next step, which a check's own message already includes."""
    return message if next_step in message else message + separator + next_step
