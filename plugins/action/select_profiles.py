"""Label each time-sliced node with its device plugin profile, and take ours off every other node."""

from aliquot.action import ClusterAction
from aliquot.runs.run import Outcome, Run
from aliquot.spec import GPU_OPERATOR, GPU_POOLS
from aliquot.trees import Tree


class ActionModule(ClusterAction):
    options = {
        "component": {
            "type": "str",
            "required": True,
            "choices": [GPU_OPERATOR, GPU_POOLS],
            "description": "The component whose release has just brought the profiles.",
        }
    }

    def act(self, run: Run, arguments: Tree) -> Outcome:
        return run.select_profiles(self.outline, arguments["component"])
