"""This Ansible callback sends a playbook's progress and each host's result to `aliquot.launch.playbook`."""

from typing import Any

from ansible.plugins.callback import CallbackBase

from aliquot.launch.processes import send_event

DOCUMENTATION = """
name: aliquot_events
type: notification
short_description: Report a playbook's results to the aliquot command that started it
description:
  - The aliquot command loads this callback by itself, beside your own. Do not enable it.
  - It sends task names, plans, failure messages and counts, and never a task's arguments or variables.
author: The aliquot authors
"""


class CallbackModule(CallbackBase):  # type: ignore[misc]
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "notification"
    CALLBACK_NAME = "aliquot_events"
    CALLBACK_NEEDS_ENABLED = False

    def v2_playbook_on_task_start(self, task: Any, is_conditional: bool) -> None:
        send_event(event="task", role=_role_of(task), name=str(task.name or task.action))

    def v2_runner_on_ok(self, result: Any) -> None:
        if isinstance(plan := result.result.get("plan"), str):
            send_event(event="plan", host=result.host.name, plan=plan)

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        if ignore_errors:
            return
        task, fields = result.task, result.result
        items = [each for each in fields.get("results", ()) if isinstance(each, dict) and each.get("failed")]
        cause = items[0] if items else fields
        send_event(
            event="failure",
            host=result.host.name,
            message=str(cause.get("msg") or f"the task {task.name or task.action!r} failed"),
            ends_play=bool(task.any_errors_fatal or task.run_once),
        )

    def v2_runner_on_unreachable(self, result: Any) -> None:
        self.v2_runner_on_failed(result, bool(result.task.ignore_unreachable))

    def v2_playbook_on_stats(self, stats: Any) -> None:
        for host in stats.processed:
            totals = stats.summarize(host)
            failed = bool(totals["failures"] or totals["unreachable"])
            send_event(event="totals", host=host, changed=totals["changed"], failed=failed)


def _role_of(task: Any) -> str:
    """Return the name of the task's role, which Ansible offers only as a prefix of the task's full name."""
    role = task.get_name().removesuffix(task.name or task.action).removesuffix(" : ")
    return str(role).rpartition(".")[2]
