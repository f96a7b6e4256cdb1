"""Install, upgrade or repair one component's Helm release, as planned."""

from aliquot.ansible_support.action import ClusterAction
from aliquot.deploy.apply.run import DeployRun, StepResult
from aliquot.model.spec import COMPONENTS, OWN_CHARTS
from aliquot.util.trees import Tree


class ActionModule(ClusterAction):
    options = {
        "component": {
            "type": "str",
            "required": True,
            "choices": [*COMPONENTS, *OWN_CHARTS],
            "description": "The component whose release this is.",
        }
    }

    def act(self, run: DeployRun, arguments: Tree) -> StepResult:
        return run.release(self.outline, arguments["component"])
