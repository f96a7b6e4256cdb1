"""Rehearse a change on the host's cluster, and fail unless the record is a pass."""

from pathlib import Path

from ansible.utils.display import Display

from aliquot.ansible_support.action import ControllerAction
from aliquot.ansible_support.returned import returned
from aliquot.inventory.hostvars import inventory_folder, variables_of
from aliquot.model.problems import Problems
from aliquot.model.rehearsal_record import FILE_NAME, RehearsalVerdict
from aliquot.rehearsal import summary
from aliquot.rehearsal.journal import Journal
from aliquot.rehearsal.run import confirm_marked, rehearse
from aliquot.rehearsal.stacks import DeclaredStack, confirm_change
from aliquot.suite.declaration import Profile
from aliquot.util.trees import Tree

EXAMPLES = """
- name: Rehearse the upgrade to 2026-12, on a host that has aliquot_rehearsal set to true
  aliquot.gpu.rehearse:
    origin: 2026-11
    to: 2026-12
    profile: smoke
    report_dir: reports/{{ inventory_hostname }}
"""


class ActionModule(ControllerAction):
    options = {
        "to": {"type": "str", "required": True, "description": "The new pin set."},
        "mode": {"type": "str", "description": "The new mode. By default the inventory's."},
        "origin": {"type": "str", "description": "The old pin set. By default the inventory's."},
        "origin_mode": {"type": "str", "description": "The old mode. By default the inventory's."},
        "profile": {
            "type": "str",
            "required": True,
            "choices": [profile.value for profile in Profile],
            "description": "The profile of the three conformance runs.",
        },
        "report_dir": {
            "type": "str",
            "required": True,
            "description": "The folder for the record, from the inventory's folder.",
        },
    }
    returns = {
        "msg": returned(
            "str", "The record's summary, or in check mode the change that would be rehearsed.", "always"
        ),
        "verdict": returned(
            "str", "The record's verdict. The task fails if it is `failed`.", "outside check mode"
        ),
        "record": returned("str", "The path of the record.", "outside check mode"),
    }

    def perform(self, arguments: Tree) -> Tree:
        problems = Problems(str(self._task_vars["inventory_hostname"]))
        variables = variables_of(self._task_vars, self._templar.template, problems)
        if problems.errors:
            raise problems.as_error()
        declared = DeclaredStack(problems.cluster, variables, inventory_folder(self._task_vars))
        origin = declared.at(arguments["origin"], arguments["origin_mode"], declared.base)
        target = declared.at(arguments["to"], arguments["mode"], declared.base)
        journal = Journal(origin.spec, target.spec, arguments["profile"])
        if self._task.check_mode:
            confirm_marked(origin.spec)
            confirm_change(origin, target)
            return {"changed": True, "msg": f"would go from {summary.route(journal.record())}"}

        def show(line: str) -> None:
            Display().display(f"{declared.cluster}: {line}")

        folder = declared.base / Path(arguments["report_dir"]).expanduser()
        record = rehearse(origin, target, journal, folder, show)
        has_failed = record["verdict"] == RehearsalVerdict.FAILED
        if not has_failed:
            Display().display(summary.render(record))
        return {
            "changed": True,
            "failed": has_failed,
            "msg": summary.render(record),
            "verdict": record["verdict"],
            "record": str(folder / FILE_NAME),
        }
