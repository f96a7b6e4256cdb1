"""Put in place the namespaces and other objects that a release needs but does not own."""

from aliquot.action import ClusterAction
from aliquot.runs.run import Outcome, Run
from aliquot.spec import COMPONENTS, TENANCY
from aliquot.trees import Tree


class ActionModule(ClusterAction):
    options = {
        "component": {
            "type": "str",
            "required": True,
            "choices": [*COMPONENTS, TENANCY],
            "description": "The component that is to be prepared for.",
        }
    }

    def act(self, run: Run, arguments: Tree) -> Outcome:
        return run.prepare(self.outline, arguments["component"])
