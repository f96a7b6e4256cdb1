"""Renders the plans of a fleet as text, as JSON, and as Markdown for a change ticket, with secrets masked."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import UTC, datetime

from aliquot import __version__
from aliquot.deploy.plan import consent, plan_text
from aliquot.deploy.plan.model import ABSENT, Change, Plan, Step
from aliquot.deploy.preflight.engine import describe_findings
from aliquot.deploy.review import PlanReview, PlanStatus
from aliquot.model.finding import Level
from aliquot.reports.markdown import code_block, escaped
from aliquot.reports.text import printable
from aliquot.upstream.catalog import TITLES
from aliquot.util.masking import MASK, concealed, masked
from aliquot.util.trees import Tree

FORMAT_VERSION = 1

_MEANINGS = {
    PlanStatus.UNCHANGED: "nothing to change",
    PlanStatus.READY: "ready to apply",
    PlanStatus.NEEDS_CONSENT: "needs consent",
    PlanStatus.REFUSED: "refused by preflight",
    PlanStatus.UNKNOWN: "could not be planned",
}
_TITLES = {Level.BLOCKER: "Blockers", Level.WARNING: "Warnings", Level.NOTE: "Notes"}


def as_text(reviews: Sequence[PlanReview]) -> str:
    """Return each plan as site.yml shows it, followed by its blockers and its status."""
    parts = []
    for review in reviews:
        if plan := review.plan:
            notes = describe_findings(
                plan, (each for each in review.findings if each.level is not Level.BLOCKER)
            )
            parts.append(plan_text.describe(plan, notes))
        if blockers := [each for each in review.findings if each.level is Level.BLOCKER]:
            parts.append(
                "\n  ".join(["Blockers:", *(_finding_line(asdict(each)) for each in blockers)]) + "\n"
            )
        parts.append(
            f"{review.spec.name}: {': '.join(filter(None, (_MEANINGS[review.status], review.error)))}\n"
        )
    return printable(concealed("\n".join(parts))).rstrip()


def as_data(reviews: Sequence[PlanReview]) -> Tree:
    """Return the document that `aliquot plan --json` prints, and from which the Markdown is made."""
    made = datetime.now(UTC).isoformat(timespec="seconds")
    clusters = concealed(list(map(_cluster, reviews)))
    return {"format_version": FORMAT_VERSION, "aliquot": __version__, "made": made, "clusters": clusters}


def _cluster(review: PlanReview) -> Tree:
    spec, plan = review.spec, review.plan
    return {
        "cluster": spec.name,
        "context": spec.context,
        "status": review.status,
        "error": review.error,
        "pins": spec.pins,
        "mode": spec.mode,
        "platform": spec.platform,
        "roles": list(plan.roles) if plan else [],
        "steps": list(map(_step, plan.steps.values())) if plan else [],
        "restarts_kai_operator": bool(plan and plan.restarts_kai_operator),
        "disruptions": list(_disruptions(plan)) if plan else [],
        "findings": list(map(asdict, review.findings)),
        "waived": dict(spec.waive),
    }


def _step(step: Step) -> Tree:
    _, *details = plan_text.describe_step(step)
    return {
        "component": step.component.name,
        "release": step.component.place,
        "action": step.action,
        "installed": step.release.version if step.release else None,
        "pinned": step.component.version,
        "summary": plan_text.headline(step),
        "details": [line.removeprefix("  ") for line in details],
        "values": list(map(_change, step.changes)),
    }


def _change(change: Change) -> Tree:
    sides = {"before": change.before, "after": change.after}
    return {"path": list(change.path)} | {
        side: masked(value, change.path) for side, value in sides.items() if value is not ABSENT
    }


def _disruptions(plan: Plan) -> Iterator[Tree]:
    for each in plan.disruptions:
        yield {
            "key": each.key,
            "summary": each.summary,
            "details": list(each.details),
            "has_consent": consent.is_given(each, plan),
            "consent": consent.line_to_add(each, plan),
        }


def as_markdown(document: Tree) -> str:
    """Return the page for a ticket. Whatever came from a user or a cluster stays plain text in it."""
    blocks = ["# Plan", f"Made by aliquot {document['aliquot']} at {document['made']}. Nothing was changed."]
    for cluster in document["clusters"]:
        blocks += _section(cluster)
    return "\n\n".join(blocks) + "\n"


def _section(cluster: Tree) -> Iterator[str]:
    yield f"## {escaped(cluster['cluster'])}: {_MEANINGS.get(cluster['status'], MASK)}"
    yield escaped("Context {context}, mode {mode}, pins {pins}, platform {platform}.".format_map(cluster))
    if cluster["error"]:
        yield code_block(cluster["error"], "text")
        return
    yield f"Roles: {escaped(', '.join(cluster['roles']))}."
    rows = [
        f"| {TITLES.get(each['component'], MASK)} | {escaped(each['summary'])} |" for each in cluster["steps"]
    ]
    rows += [f"| KAI's operator | {plan_text.KAI_OPERATOR_RESTART} |"] * cluster["restarts_kai_operator"]
    yield "\n".join(["| Component | Step |", "|---|---|", *rows])
    yield "### Disruption"
    yield from ["None."] * (not cluster["disruptions"])
    for each in cluster["disruptions"]:
        yield escaped(each["summary"])
        yield from [_bullets(each["details"])] * bool(each["details"])
        yield "Consent is given:" if each["has_consent"] else "**Needs consent.** Add to the inventory:"
        yield code_block(each["consent"], "yaml")
    for level, title in _TITLES.items():
        if found := [_finding_line(each) for each in cluster["findings"] if each["level"] == level]:
            yield from (f"### {title}", _bullets(found))
    if waived := cluster["waived"]:
        yield from ("### Waived rules", _bullets([f"{name}: {reason}" for name, reason in waived.items()]))
    for each in (step for step in cluster["steps"] if step["details"]):
        yield from (
            f"### Changes: {TITLES.get(each['component'], MASK)}",
            code_block("\n".join(each["details"]), "diff"),
        )


def _finding_line(finding: Tree) -> str:
    place = f"pool {finding['pool']}: " if finding["pool"] else ""
    text = " ".join([f"{finding['message']}.", *finding["details"], finding["next_step"]]).strip()
    return f"[{finding['id']}] {place}{text}"


def _bullets(lines: Sequence[str]) -> str:
    return "\n".join(f"- {escaped(line)}" for line in lines)
