"""Raise team namespaces to `privileged` under HamiCore. With `restore`, lower those that no longer need it."""

from aliquot.action import ClusterAction
from aliquot.runs.run import Outcome, Run
from aliquot.trees import Tree


class ActionModule(ClusterAction):
    options = {
        "restore": {
            "type": "bool",
            "default": False,
            "description": "Whether also to give namespaces their old level back.",
        }
    }

    def act(self, run: Run, arguments: Tree) -> Outcome:
        return run.set_pod_security(self.outline, restore=arguments["restore"])
