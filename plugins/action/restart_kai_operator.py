"""Restart KAI's operator if it started before a CRD that it must watch."""

from aliquot.action import ClusterAction
from aliquot.runs.run import Outcome, Run
from aliquot.trees import Tree


class ActionModule(ClusterAction):
    def act(self, run: Run, arguments: Tree) -> Outcome:
        return run.restart_kai_operator(self.outline)
