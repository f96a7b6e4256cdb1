"""Take the GPU Operator through each release line that lies before the pinned one."""

from aliquot.ansible_support.action import ClusterAction
from aliquot.ansible_support.node_prover import prove_node
from aliquot.deploy.apply.operator_change import OperatorChange
from aliquot.deploy.apply.run import DeployRun, StepResult
from aliquot.util.trees import Tree


class ActionModule(ClusterAction):
    def act(self, run: DeployRun, arguments: Tree) -> StepResult:
        return OperatorChange(run, self.outline, prove_node).follow_route()
