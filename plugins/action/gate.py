"""Wait until a component, or the sharing mode, really works."""

from aliquot.ansible_support.action import ClusterAction
from aliquot.deploy.apply.run import DeployRun, StepResult
from aliquot.deploy.gates.registry import GATES
from aliquot.util.trees import Tree


class ActionModule(ClusterAction):
    options = {
        "name": {
            "type": "str",
            "required": True,
            "choices": [*GATES, "all"],
            "description": "The gate to wait for, or all of them in turn.",
        }
    }

    def act(self, run: DeployRun, arguments: Tree) -> StepResult:
        name = arguments["name"]
        return run.wait_for_all(self.outline) if name == "all" else run.wait(self.outline, name)
