"""Give the cluster's lock back, if this run holds it."""

from aliquot.ansible_support.action import ClusterAction
from aliquot.deploy.apply.run import DeployRun, StepResult
from aliquot.util.trees import Tree


class ActionModule(ClusterAction):
    def act(self, run: DeployRun, arguments: Tree) -> StepResult:
        if not run.check_mode:
            run.lock.release()
        return StepResult()
