"""Write one report, in every format, on the clusters that the suite has run on, and print its summary."""

from ansible.utils.display import Display

from aliquot.ansible_support.action import ControllerAction
from aliquot.ansible_support.conformance_role import report_on
from aliquot.ansible_support.returned import returned
from aliquot.util.trees import Tree

EXAMPLES = """
- name: Run the suite on each cluster
  aliquot.gpu.conform:
  register: tested

- name: Write one report on them all  # noqa: run-once[task]
  aliquot.gpu.conformance_report:
    runs: "{{ ansible_play_hosts | map('extract', hostvars, ['tested', 'run']) | list }}"
    lost: "{{ ansible_play_hosts_all | difference(ansible_play_hosts) }}"
  run_once: true
"""


class ActionModule(ControllerAction):
    _supports_check_mode = False
    options = {
        "runs": {
            "type": "list",
            "elements": "dict",
            "required": True,
            "description": "For each cluster, the `run` that aliquot.gpu.conform returned.",
        },
        "lost": {
            "type": "list",
            "elements": "str",
            "default": [],
            "description": "The clusters for which aliquot.gpu.conform failed. They are reported as incomplete.",
        },
    }
    returns = {"verdict": returned("str", "The worst of the verdicts that aliquot.gpu.conform returned.")}

    def perform(self, arguments: Tree) -> Tree:
        verdict, text = report_on(arguments["runs"], arguments["lost"])
        Display().display(text)
        return {"changed": False, "verdict": verdict}
