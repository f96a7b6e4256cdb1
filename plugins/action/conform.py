"""Run the conformance suite on one cluster. A bad verdict is a result, so that the fleet's report has it too."""

from ansible.utils.display import Display

from aliquot.ansible_support.action import ControllerAction
from aliquot.ansible_support.conformance_role import conform_host
from aliquot.ansible_support.returned import returned
from aliquot.fleet.progress import LineDisplay
from aliquot.util.trees import Tree

EXAMPLES = """
- name: Run the checks that only read
  aliquot.gpu.conform:
  vars:
    aliquot_conformance_profile: read-only
  register: tested

- name: Say so if the cluster is not conformant
  ansible.builtin.debug:
    var: tested.headline
  when: tested.verdict != "conformant"
"""


class ActionModule(ControllerAction):
    _supports_check_mode = False
    returns = {
        "verdict": returned(
            "str", "`conformant`, `violated` or `incomplete`. The task does not fail for any of them."
        ),
        "headline": returned("str", "The verdict, and how far the evidence for it reaches, in one line."),
        "run": returned(
            "dict",
            "What aliquot.gpu.conformance_report needs to find this run's report.",
            cluster=returned("str", "The cluster's name in the inventory."),
            reports=returned("str", "The folder in which each cluster has a folder of its own."),
        ),
    }

    def perform(self, arguments: Tree) -> Tree:
        return conform_host(self._task_vars, self._templar.template, LineDisplay(Display().display))
