"""Runs the roles' own task lists through their own action plugins, in this process.

ansible-playbook spends most of a run's CPU time on starting and forking. A test whose subject is what the tasks do
to a cluster needs none of that. A test of variables, tags, handlers or output needs the real program.
"""

import json
import runpy
from dataclasses import dataclass, field
from functools import cache
from types import SimpleNamespace

import jinja2
import yaml

from aliquot.deploy.apply.outline import PlanOutline
from aliquot.deploy.apply.run import StepResult
from aliquot.resources import PLAYBOOKS, ROOT

COLLECTION = "aliquot.gpu."


@dataclass
class Played:
    """The results of a play's tasks, in order."""

    results: list[StepResult] = field(default_factory=list)

    @property
    def changed(self):
        return sum(result.changed for result in self.results)

    @property
    def plan(self):
        """The text of the first plan, which `--diff` shows."""
        return next(result.plan for result in self.results if result.plan)

    @property
    def remarks(self):
        return "\n".join(remark for result in self.results for remark in result.remarks)


def play(run, playbook="site", roles=None):
    """Carry out a playbook, or a play of only these roles, with a DeployRun. The lock is always given back."""
    (whole,) = yaml.safe_load((PLAYBOOKS / f"{playbook}.yml").read_text())
    names = roles or [
        (each["role"] if isinstance(each, dict) else each).removeprefix(COLLECTION) for each in whole["roles"]
    ]
    played, registered = Played(), None
    try:
        for position, role in enumerate(names):
            for task in yaml.safe_load((ROOT / "roles" / role / "tasks" / "main.yml").read_text()):
                if "when" in task and not _holds(task["when"], registered):
                    continue
                if task.get("ansible.builtin.meta") == "end_host":
                    return played
                if task.get("ansible.builtin.meta") == "end_role":
                    break
                if task.get("ansible.builtin.meta") == "flush_handlers":
                    continue
                result = _act(run, task, registered, roles_ahead=names[position + 1 :])
                played.results.append(result)
                registered = result if task.get("register") == "__aliquot_plan" else registered
    finally:
        if not run.check_mode:
            run.lock.release()
    return played


def _holds(condition, registered):
    variable = {"outline": registered.outline.as_data(), "is_whole_play": True}
    return jinja2.Environment(undefined=jinja2.StrictUndefined).compile_expression(condition)(
        __aliquot_plan=variable
    )


def _act(run, task, registered, roles_ahead):
    (name,) = (key for key in task if key.startswith(COLLECTION))
    action = _action(name.removeprefix(COLLECTION))
    # An outline goes from task to task as JSON.
    outline = registered and PlanOutline.from_data(json.loads(json.dumps(registered.outline.as_data())))
    plugin = SimpleNamespace(
        outline=outline,
        earlier_plan=registered and StepResult(plan=registered.plan, outline=outline),
        _ahead=SimpleNamespace(names=roles_ahead, is_all=True),
    )
    defaults = {option: terms.get("default") for option, terms in action.options.items()}
    return action.act(plugin, run, defaults | (task[name] or {}))


@cache
def _action(name):
    return runpy.run_path(str(ROOT / "plugins" / "action" / f"{name}.py"))["ActionModule"]
