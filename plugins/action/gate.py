"""Wait until a component, or the sharing mode, really works."""

from aliquot.action import ClusterAction
from aliquot.gates.registry import GATES
from aliquot.runs.run import Outcome, Run
from aliquot.trees import Tree


class ActionModule(ClusterAction):
    options = {
        "name": {
            "type": "str",
            "required": True,
            "choices": [*GATES, "all"],
            "description": "The gate to wait for, or all of them in turn.",
        }
    }

    def act(self, run: Run, arguments: Tree) -> Outcome:
        name = arguments["name"]
        return run.wait_for_all(self.outline) if name == "all" else run.wait(self.outline, name)
