"""List what uninstalling would remove, refuse if that is unsafe, and otherwise take the cluster's lock."""

from aliquot.action import ClusterAction
from aliquot.runs.run import Outcome, Run
from aliquot.runs.uninstall import Uninstall
from aliquot.trees import Tree


class ActionModule(ClusterAction):
    opens_run = True

    def act(self, run: Run, arguments: Tree) -> Outcome:
        return Uninstall(run).plan()
