"""Hold every node's driver before the GPU Operator changes, or restart it node by node afterwards."""

from aliquot.ansible_support.action import ClusterAction
from aliquot.ansible_support.node_prover import prove_node
from aliquot.deploy.apply.operator_change import OperatorChange
from aliquot.deploy.apply.run import DeployRun, StepResult
from aliquot.util.trees import Tree


class ActionModule(ClusterAction):
    options = {
        "state": {
            "type": "str",
            "required": True,
            "choices": ["held", "restarted"],
            "description": "Whether to hold the nodes, or to restart their driver and let them go.",
        }
    }

    def act(self, run: DeployRun, arguments: Tree) -> StepResult:
        change = OperatorChange(run, self.outline, prove_node)
        return change.hold_drivers() if arguments["state"] == "held" else change.restart_drivers()
