"""Undo what aliquot changed on namespaces and nodes."""

from aliquot.action import ClusterAction
from aliquot.runs.run import Outcome, Run
from aliquot.runs.uninstall import Uninstall
from aliquot.trees import Tree


class ActionModule(ClusterAction):
    def act(self, run: Run, arguments: Tree) -> Outcome:
        return Uninstall(run).undo_edits()
