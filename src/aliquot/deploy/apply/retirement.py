"""Removes the labels and the queues that the plan takes away from teams."""

from aliquot.cluster.facts import Facts
from aliquot.deploy.apply.outline import PlanOutline
from aliquot.deploy.apply.run import DeployRun, StepResult
from aliquot.deploy.plan import pod_security
from aliquot.deploy.preflight.tenancy import obstacles_to_retirement
from aliquot.errors import RefusedError
from aliquot.kube import kinds
from aliquot.model.spec import TENANCY


def retire(run: DeployRun, outline: PlanOutline) -> StepResult:
    """Remove the planned labels, and then delete the planned queues, children first, if they are still empty."""
    # The labels go first, since under the binding that keeps new pods out of the queues.
    edits = [edit for edit in outline.edits if edit.kind == kinds.NAMESPACE]
    unlabelled = run.edit([edit for edit in edits if not pod_security.is_about_level(edit)])
    if not (queues := outline.steps[TENANCY].retires):
        return unlabelled
    with run.writing() as may_write:
        if may_write:
            if obstacles := list(obstacles_to_retirement(queues, run.spec, Facts(run.cluster))):
                said = [f"{each.message}. {each.next_step}" for each in obstacles]
                raise RefusedError(
                    "\n  ".join(["the cluster has changed since the plan, so no queue was deleted.", *said])
                )
            for name, uid in queues.items():
                run.cluster.delete(kinds.QUEUE, name, uid=uid)
    return StepResult(True, f"retired {', '.join(queues)}")
