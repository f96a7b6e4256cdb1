"""Uninstall one component, if aliquot installed it, and wait until all that its operator made is gone."""

from aliquot.action import ClusterAction
from aliquot.runs.run import Outcome, Run
from aliquot.runs.uninstall import ORDER, Uninstall
from aliquot.trees import Tree


class ActionModule(ClusterAction):
    options = {
        "component": {
            "type": "str",
            "required": True,
            "choices": list(ORDER),
            "description": "The component to remove.",
        }
    }

    def act(self, run: Run, arguments: Tree) -> Outcome:
        return Uninstall(run).remove(arguments["component"])
