"""Runs every preflight rule against a plan, and reports all that they find at once."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from aliquot.deploy.plan import consent, plan_text
from aliquot.deploy.plan.model import Plan
from aliquot.deploy.preflight.rule import PreflightContext, PreflightRule
from aliquot.deploy.preflight.rules import RULES
from aliquot.errors import RefusedError
from aliquot.kube import ApiError
from aliquot.model.finding import Finding, Level
from aliquot.util.wording import count

CONSENT = "consent"
"""The id of a finding about a disruption that `aliquot_allow` does not approve."""
NOTE_MARK = "note: "


class PreflightError(RefusedError):
    """Preflight refused a plan. `findings` holds all that it found, warnings and notes included."""

    def __init__(self, plan: Plan, findings: Sequence[Finding]) -> None:
        super().__init__("\n".join(_describe_refusal(plan, findings)))
        self.plan, self.findings = plan, findings


def check_plan(context: PreflightContext, *, with_charts: bool) -> list[Finding]:
    """Return the warnings and notes about a plan that may go ahead, or raise PreflightError.

    In check mode missing consent is only a warning, because the plan is how a user learns what to allow.
    """
    plan = context.plan
    findings = [
        replace(finding, id=rule.id)
        for rule in RULES.values()
        if not set(rule.roles).isdisjoint(plan.roles) and (with_charts or not rule.pulls_charts)
        if not (rule.waivable and rule.id in plan.spec.waive)
        for finding in _run_rule(rule, context)
    ]
    findings += [
        Finding(
            disruption.summary,
            f"add {consent.line_to_add(disruption, plan)}",
            context.blocker_in_real_run,
            id=CONSENT,
            objects=(disruption.key,),
        )
        for disruption in plan.disruptions
        if not consent.is_given(disruption, plan)
    ]
    if any(finding.level is Level.BLOCKER for finding in findings):
        raise PreflightError(plan, findings)
    return findings


def describe_findings(plan: Plan, findings: Iterable[Finding]) -> Iterator[str]:
    """Yield one line for each waiver, warning and note."""
    yield from (f"waived [{name}]: {reason}" for name, reason in plan.spec.waive.items())
    for finding in findings:
        if finding.id == CONSENT:
            yield f"a real run needs consent: {finding.next_step}"
        else:
            mark = NOTE_MARK if finding.level is Level.NOTE else ""
            place = f"pool {finding.pool}: " if finding.pool else ""
            text = " ".join([f"{finding.message}.", *finding.details, finding.next_step]).strip()
            yield f"{mark}[{finding.id}] {place}{text}"


def _describe_refusal(plan: Plan, findings: Sequence[Finding]) -> Iterator[str]:
    blockers = [each for each in findings if each.level is Level.BLOCKER and each.id != CONSENT]
    unapproved = [each for each in plan.disruptions if not consent.is_given(each, plan)]
    yield f"preflight found {count(len(blockers) + len(unapproved), 'blocker')}. Nothing was changed."
    for pool in sorted({finding.pool or "" for finding in blockers}):
        yield f"Pool {pool}:" if pool else "Cluster:"
        for finding in blockers:
            if (finding.pool or "") == pool:
                yield f"  [{finding.id}] {finding.message}."
                yield from (f"      {detail}" for detail in finding.details)
                yield f"    Fix: {finding.next_step}"
    if unapproved:
        yield "Disruption:"
        yield from (f"  {line}" for each in unapproved for line in plan_text.describe_disruption(each, plan))


def _run_rule(rule: PreflightRule, context: PreflightContext) -> list[Finding]:
    try:
        return list(rule.on_cluster(context))
    except ApiError as error:
        if error.status != 403:
            raise
        return [Finding(f"could not be checked: {error.message}", "Grant that permission.")]
