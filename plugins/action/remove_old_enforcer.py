"""Remove the enforcer of a mode that the cluster has left."""

from aliquot.action import ClusterAction
from aliquot.runs.run import Outcome, Run
from aliquot.trees import Tree


class ActionModule(ClusterAction):
    def act(self, run: Run, arguments: Tree) -> Outcome:
        return run.remove_old_enforcer(self.outline)
