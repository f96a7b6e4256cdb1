"""Running every rule, and saying all that they found at once."""

from collections.abc import Iterable, Iterator

from aliquot.deploy.plan import consent, plan_text
from aliquot.deploy.preflight.rule import PreflightContext, PreflightRule
from aliquot.deploy.preflight.rules import RULES
from aliquot.errors import RefusedError
from aliquot.kube import ApiError
from aliquot.model.finding import Finding, Level
from aliquot.util.wording import count

NOTE_MARK = "note: "


def clear(case: PreflightContext, *, with_charts: bool) -> list[str]:
    """The remarks on a plan that may go ahead; RefusedError, listing every blocker, for one that may not.

    In check mode, missing consent is part of the plan and no refusal: the plan is how one learns what to allow.
    """
    plan = case.plan
    rules = [rule for rule in RULES.values() if with_charts or not rule.pulls_charts]
    blockers, remarks = sort_out(rules, case)
    unapproved = [each for each in plan.disruptions if not consent.is_given(each, plan)]
    if case.check_mode and not blockers:
        return remarks + [
            f"a real run needs consent: add {consent.line_to_add(each, plan)}" for each in unapproved
        ]
    if not blockers and not unapproved:
        return remarks + [each.summary for each in plan.disruptions]
    lines = [f"preflight found {count(len(blockers) + len(unapproved), 'blocker')}. Nothing was changed."]
    lines += describe_blockers(blockers)
    if unapproved:
        lines.append("Disruption:")
        lines += [f"  {line}" for each in unapproved for line in plan_text.describe_disruption(each, plan)]
    raise RefusedError("\n".join(lines))


def sort_out(
    rules: Iterable[PreflightRule], case: PreflightContext
) -> tuple[list[tuple[PreflightRule, Finding]], list[str]]:
    blockers = []
    remarks = [f"waived [{name}]: {reason}" for name, reason in case.spec.waive.items()]
    for rule in rules:
        if rule.waivable and rule.id in case.spec.waive:
            continue
        for finding in _findings(rule, case):
            if finding.level is Level.BLOCKER:
                blockers.append((rule, finding))
            else:
                mark = NOTE_MARK if finding.level is Level.NOTE else ""
                place = f"pool {finding.pool}: " if finding.pool else ""
                text = " ".join([f"{finding.message}.", *finding.details, finding.next_step]).strip()
                remarks.append(f"{mark}[{rule.id}] {place}{text}")
    return blockers, remarks


def describe_blockers(blockers: list[tuple[PreflightRule, Finding]]) -> Iterator[str]:
    for pool in sorted({finding.pool or "" for _, finding in blockers}):
        yield f"Pool {pool}:" if pool else "Cluster:"
        for rule, finding in blockers:
            if (finding.pool or "") == pool:
                yield f"  [{rule.id}] {finding.message}."
                yield from (f"      {detail}" for detail in finding.details)
                yield f"    Fix: {finding.next_step}"


def _findings(rule: PreflightRule, case: PreflightContext) -> list[Finding]:
    try:
        return list(rule.on_cluster(case))
    except ApiError as error:
        if error.status != 403:
            raise
        return [Finding(f"could not be checked: {error.message}", "Grant that permission.")]
