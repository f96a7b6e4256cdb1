"""Remove the queue labels that namespaces should no longer have, and delete the retired queues."""

from aliquot.ansible_support.action import ClusterAction
from aliquot.deploy.apply.retirement import retire
from aliquot.deploy.apply.run import DeployRun, StepResult
from aliquot.util.trees import Tree


class ActionModule(ClusterAction):
    def act(self, run: DeployRun, arguments: Tree) -> StepResult:
        return retire(run, self.outline)
