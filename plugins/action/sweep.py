"""Delete idle reservation pods, and the queues and CRDs if the inventory says so."""

from aliquot.action import ClusterAction
from aliquot.runs.run import Outcome, Run
from aliquot.runs.uninstall import Uninstall
from aliquot.trees import Tree


class ActionModule(ClusterAction):
    def act(self, run: Run, arguments: Tree) -> Outcome:
        return Uninstall(run).sweep()
