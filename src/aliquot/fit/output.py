"""These functions write a prediction as text for people and as JSON for scripts."""

from collections.abc import Iterator
from dataclasses import asdict

from aliquot.fit.manifests import NO_TEMPLATE
from aliquot.fit.outcomes import FitOutcome, PodPrediction, Prediction, WorkloadPrediction
from aliquot.model.finding import Level
from aliquot.model.modes import Mode
from aliquot.util.trees import Tree
from aliquot.util.wording import columns, count
from aliquot.why.output import finding_lines, gap_lines, printable

FORMAT_VERSION = 1

_HEADLINES = {
    FitOutcome.START: "would start now",
    FitOutcome.NEW_NODE: "would need a new node, which the autoscaler would buy",
    FitOutcome.WAIT: "would wait",
    FitOutcome.NEVER: "would never run, unless the manifest or the cluster is changed",
    FitOutcome.UNKNOWN: "may or may not run: could not tell",
}
_QUEUE_ANSWERS = {
    FitOutcome.START: ("now", "allows it now"),
    FitOutcome.WAIT: ("later", "allows it once other pods have ended"),
    FitOutcome.NEVER: ("never", "does not allow it"),
    FitOutcome.UNKNOWN: ("unknown", "may or may not allow it"),
}
_LISTS = {
    Level.BLOCKER: ("problems", "Problem"),
    Level.NOTE: ("waiting", "Reason"),
    Level.WARNING: ("warnings", "Warning"),
}


def as_tree(prediction: Prediction, source: str) -> Tree:
    """Return the prediction in the form that `--json` prints."""
    return {
        "format_version": FORMAT_VERSION,
        "source": source,
        "mode": prediction.mode,
        "outcome": prediction.outcome,
        "workloads": [_workload_tree(each) for each in prediction.workloads],
        "unjudged": list(prediction.unjudged),
        "not_seen": list(prediction.not_seen),
        "assumed": list(prediction.assumed),
    }


def as_text(prediction: Prediction, source: str) -> str:
    lines = [
        line
        for each in prediction.workloads
        for line in ("", *_workload_lines(each, prediction.mode, source))
    ]
    for name in prediction.unjudged:
        lines += [
            "",
            f"{source}: {name} asks for a GPU, and {_HEADLINES[FitOutcome.UNKNOWN]}.",
            f"  - {NO_TEMPLATE}",
        ]
    return "\n".join(map(printable, [*lines[1:], *gap_lines(prediction.not_seen, prediction.assumed)]))


def _workload_tree(found: WorkloadPrediction) -> Tree:
    workload = found.workload
    return {
        "kind": workload.kind,
        "namespace": workload.namespace,
        "name": workload.name,
        "outcome": found.outcome,
        "admitted": found.is_admitted,
        "queue_allows": found.queue_allows and _QUEUE_ANSWERS[found.queue_allows][0],
        "pods": found.total,
        "gang": found.gang,
        "start_now": found.start_now,
        "replaces": found.replaces,
        "templates": [
            {
                "role": each.role,
                "count": each.count,
                "asks": each.asks,
                "containers": list(each.containers),
                "queue": each.queue,
                "preemptible": each.is_preemptible,
                "models": list(map(asdict, each.limits)),
            }
            for each in found.pods
        ],
        **{
            key: [
                {
                    "id": each.id,
                    "summary": each.message,
                    "evidence": list(each.details),
                    "fix": each.next_step,
                }
                for each in found.of_level(level)
            ]
            for level, (key, _) in _LISTS.items()
        },
        "undecided": found.undecided,
    }


def _workload_lines(found: WorkloadPrediction, mode: Mode | None, source: str) -> Iterator[str]:
    headline = _HEADLINES[found.outcome]
    if found.start_now and found.start_now < found.total:
        headline = f"would start {found.start_now} of its {found.total} pods now. The rest {headline}"
    elif found.outcome is not FitOutcome.NEVER and found.of_level(Level.BLOCKER):
        headline += ", but it has a problem"
    yield f"{source}: {found.workload} {headline}."
    yield from (f"  - {line}" for line in found.undecided)
    if found.outcome is FitOutcome.UNKNOWN and found.is_admitted:
        yield "The API server admits it."
    if found.gang > 1:
        yield f"{found.gang} of its pods start together or not at all."
    if found.replaces:
        yield f"It replaces {count(found.replaces, 'running pod')}, whose room is counted as free."
    for each in found.pods:
        yield from _pod_lines(each, found, mode)
    is_beside_the_point = (found.outcome, found.queue_allows) == (FitOutcome.NEVER, FitOutcome.UNKNOWN)
    first = next((each for each in found.pods if each.queue), None)
    if first and found.queue_allows and not is_beside_the_point:
        eviction = {True: " It is preemptible.", False: " It is not preemptible.", None: ""}[
            first.is_preemptible
        ]
        yield f"The queue {first.queue} {_QUEUE_ANSWERS[found.queue_allows][1]}.{eviction}"
    for level, (_, title) in _LISTS.items():
        for finding in found.of_level(level):
            yield from finding_lines(title, finding, False)


def _pod_lines(each: PodPrediction, found: WorkloadPrediction, mode: Mode | None) -> Iterator[str]:
    number = each.count if each.role else found.total
    subject = f"Each of its {number} pods" if number > 1 else "Its pod" if found.workload.owners else "It"
    containers = f", in the container {' and '.join(each.containers)}" if each.containers else ""
    yield f"{subject}{f' of {each.role}' if each.role else ''} asks for {each.asks}{containers}."
    is_uncapped = not each.is_fraction or (mode and not mode.enforcer)
    rows = [
        (
            row.model or "any",
            _mib(row.card_mib, "-"),
            str(row.nodes or "-"),
            *(
                ("-", "-")
                if row.obstacle
                else (_mib(row.booked_mib, "-"), _mib(row.limit_mib, "none" if is_uncapped else "unknown"))
            ),
            row.obstacle or "",
        )
        for row in each.limits
    ]
    if rows:
        yield from (
            f"  {line}" for line in columns([("MODEL", "MEMORY", "NODES", "BOOKED", "LIMIT", ""), *rows])
        )
    elif each.containers:
        yield "  Could not tell its limit in MiB, since no GPU node was seen."


def _mib(mib: int | None, otherwise: str) -> str:
    return otherwise if mib is None else f"{mib:,} MiB"
