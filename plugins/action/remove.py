"""Uninstall one component, if aliquot installed it, and wait until all that its operator made is gone."""

from aliquot.ansible_support.action import ClusterAction
from aliquot.deploy.apply.run import DeployRun, StepResult
from aliquot.deploy.apply.uninstall import ORDER, Uninstall
from aliquot.util.trees import Tree


class ActionModule(ClusterAction):
    options = {
        "component": {
            "type": "str",
            "required": True,
            "choices": list(ORDER),
            "description": "The component to remove.",
        }
    }

    def act(self, run: DeployRun, arguments: Tree) -> StepResult:
        return Uninstall(run).remove(arguments["component"])
