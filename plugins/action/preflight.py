"""Validate the inventory, plan, and refuse the plan if anything stands against it."""

from aliquot.ansible_support.action import ClusterAction
from aliquot.deploy.apply.run import DeployRun, StepResult
from aliquot.util.trees import Tree


class ActionModule(ClusterAction):
    shows_input_warnings = True
    opens_run = True

    def act(self, run: DeployRun, arguments: Tree) -> StepResult:
        return run.preflight()[1]
