"""The steps around a change to the GPU Operator's release: its route, and the driver's restart."""

from dataclasses import dataclass, replace

from aliquot.deploy.driver_rollout import DriverRollout
from aliquot.deploy.plan import Action
from aliquot.facts import oldest_cluster_policy
from aliquot.gates.registry import GATES
from aliquot.gates.waiting import Look
from aliquot.merge import merge
from aliquot.runs.run import Outcome, Outline, Run
from aliquot.spec import GPU_OPERATOR, Spec
from aliquot.trees import dig
from aliquot.wiring import on_platform


@dataclass(frozen=True)
class OperatorChange:
    run: Run
    outline: Outline

    def follow_route(self) -> Outcome:
        """Each stop is a whole upgrade, gate included, on the driver version that is running."""
        for stop in () if self.run.check_mode else self.outline.stops:
            self.run.tell(f"taking the GPU Operator through {stop}")
            leg = replace(self, run=replace(self.run, spec=self._at(stop)))
            leg.hold_drivers()
            leg.run.release(replace(self.outline, actions={GPU_OPERATOR: Action.UPGRADE}), GPU_OPERATOR)
            leg.run.select_profiles(self.outline, GPU_OPERATOR)
            leg.restart_drivers()
            leg.run.wait(self.outline, GPU_OPERATOR)
        return Outcome(bool(self.outline.stops), " -> ".join(self.outline.stops))

    def hold_drivers(self) -> Outcome:
        if not self.outline.restarts_driver:
            return Outcome()
        with self.run.writing() as may_write:
            if may_write:
                self._rollout().hold_all()
        return Outcome(changed=True)

    def restart_drivers(self) -> Outcome:
        if not self.outline.restarts_driver:
            return Outcome()
        rollout = self._rollout()
        with self.run.writing() as may_write:
            if may_write:
                rollout.finish()
        return Outcome(changed=True, remarks=rollout.look.remarks)

    def _rollout(self) -> DriverRollout:
        spec = on_platform(self.run.spec, self.outline.wiring.platform)
        look = Look(self.run.cluster, spec, self.outline.wiring)
        return DriverRollout(
            look, spec.timeout or GATES[GPU_OPERATOR].patience, self.run.tell, self.run.lock.renew
        )

    def _at(self, version: str) -> Spec:
        spec = self.run.spec
        operator = replace(spec.components[GPU_OPERATOR], version=version)
        driver = dig(oldest_cluster_policy(self.run.cluster), "spec.driver.version", spec.driver_version)
        if self.outline.wiring.operator_driver:
            operator = replace(operator, values=merge(operator.values, {"driver": {"version": driver}}))
        return replace(spec, driver_version=driver, components={**spec.components, GPU_OPERATOR: operator})
