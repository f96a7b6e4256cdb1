"""Validate the inventory, plan, and refuse the plan if anything stands against it."""

from aliquot.ansible_support.action import ClusterAction
from aliquot.ansible_support.returned import PLAN
from aliquot.deploy.apply.run import DeployRun, StepResult
from aliquot.util.trees import Tree

EXAMPLES = """
- name: Check the cluster and plan, which writes nothing
  aliquot.gpu.preflight:
  register: checked

- name: Show the plan if it changes something
  ansible.builtin.debug:
    var: checked.plan
  when: checked.outline.has_work
"""


class ActionModule(ClusterAction):
    shows_input_warnings = True
    opens_run = True
    returns = PLAN

    def act(self, run: DeployRun, arguments: Tree) -> StepResult:
        return run.preflight()[1]
