"""Take the cluster's lock and confirm the plan, if preflight found work to do."""

from aliquot.ansible_support.action import ClusterAction
from aliquot.ansible_support.returned import PLAN
from aliquot.deploy.apply.run import DeployRun, StepResult
from aliquot.util.trees import Tree


class ActionModule(ClusterAction):
    returns = PLAN

    def act(self, run: DeployRun, arguments: Tree) -> StepResult:
        return run.commit_to(StepResult(plan=self.preflight_result["plan"], outline=self.outline))
