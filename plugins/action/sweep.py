"""Delete idle reservation pods, and the queues and CRDs if the inventory says so."""

from aliquot.ansible_support.action import ClusterAction
from aliquot.deploy.apply.run import DeployRun, StepResult
from aliquot.deploy.apply.uninstall import Uninstall
from aliquot.util.trees import Tree


class ActionModule(ClusterAction):
    def act(self, run: DeployRun, arguments: Tree) -> StepResult:
        return Uninstall(run).sweep()
