"""Take the cluster's lock and confirm the plan, if preflight found work to do."""

from aliquot.ansible_support.action import ClusterAction
from aliquot.deploy.apply.run import DeployRun, StepResult
from aliquot.util.trees import Tree


class ActionModule(ClusterAction):
    def act(self, run: DeployRun, arguments: Tree) -> StepResult:
        return run.start_role(self.outline.roles, self.earlier_plan)
