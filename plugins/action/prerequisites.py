"""Put in place the namespaces and other objects that a release needs but does not own."""

from aliquot.ansible_support.action import ClusterAction
from aliquot.deploy.apply.run import DeployRun, StepResult
from aliquot.model.spec import COMPONENTS, TENANCY
from aliquot.util.trees import Tree


class ActionModule(ClusterAction):
    options = {
        "component": {
            "type": "str",
            "required": True,
            "choices": [*COMPONENTS, TENANCY],
            "description": "The component that is to be prepared for.",
        }
    }

    def act(self, run: DeployRun, arguments: Tree) -> StepResult:
        return run.prepare(self.outline, arguments["component"])
