"""Lists one cluster's uncapped fractions with what holds each back, and gives the result as JSON or as text."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import asdict

from aliquot.cluster import pods
from aliquot.model.finding import Finding
from aliquot.reports.text import one_line
from aliquot.restarts.exposure import list_uncapped
from aliquot.restarts.holds import HoldFinder
from aliquot.restarts.model import ListedFraction, RestartResult, RestartState
from aliquot.restarts.view import RestartView
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import count, some

FORMAT_VERSION = 1

_OUTCOMES = {
    RestartState.RESTARTABLE: "Can be restarted.",
    RestartState.EVICTED: "EVICTED, and no capped replacement was seen.",
    RestartState.RESTARTED: "Restarted as {replacement}, which has its cap's settings.",
    RestartState.REMOVED: "Evicted. Nothing replaces it.",
    RestartState.RESOLVED: "It ended, or got its cap, before its turn.",
}


def plan_restarts(view: RestartView, namespaces: Collection[str], named: Collection[str]) -> RestartResult:
    """Return the fractions that lack their cap, each restartable or held. Nothing is written."""
    result, finder = list_uncapped(view, namespaces, named), HoldFinder(view)
    for each in result.fractions:
        if hold := finder.hold_on(each, is_named=each.name in named) or finder.budget_hold(each.pod):
            each.hold_back(hold)
    if any(each.state is RestartState.RESTARTABLE for each in result.fractions):
        waiting = [
            objects.full_name(pod)
            for pod in view.snapshot.tenants
            if not dig(pod, "spec.nodeName") and (pods.is_fraction(pod) or pods.requests_gpus(pod))
        ]
        if waiting:
            result.notes.append(
                f"KAI may give the room that an eviction frees to a pod that already waits: {some(waiting, 4)}."
            )
    return result


def as_tree(result: RestartResult, *, is_applied: bool) -> Tree:
    """Return what `--json` prints."""

    def finding(each: Finding) -> Tree:
        return {"message": each.message, "next_step": each.next_step}

    return {
        "format_version": FORMAT_VERSION,
        "cluster": result.cluster,
        "applied": is_applied,
        "pods": [
            {
                "namespace": objects.namespace(each.pod),
                "name": objects.name(each.pod),
                "uid": each.pod["metadata"]["uid"],
                "node": each.node,
                "evidence": each.exposure.kind,
                "causes": [fault.cause for fault in each.exposure.faults],
                "seen": each.exposure.text,
                "state": each.state,
                "hold": each.hold and asdict(each.hold),
                "replacement": each.replacement,
            }
            for each in result.fractions
        ],
        "stopped": result.stop and finding(result.stop),
        "problems": list(map(finding, result.problems)),
        "notes": result.notes,
    }


def as_text(result: RestartResult, *, is_applied: bool) -> str:
    """Return the result for a terminal, with its sum last."""
    lines = [line for each in result.fractions for line in _describe(each)]
    lines += [f"Note: {note}" for note in result.notes]
    lines += [f"Could not tell: {one_line(each.message)} {each.next_step}" for each in result.problems]
    if result.stop:
        lines.append(
            f"Stopped: {one_line(result.stop.message).removesuffix('.')}. {result.stop.next_step}".rstrip()
        )
    states = Counter(each.state for each in result.fractions)
    if not states:
        return "\n".join([*lines, f"{result.cluster}: no running fraction is known to lack its cap."])
    tally = ", ".join(f"{states[state]} {state}" for state in RestartState if states[state])
    advice = " Nothing was evicted: add --apply." * bool(states[RestartState.RESTARTABLE] and not is_applied)
    return "\n".join(
        [*lines, f"{result.cluster}: {count(states.total(), 'fraction')} listed: {tally}.{advice}"]
    )


def _describe(fraction: ListedFraction) -> Iterator[str]:
    """Yield the pod's two lines. Both may quote what a tenant wrote, which must not steer the terminal."""
    yield f"{fraction.name} on {fraction.node} {one_line(fraction.exposure.text)}."
    if hold := fraction.hold:
        yield f"  Held [{hold.code}]: {one_line(hold.message)}. {hold.next_step}"
    else:
        yield f"  {_OUTCOMES[fraction.state].format(replacement=fraction.replacement)}"
