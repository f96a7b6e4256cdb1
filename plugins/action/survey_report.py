"""Print the fleet's survey as one table, and write a starting inventory if one is asked for."""

from ansible.utils.display import Display

from aliquot.ansible_support.action import ControllerAction
from aliquot.ansible_support.returned import returned
from aliquot.reports import survey
from aliquot.util.trees import Tree

EXAMPLES = """
- name: Read each cluster
  aliquot.gpu.survey:
  register: found

- name: Print one table, and write a starting inventory  # noqa: run-once[task]
  aliquot.gpu.survey_report:
    fleet: "{{ dict(ansible_play_hosts | zip(ansible_play_hosts | map('extract', hostvars, ['found', 'survey']))) }}"
  vars:
    aliquot_survey_inventory: surveyed.yml
  run_once: true
"""


class ActionModule(ControllerAction):
    options = {
        "fleet": {"type": "dict", "required": True, "description": "Each cluster's survey, by its name."}
    }
    returns = {"table": returned("str", "The text that was printed.")}

    def perform(self, arguments: Tree) -> Tree:
        table = survey.table(arguments["fleet"])
        Display().display(table)
        path = self.path_variable("aliquot_survey_inventory")
        if path and not self._task.check_mode:
            survey.write_inventory(arguments["fleet"], path)
            Display().display(f"\nWrote {path}")
        return {"changed": path is not None, "table": table}
