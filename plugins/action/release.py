"""Install, upgrade or repair one component's Helm release, as planned."""

from aliquot.action import ClusterAction
from aliquot.runs.run import Outcome, Run
from aliquot.spec import COMPONENTS, OWN_CHARTS
from aliquot.trees import Tree


class ActionModule(ClusterAction):
    options = {
        "component": {
            "type": "str",
            "required": True,
            "choices": [*COMPONENTS, *OWN_CHARTS],
            "description": "The component whose release this is.",
        }
    }

    def act(self, run: Run, arguments: Tree) -> Outcome:
        return run.release(self.outline, arguments["component"])
