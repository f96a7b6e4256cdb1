"""The base classes of the collection's action plugins: they give a Spec, a connection and plain errors."""

import multiprocessing
import os
import signal
import threading
import time
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import quote

from ansible import constants
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from aliquot.ansible_support.forking import prepare_for_workers
from aliquot.ansible_support.play import lease_holder
from aliquot.ansible_support.returned import STEP
from aliquot.deploy.apply.outline import PlanOutline
from aliquot.deploy.apply.run import DeployRun, StepResult
from aliquot.deploy.lock import Lock
from aliquot.deploy.plan.consent import digest
from aliquot.deploy.preflight.engine import NOTE_MARK
from aliquot.deploy.preflight.rules import check_waivers
from aliquot.errors import AliquotError, RefusedError
from aliquot.helm.chart_cache import ChartCache
from aliquot.inventory.hostvars import inventory_folder, plain, spec_from_hostvars
from aliquot.kube import Cluster, RetryPolicy
from aliquot.model.problems import Problems
from aliquot.model.spec import Spec
from aliquot.util.logs import show_log, show_notices
from aliquot.util.masking import concealed
from aliquot.util.trees import Tree

PLAN_VARIABLE = "__aliquot_plan"
"""The variable in which the roles register the plan."""
_UNINSTALL_VARIABLE = "__aliquot_uninstall"
_SHOWN_FIELDS = ("msg", "plan", "diff", "headline")

prepare_for_workers()


class ControllerAction(ActionBase):  # type: ignore[misc]
    """An action that runs on the controller and connects to no host."""

    _requires_connection = False
    _supports_check_mode = True
    _supports_async = False

    options: ClassVar[Tree] = {}
    returns: ClassVar[Tree] = {}
    """What the module's RETURN says. A test holds it to the real results."""

    def perform(self, arguments: Tree) -> Tree:
        raise NotImplementedError

    def run(self, tmp: None = None, task_vars: Tree | None = None) -> Tree:
        result: Tree = super().run(tmp, task_vars)
        _, arguments = self.validate_argument_spec(self.options)
        self._task_vars = task_vars or {}
        show_notices(lambda line: Display().display(f"{self._task_vars.get('inventory_hostname')}: {line}"))
        if Display().verbosity and not self._task.no_log:
            show_log(lambda line: Display().v(line, host=self._task_vars.get("inventory_hostname")))
        try:
            result |= self.perform(plain(arguments))
        except AliquotError as error:
            result |= {"failed": True, "msg": str(error)}
        return result | {key: concealed(result[key]) for key in _SHOWN_FIELDS if key in result}

    def variable(self, name: str) -> Any:
        return plain(self._templar.template(self._task_vars.get(name)))

    def path_variable(self, name: str) -> Path | None:
        text = self.variable(name)
        return inventory_folder(self._task_vars) / Path(str(text)).expanduser() if text else None


class ClusterAction(ControllerAction):
    """One step of a run on the cluster that the task's host stands for."""

    returns = STEP
    shows_input_warnings: ClassVar[bool] = False
    opens_run = False
    """Whether this is a run's first task, which gives up soon on a cluster that is down. Later ones wait for it."""

    def act(self, run: DeployRun, arguments: Tree) -> StepResult:
        raise NotImplementedError

    def perform(self, arguments: Tree) -> Tree:
        spec = self._spec()

        def show_progress(text: str) -> None:
            Display().display(f"{spec.name}: {concealed(text)}")

        charts = ChartCache(Path(constants.DEFAULT_LOCAL_TMP, f"aliquot-{quote(spec.name, safe='')}"))
        target = digest([spec.context, str(spec.kubeconfig)])
        planned_uid = None if self.opens_run else self._planned_uid(target)
        try:
            with Cluster(
                spec.context, spec.kubeconfig, RetryPolicy(spec.timeout, is_known_up=not self.opens_run)
            ) as cluster:
                lock = Lock(cluster, lease_holder(spec.name, _playbook_process()))
                run = DeployRun(
                    spec, cluster, lock, self._task.check_mode, show_progress, charts, planned_uid
                )
                result = self.act(run, arguments)
        except AliquotError as error:
            raise AliquotError(f"{spec.name}: {error}") from None
        for remark in result.remarks:
            if not remark.startswith(NOTE_MARK):
                Display().warning(f"{spec.name}: {concealed(remark)}")
        uid = result.cluster_uid or planned_uid
        return self._as_result(result) | (
            {"cluster_uids": {target: uid}} if result.plan or result.outline else {}
        )

    def _planned_uid(self, target: str) -> str | None:
        """Return the UID of the cluster to which this context and kubeconfig led when the plan was made."""
        is_uninstall = self._task_vars.get("ansible_role_name") == "aliquot.gpu.uninstall"
        uid = (
            self._task_vars.get(_UNINSTALL_VARIABLE if is_uninstall else PLAN_VARIABLE, {})
            .get("cluster_uids", {})
            .get(target)
        )
        return str(uid) if uid else None

    def _spec(self) -> Spec:
        problems = Problems(str(self._task_vars["inventory_hostname"]))
        spec = spec_from_hostvars(self._task_vars, self._templar.template, problems)
        if spec:
            check_waivers(spec, problems)
        for warning in problems.warnings if self.shows_input_warnings else ():
            Display().warning(f"{warning.cluster}: {warning.where}: {warning.message}")
        if spec is None or problems.errors:
            raise problems.as_error()
        return spec

    @property
    def preflight_result(self) -> Tree:
        registered = self._task_vars.get(PLAN_VARIABLE)
        if not registered or "outline" not in registered:
            raise RefusedError(
                "preflight has not passed in this run. Run the role aliquot.gpu.preflight first."
            )
        result: Tree = plain(registered)
        return result

    @cached_property
    def earlier_plan(self) -> StepResult | None:
        """Return the plan that an earlier task of this play has registered, if there is one."""
        if self._task_vars.get(PLAN_VARIABLE, {}).get("play") != self._task.get_play().get_path():
            return None
        return StepResult(plan=self.preflight_result.get("plan", ""), outline=self.outline)

    @property
    def outline(self) -> PlanOutline:
        return PlanOutline.from_data(self.preflight_result["outline"])

    def _as_result(self, step: StepResult) -> Tree:
        result: Tree = {"changed": step.changed, "msg": step.message}
        if step.outline:
            result |= {"outline": step.outline.as_data(), "play": self._task.get_play().get_path()}
        if step.plan:
            result["plan"] = step.plan
            if self._task.diff:
                result["diff"] = {"prepared": step.plan}
        return result


def _playbook_process() -> int:
    """Return the id of ansible-playbook's process. If that is killed, this worker and its Helm end too."""
    parent = multiprocessing.parent_process()
    if parent is None or parent.pid is None:
        return os.getpid()
    pid = parent.pid

    def follow() -> None:
        while os.getppid() == pid:
            time.sleep(0.1)
        os.killpg(0, signal.SIGKILL)

    if os.getpgrp() == os.getpid():  # Ansible gives each worker a process group of its own.
        threading.Thread(target=follow, daemon=True).start()
    return pid
