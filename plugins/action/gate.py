"""Wait until a component, or the sharing mode, really works."""

from aliquot.ansible_support.action import ClusterAction
from aliquot.deploy.apply.run import DeployRun, StepResult
from aliquot.deploy.gates.registry import GATES
from aliquot.util.trees import Tree

EXAMPLES = """
- name: Plan, so that the gates know what to expect
  aliquot.gpu.preflight:
  register: __aliquot_plan

- name: Wait until KAI's services and webhooks work
  aliquot.gpu.gate:
    name: kai_scheduler

- name: Wait for every component, and for the sharing mode
  aliquot.gpu.gate:
    name: all
"""


class ActionModule(ClusterAction):
    options = {
        "name": {
            "type": "str",
            "required": True,
            "choices": [*GATES, "all"],
            "description": "The gate to wait for, or all of them in turn.",
        }
    }

    def act(self, run: DeployRun, arguments: Tree) -> StepResult:
        name = arguments["name"]
        return run.wait_for_all(self.outline) if name == "all" else run.wait(self.outline, name)
