"""Remove the enforcer of a mode that the cluster has left."""

from aliquot.ansible_support.action import ClusterAction
from aliquot.deploy.apply.run import DeployRun, StepResult
from aliquot.util.trees import Tree


class ActionModule(ClusterAction):
    def act(self, run: DeployRun, arguments: Tree) -> StepResult:
        return run.remove_old_enforcer(self.outline)
