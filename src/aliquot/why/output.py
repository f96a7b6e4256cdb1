"""These functions write a diagnosis as text for people and as JSON for scripts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from aliquot.model.finding import Finding, Level
from aliquot.util.trees import Tree
from aliquot.util.wording import some
from aliquot.why.diagnosis import Diagnosis, DiagnosisVerdict

FORMAT_VERSION = 1


def as_tree(diagnosis: Diagnosis, source: str) -> Tree:
    """Return the diagnosis in the form that `--json` prints."""

    def listed(level: Level) -> list[Tree]:
        return [
            {
                "id": each.id,
                "summary": each.message,
                "evidence": list(each.details),
                "fix": each.next_step,
                "pods": list(each.objects),
            }
            for each in diagnosis.of_level(level)
        ]

    target = diagnosis.target
    return {
        "format_version": FORMAT_VERSION,
        "source": source,
        "target": {"kind": target.kind_name, "namespace": target.namespace, "name": target.name},
        "state": diagnosis.state,
        "asks": diagnosis.request,
        "verdict": diagnosis.verdict.value,
        "causes": listed(Level.BLOCKER),
        "waiting": listed(Level.NOTE),
        "warnings": listed(Level.WARNING),
        "unexplained": diagnosis.unexplained if diagnosis.verdict is DiagnosisVerdict.UNKNOWN else [],
        "not_seen": list(diagnosis.not_seen),
        "assumed": list(diagnosis.assumed),
    }


def as_text(diagnosis: Diagnosis, source: str) -> str:
    return "\n".join(map(printable, _lines(diagnosis, source)))


def printable(line: str) -> str:
    """Return the line with spaces in place of control characters, since tenants write much of what is quoted."""
    return "".join(each if each.isprintable() else " " for each in line)


def _lines(diagnosis: Diagnosis, source: str) -> Iterator[str]:
    yield f"{source}: {diagnosis.target} {diagnosis.state}."
    if diagnosis.request:
        yield f"It asks for {diagnosis.request}."
    if diagnosis.verdict is DiagnosisVerdict.OK:
        news = "Nothing stops it" if diagnosis.findings else "Nothing is wrong"
        yield from ("", f"{news}{' in what could be seen' if diagnosis.not_seen else ''}.")
    if diagnosis.verdict is DiagnosisVerdict.UNKNOWN:
        yield from ("", "Cannot tell why.", *(f"  - {line}" for line in diagnosis.unexplained))
    name_pods = diagnosis.target.kind_name != "pod"
    for index, cause in enumerate(diagnosis.of_level(Level.BLOCKER)):
        yield from finding_lines("Further cause" if index else "Cause", cause, name_pods)
    for title, level in (("Normal", Level.NOTE), ("Warning", Level.WARNING)):
        for finding in diagnosis.of_level(level):
            yield from finding_lines(title, finding, name_pods)
    yield from gap_lines(diagnosis.not_seen, diagnosis.assumed)


def gap_lines(not_seen: Sequence[str], assumed: Sequence[str]) -> Iterator[str]:
    """Yield the lists of what could not be seen, grouped by reason, and of what was assumed."""
    lacking = defaultdict(list)
    for what, _, reason in (line.partition(": ") for line in not_seen):
        lacking[reason].append(what)
    unseen = [f"{', '.join(things)}: {reason}" for reason, things in lacking.items()]
    for title, lines in (("Could not see", unseen), ("Assumed", assumed)):
        if lines:
            yield from ("", f"{title}:", *(f"  - {line}" for line in lines))


def finding_lines(title: str, finding: Finding, name_pods: bool) -> Iterator[str]:
    yield from ("", f"{title} [{finding.id}]: {finding.message}")
    if name_pods and finding.objects:
        yield f"  - Pods: {some(finding.objects, 3)}"
    yield from (f"  - {line}" for line in finding.details)
    if finding.next_step:
        yield f"  Fix: {finding.next_step}"
