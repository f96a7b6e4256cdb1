"""Take the cluster's lock and plan again, if preflight found work to do."""

from aliquot.ansible_support.action import ClusterAction
from aliquot.deploy.apply.run import DeployRun, StepResult
from aliquot.util.trees import Tree


class ActionModule(ClusterAction):
    def act(self, run: DeployRun, arguments: Tree) -> StepResult:
        outline = self.outline
        if outline.has_work and not run.check_mode:
            return run.claim()
        return StepResult(outline.has_work, plan=self.preflight_result["plan"], outline=outline)
