"""Writes a module for each action plugin, to hold its documentation, since ansible-doc reads only modules."""

import inspect
import json
import re
import runpy
from collections.abc import Sequence
from pathlib import Path

import yaml

from aliquot.ansible_support.action import ClusterAction
from aliquot.resources import ROOT
from aliquot.util.trees import Tree
from tools.reference import NOTICE

EXAMPLE_ROLES = ("gpu_operator", "kai_scheduler", "sharing_mode", "tenancy", "preflight", "uninstall")
"""A step works only in its place among others. So without EXAMPLES of its own, it gets the first of these to use it."""

_ON_CONTROLLER = (
    "It runs on the controller, for the cluster that the task's host stands for, "
    "and takes its other settings from that host's `aliquot_*` variables."
)
_AS_STEP = (
    "This is one step of a role, and most plays should use the role. "
    "It follows the plan that an earlier task has registered, under the name that the example shows."
)


def module_page(plugin: Path) -> str:
    """Return the module that documents an action plugin."""
    source = runpy.run_path(str(plugin))
    action = source["ActionModule"]
    summary, *more = (" ".join(each.split()) for each in inspect.cleandoc(source["__doc__"]).split("\n\n"))
    is_step = issubclass(action, ClusterAction) and "EXAMPLES" not in source
    documentation = {
        "module": plugin.stem,
        "short_description": summary.partition(". ")[0].removesuffix(".").replace("`", ""),
        "description": [summary, *more],
        "options": action.options,
        "attributes": {
            "check_mode": {
                "description": "Can run in check mode, where it writes nothing.",
                "support": "full" if action._supports_check_mode else "none",
            },
            "diff_mode": {
                "description": "Shows the plan in diff mode.",
                "support": "full" if "plan" in action.returns else "none",
            },
        },
        "notes": [_ON_CONTROLLER, *[_AS_STEP] * (is_step and not plugin.stem.startswith("plan"))],
        "author": "The aliquot authors",
    }
    examples = _example_from_role(plugin.stem) if is_step else source["EXAMPLES"].lstrip()
    sections = {
        "DOCUMENTATION": _marked_up(documentation),
        "EXAMPLES": examples,
        "RETURN": _marked_up(action.returns),
    }
    return f"# {NOTICE} from plugins/action/{plugin.name}.\n" + "".join(
        f'\n{name} = r"""\n{text}"""\n' for name, text in sections.items()
    )


def _example_from_role(module: str) -> str:
    """Return the tasks of a role that uses a module, as one block that gives the lock back whatever happens."""
    for role in EXAMPLE_ROLES:
        tasks = yaml.safe_load((ROOT / "roles" / role / "tasks/main.yml").read_text())
        if module == "unlock" or any(f"aliquot.gpu.{module}" in task for task in tasks):
            unlock = {"name": "Give the cluster's lock back", "aliquot.gpu.unlock": None}
            block = {
                "name": f"Do what the role {role} does",
                "block": _outside_role(tasks),
                "always": [unlock],
            }
            return yaml.dump([block], Dumper=_TaskDumper, sort_keys=False, width=150).replace(
                ": null\n", ":\n"
            )
    raise ValueError(f"plugins/action/{module}.py needs EXAMPLES, since none of {EXAMPLE_ROLES} uses it")


def _outside_role(tasks: Sequence[Tree]) -> list[Tree]:
    """Return a role's tasks without handlers, and with a condition on the rest in the place of each `end_role`."""
    if not tasks:
        return []
    first, rest = tasks[0], _outside_role(tasks[1:])
    if first.get("ansible.builtin.meta") != "end_role":
        return [{key: value for key, value in first.items() if key != "notify"}, *rest]
    stop = first["when"]
    is_negation = re.fullmatch(r"(\S+ )?not (in )?\S+", stop)
    condition = stop.replace("not ", "", 1) if is_negation else f"not ({stop})"
    return [{"name": "Go on if the plan has something for the next steps", "when": condition, "block": rest}]


def _marked_up(document: Tree) -> str:
    """Return a document as YAML, with Markdown's code spans in Ansible's own markup."""
    converted = json.loads(re.sub(r"`([^`]+)`", r"C(\1)", json.dumps(document)))
    return yaml.dump(converted, Dumper=_TaskDumper, sort_keys=False, width=100)


class _TaskDumper(yaml.SafeDumper):
    """Indents a list under its key, as ansible-lint wants."""

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)
