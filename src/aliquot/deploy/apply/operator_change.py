"""Takes the steps around a change to the GPU Operator's release: its route, and the driver's restart."""

from dataclasses import dataclass, replace

from aliquot.cluster.stack import InstalledStack
from aliquot.deploy.apply.driver_rollout import DriverRollout
from aliquot.deploy.apply.outline import PlanOutline
from aliquot.deploy.apply.restart_admission import NodeProver, RestartAdmission
from aliquot.deploy.apply.run import DeployRun, StepResult
from aliquot.deploy.gates.registry import GATES
from aliquot.deploy.gates.waiting import GateContext
from aliquot.errors import RefusedError
from aliquot.model.modes import Mode
from aliquot.model.spec import GPU_OPERATOR, Spec
from aliquot.util.merge import merge
from aliquot.util.trees import dig
from aliquot.values.wiring import on_platform


@dataclass(frozen=True)
class OperatorChange:
    run: DeployRun
    outline: PlanOutline
    prover: NodeProver | None = None
    """It is needed only with node admission on."""

    def follow_route(self) -> StepResult:
        """Upgrade to each version on the way and wait for its gate, keeping the driver version that runs."""
        remarks = []
        for stop in () if self.run.check_mode else self.outline.stops:
            self.run.show_progress(f"taking the GPU Operator through {stop}")
            leg = replace(self, run=replace(self.run, spec=self._at(stop)))
            leg.hold_drivers()
            leg.run.release(self.outline, GPU_OPERATOR)
            leg.run.select_profiles(self.outline, GPU_OPERATOR)
            remarks += leg.restart_drivers().remarks
            leg.run.wait(self.outline, GPU_OPERATOR)
        return StepResult(bool(self.outline.stops), " -> ".join(self.outline.stops), remarks)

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
        return StepResult(changed=True, remarks=rollout.context.remarks)

    def _rollout(self) -> DriverRollout:
        spec = on_platform(self.run.spec, self.outline.wiring.platform)
        context = GateContext(self.run.cluster, spec, self.outline.wiring_for(spec))
        seconds, admission = spec.timeout or GATES[GPU_OPERATOR].timeout, None
        if self.outline.proof_mode:
            if self.prover is None:
                raise RefusedError("admission is on, and this plugin proves no node. Use aliquot.gpu.driver.")
            as_it_runs = replace(context, spec=replace(spec, mode=Mode(self.outline.proof_mode)))
            admission = RestartAdmission(as_it_runs, self.prover, seconds, self.run.show_progress)
        return DriverRollout(context, seconds, self.run.show_progress, self.run.lock.renew, admission)

    def _at(self, version: str) -> Spec:
        """Return the Spec with the GPU Operator at this version, and the driver at the version that runs."""
        spec = self.run.spec
        operator = replace(spec.components[GPU_OPERATOR], version=version)
        driver = dig(
            InstalledStack(self.run.cluster).cluster_policy, "spec.driver.version", spec.driver_version
        )
        if self.outline.wiring.operator_driver:
            operator = replace(operator, values=merge(operator.values, {"driver": {"version": driver}}))
        return replace(spec, driver_version=driver, components={**spec.components, GPU_OPERATOR: operator})
