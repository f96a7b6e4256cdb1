"""Give a role the plan for its part of the cluster, and take the cluster's lock if there is work to do.

The first role of a play plans for itself and for the roles that are certain to follow it with the same variables,
and runs preflight on that plan. Each later role only confirms that the plan still fits the cluster. If it does
not, the new plan goes through preflight and needs consent again.
"""

from dataclasses import replace

from aliquot.ansible_support.action import ClusterAction
from aliquot.ansible_support.play import roles_ahead
from aliquot.ansible_support.returned import PLAN, returned
from aliquot.deploy.apply.run import DeployRun, StepResult
from aliquot.deploy.plan.model import ROLES
from aliquot.util.trees import Tree


class ActionModule(ClusterAction):
    options = {
        "role": {
            "type": "str",
            "required": True,
            "choices": [*ROLES, "unchanged"],
            "description": "The role that is beginning. `unchanged` plans for the roles after it and takes no lock. "
            "If they have nothing to change, it waits for their gates.",
        }
    }
    shows_input_warnings = True
    returns = PLAN | {
        "is_whole_play": returned("bool", "Whether the plan is for all that is left of the play.")
    }

    def perform(self, arguments: Tree) -> Tree:
        tags = self._task_vars["ansible_run_tags"], self._task_vars["ansible_skip_tags"]
        self._ahead = roles_ahead(self._task.get_play(), arguments["role"], *tags)
        self.opens_run = self.earlier_plan is None
        return super().perform(arguments) | {"is_whole_play": self._ahead.is_all}

    def act(self, run: DeployRun, arguments: Tree) -> StepResult:
        role, ahead = arguments["role"], self._ahead
        if role in ROLES:
            return run.start_role([role, *ahead.names], self.earlier_plan)
        _, planned = run.preflight(roles=ROLES if ahead.is_all and not ahead.names else ahead.names)
        if planned.outline and not planned.outline.has_work and ahead.is_all:
            # Waiting here spares a run with nothing to change a further task, and so a fork and a login.
            return replace(planned, remarks=planned.remarks + run.wait_for_all(planned.outline).remarks)
        return planned
