"""A diagnosis for people and for scripts."""

from collections import defaultdict
from collections.abc import Iterator

from aliquot.util.trees import Tree
from aliquot.util.wording import some
from aliquot.why.diagnosis import Diagnosis, DiagnosisVerdict
from aliquot.why.findings import Finding, Weight

FORMAT_VERSION = 1


def as_tree(diagnosis: Diagnosis, source: str) -> Tree:
    def listed(weight: Weight) -> list[Tree]:
        return [
            {
                "id": each.id,
                "summary": each.summary,
                "evidence": list(each.evidence),
                "fix": each.fix,
                "pods": each.pods,
            }
            for each in diagnosis.of_weight(weight)
        ]

    target = diagnosis.target
    return {
        "format_version": FORMAT_VERSION,
        "source": source,
        "target": {"kind": target.word, "namespace": target.namespace, "name": target.name},
        "state": diagnosis.state,
        "asks": diagnosis.asks,
        "verdict": diagnosis.verdict.value,
        "causes": listed(Weight.CAUSE),
        "waiting": listed(Weight.NORMAL),
        "warnings": listed(Weight.WARNING),
        "unexplained": diagnosis.unexplained if diagnosis.verdict is DiagnosisVerdict.UNKNOWN else [],
        "not_seen": list(diagnosis.not_seen),
        "assumed": list(diagnosis.assumed),
    }


def as_text(diagnosis: Diagnosis, source: str) -> str:
    return "\n".join(map(printable, _lines(diagnosis, source)))


def printable(line: str) -> str:
    """Tenants write much of what is quoted, so nothing of it may steer a terminal."""
    return "".join(each if each.isprintable() else " " for each in line)


def _lines(diagnosis: Diagnosis, source: str) -> Iterator[str]:
    yield f"{source}: {diagnosis.target} {diagnosis.state}."
    if diagnosis.asks:
        yield f"It asks for {diagnosis.asks}."
    if diagnosis.verdict is DiagnosisVerdict.OK:
        yield from ("", f"Nothing is wrong{' in what could be seen' if diagnosis.not_seen else ''}.")
    if diagnosis.verdict is DiagnosisVerdict.UNKNOWN:
        yield from ("", "Cannot tell why.", *(f"  - {line}" for line in diagnosis.unexplained))
    name_pods = diagnosis.target.word != "pod"
    for index, cause in enumerate(diagnosis.of_weight(Weight.CAUSE)):
        yield from _finding("Further cause" if index else "Cause", cause, name_pods)
    for title, weight in (("Normal", Weight.NORMAL), ("Warning", Weight.WARNING)):
        for finding in diagnosis.of_weight(weight):
            yield from _finding(title, finding, name_pods)
    lacking = defaultdict(list)
    for what, _, reason in (line.partition(": ") for line in diagnosis.not_seen):
        lacking[reason].append(what)
    unseen = [f"{', '.join(things)}: {reason}" for reason, things in lacking.items()]
    for title, lines in (("Could not see", unseen), ("Assumed", list(diagnosis.assumed))):
        if lines:
            yield from ("", f"{title}:", *(f"  - {line}" for line in lines))


def _finding(title: str, finding: Finding, name_pods: bool) -> Iterator[str]:
    yield from ("", f"{title} [{finding.id}]: {finding.summary}")
    if name_pods and finding.pods:
        yield f"  - Pods: {some(finding.pods, 3)}"
    yield from (f"  - {line}" for line in finding.evidence)
    if finding.fix:
        yield f"  Fix: {finding.fix}"
