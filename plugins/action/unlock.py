"""Give the cluster's lock back."""

from aliquot.action import ClusterAction
from aliquot.runs.run import Outcome, Run
from aliquot.trees import Tree


class ActionModule(ClusterAction):
    def act(self, run: Run, arguments: Tree) -> Outcome:
        if not run.check_mode:
            run.lock.release()
        return Outcome()
