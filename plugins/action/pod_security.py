"""Raise team namespaces to `privileged` under HamiCore. With `restore`, lower those that no longer need it."""

from aliquot.ansible_support.action import ClusterAction
from aliquot.deploy.apply.run import DeployRun, StepResult
from aliquot.util.trees import Tree


class ActionModule(ClusterAction):
    options = {
        "restore": {
            "type": "bool",
            "default": False,
            "description": "Whether also to give namespaces their old level back.",
        }
    }

    def act(self, run: DeployRun, arguments: Tree) -> StepResult:
        return run.set_pod_security(self.outline, restore=arguments["restore"])
