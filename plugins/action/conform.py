"""Run the conformance suite on one cluster. A bad verdict is a result, so that the fleet's report has it too."""

from ansible.utils.display import Display

from aliquot.ansible_support.action import ControllerAction
from aliquot.ansible_support.conformance_role import conform_host
from aliquot.fleet.progress import LineDisplay
from aliquot.util.trees import Tree


class ActionModule(ControllerAction):
    _supports_check_mode = False

    def perform(self, arguments: Tree) -> Tree:
        return conform_host(self._task_vars, self._templar.template, LineDisplay(Display().display))
