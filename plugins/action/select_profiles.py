"""Label each time-sliced node with its device plugin profile, and take aliquot's label off every other node."""

from aliquot.ansible_support.action import ClusterAction
from aliquot.deploy.apply.run import DeployRun, StepResult
from aliquot.model.spec import GPU_OPERATOR, GPU_POOLS
from aliquot.util.trees import Tree


class ActionModule(ClusterAction):
    options = {
        "component": {
            "type": "str",
            "required": True,
            "choices": [GPU_OPERATOR, GPU_POOLS],
            "description": "The component whose release has just brought the profiles.",
        }
    }

    def act(self, run: DeployRun, arguments: Tree) -> StepResult:
        return run.select_profiles(self.outline, arguments["component"])
