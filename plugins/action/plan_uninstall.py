"""List what uninstalling would remove, refuse if that is unsafe, and otherwise take the cluster's lock."""

from aliquot.ansible_support.action import ClusterAction
from aliquot.ansible_support.returned import PLAN_TEXT
from aliquot.deploy.apply.run import DeployRun, StepResult
from aliquot.deploy.apply.uninstall import Uninstall
from aliquot.util.trees import Tree


class ActionModule(ClusterAction):
    opens_run = True
    returns = PLAN_TEXT

    def act(self, run: DeployRun, arguments: Tree) -> StepResult:
        return Uninstall(run).plan()
