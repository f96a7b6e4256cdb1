"""Wait until a component, or the sharing mode, really works."""

from aliquot.action import ClusterAction
from aliquot.deploy.run import Outcome, Run
from aliquot.gates.registry import GATES
from aliquot.trees import Tree


class ActionModule(ClusterAction):
    options = {
        "name": {
            "type": "str",
            "required": True,
            "choices": list(GATES),
            "description": "The gate to wait for.",
        }
    }

    def act(self, run: Run, arguments: Tree) -> Outcome:
        return run.wait(self.outline, arguments["name"])
