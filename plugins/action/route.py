"""Take the GPU Operator through each release line that lies before the pinned one."""

from aliquot.action import ClusterAction
from aliquot.runs.operator_change import OperatorChange
from aliquot.runs.run import Outcome, Run
from aliquot.trees import Tree


class ActionModule(ClusterAction):
    def act(self, run: Run, arguments: Tree) -> Outcome:
        return OperatorChange(run, self.outline).follow_route()
