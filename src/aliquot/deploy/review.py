"""Makes a cluster's plan for someone to review, with all that a real run would say of it. Nothing here writes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from aliquot.deploy.apply.run import DeployRun
from aliquot.deploy.lock import Lock
from aliquot.deploy.plan.model import Plan
from aliquot.deploy.preflight.access import permissions
from aliquot.deploy.preflight.engine import CONSENT, PreflightError
from aliquot.errors import AliquotError, RefusedError
from aliquot.kube import Cluster
from aliquot.model.finding import Finding, Level
from aliquot.model.spec import Spec


class PlanStatus(StrEnum):
    """What site.yml would do now."""

    UNCHANGED = "unchanged"
    READY = "ready"
    NEEDS_CONSENT = "needs_consent"
    REFUSED = "refused"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class PlanReview:
    """One cluster's plan and preflight's findings, or else why there is no plan."""

    spec: Spec
    status: PlanStatus
    plan: Plan | None = None
    findings: Sequence[Finding] = ()
    """Missing consent is not among them, since the plan's disruptions show it."""
    error: str | None = None


def review_plan(spec: Spec, roles: Sequence[str]) -> PlanReview:
    """Return the plan for these roles. Missing permissions only warn, since someone else may be the one to apply it."""
    try:
        with Cluster(spec.context, spec.kubeconfig) as cluster:
            run = DeployRun(spec, cluster, Lock(cluster, "plan"), False, lambda _: None)
            plan, result = run.preflight(roles=roles)
        found: Sequence[Finding] = result.findings
    except PreflightError as refusal:
        plan, found = refusal.plan, refusal.findings
    except AliquotError as error:
        status = PlanStatus.REFUSED if isinstance(error, RefusedError) else PlanStatus.UNKNOWN
        return PlanReview(spec, status, error=str(error))
    findings = [
        replace(each, level=Level.WARNING) if each.id == permissions.id else each
        for each in found
        if each.id != CONSENT
    ]
    if any(each.level is Level.BLOCKER for each in findings):
        status = PlanStatus.REFUSED
    elif len(findings) < len(found):
        status = PlanStatus.NEEDS_CONSENT
    else:
        status = PlanStatus.READY if plan.has_work else PlanStatus.UNCHANGED
    return PlanReview(plan.spec, status, plan, findings)
