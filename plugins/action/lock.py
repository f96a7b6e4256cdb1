"""Take the cluster's lock and plan again, if preflight found work to do."""

from aliquot.action import ClusterAction
from aliquot.runs.run import Outcome, Run
from aliquot.trees import Tree


class ActionModule(ClusterAction):
    def act(self, run: Run, arguments: Tree) -> Outcome:
        outline = self.outline
        if outline.has_work and not run.check_mode:
            return run.claim()
        return Outcome(outline.has_work, plan=self.preflight_result["plan"], outline=outline)
