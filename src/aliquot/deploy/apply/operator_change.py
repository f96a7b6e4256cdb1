"""The steps around a change to the GPU Operator's release: its route, and the driver's restart."""

from dataclasses import dataclass, replace

from aliquot.cluster.facts import oldest_cluster_policy
from aliquot.deploy.apply.driver_rollout import DriverRollout
from aliquot.deploy.apply.run import DeployRun, PlanOutline, StepResult
from aliquot.deploy.gates.registry import GATES
from aliquot.deploy.gates.waiting import GateContext
from aliquot.deploy.plan.model import Action
from aliquot.model.spec import GPU_OPERATOR, Spec
from aliquot.util.merge import merge
from aliquot.util.trees import dig
from aliquot.values.wiring import on_platform


@dataclass(frozen=True)
class OperatorChange:
    run: DeployRun
    outline: PlanOutline

    def follow_route(self) -> StepResult:
        """Each stop is a whole upgrade, gate included, on the driver version that is running."""
        for stop in () if self.run.check_mode else self.outline.stops:
            self.run.tell(f"taking the GPU Operator through {stop}")
            leg = replace(self, run=replace(self.run, spec=self._at(stop)))
            leg.hold_drivers()
            leg.run.release(replace(self.outline, actions={GPU_OPERATOR: Action.UPGRADE}), GPU_OPERATOR)
            leg.run.select_profiles(self.outline, GPU_OPERATOR)
            leg.restart_drivers()
            leg.run.wait(self.outline, GPU_OPERATOR)
        return StepResult(bool(self.outline.stops), " -> ".join(self.outline.stops))

    def hold_drivers(self) -> StepResult:
        if not self.outline.restarts_driver:
            return StepResult()
        with self.run.writing() as may_write:
            if may_write:
                self._rollout().hold_all()
        return StepResult(changed=True)

    def restart_drivers(self) -> StepResult:
        if not self.outline.restarts_driver:
            return StepResult()
        rollout = self._rollout()
        with self.run.writing() as may_write:
            if may_write:
                rollout.finish()
        return StepResult(changed=True, remarks=rollout.look.remarks)

    def _rollout(self) -> DriverRollout:
        spec = on_platform(self.run.spec, self.outline.wiring.platform)
        look = GateContext(self.run.cluster, spec, self.outline.wiring)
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
