"""Run the conformance suite on one cluster. A bad verdict is a result, so that the fleet's report has it too."""

from ansible.utils.display import Display

from aliquot.action import ControllerAction
from aliquot.fleet.playbook import conform_host
from aliquot.fleet.progress import Lines
from aliquot.trees import Tree


class ActionModule(ControllerAction):
    _supports_check_mode = False

    def perform(self, arguments: Tree) -> Tree:
        return conform_host(self._task_vars, self._templar.template, Lines(Display().display))
