"""Validate the inventory, plan, and refuse the plan if anything stands against it."""

from aliquot.action import ClusterAction
from aliquot.runs.run import Outcome, Run
from aliquot.trees import Tree


class ActionModule(ClusterAction):
    shows_input_warnings = True
    opens_run = True

    def act(self, run: Run, arguments: Tree) -> Outcome:
        return run.preflight()[1]
