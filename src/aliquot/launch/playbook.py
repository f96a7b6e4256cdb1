"""This module runs `site.yml`, or another playbook, and returns what happened on each host.

Run as a program, it is `ansible-playbook` with one more callback, which sends the events that it reads.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import NamedTuple

import yaml

from aliquot.launch.processes import ProcessResult, join_launcher, run_module
from aliquot.resources import PLAYBOOKS, ROOT
from aliquot.util.masking import scrub
from aliquot.util.trees import Tree

SITE = PLAYBOOKS / "site.yml"
_QUOTED = '"'
_NO_COLOUR = {"ANSIBLE_FORCE_COLOR": "false", "ANSIBLE_NOCOLOR": "true", "ANSIBLE_NOCOWS": "true"}


class Task(NamedTuple):
    """A task that is starting. `role` has no collection prefix, and is empty outside a role."""

    role: str
    name: str


@dataclass(frozen=True)
class HostResult:
    """The outcome of a playbook on one host."""

    failed: bool
    changed: int = 0
    """How many tasks reported a change."""
    message: str = ""
    """Why the host failed."""
    plan: str = ""
    """The last plan that a task returned for the host."""


@dataclass(frozen=True)
class PlaybookResult:
    """The outcome of a playbook. `hosts` has an entry for every host that was asked for."""

    exit_code: int
    output: str
    hosts: dict[str, HostResult]


def run_playbook(
    inventory: Path | None,
    hosts: Sequence[str],
    *flags: str,
    playbook: Path = SITE,
    on_task: Callable[[Task], None] | None = None,
    on_output: Callable[[str], None] | None = None,
    log: Path | None = None,
    environment: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    new_session: bool = False,
    variables: Tree | None = None,
) -> PlaybookResult:
    """Run the playbook on these hosts of the inventory and on no others. `flags` go to ansible-playbook.

    With no inventory, Ansible reads those of its settings. `variables` are extra variables that may hold secrets.
    They are not templated.
    """
    if not hosts:
        raise ValueError("Ansible would take an empty limit for the whole inventory")
    events: list[Tree] = []

    def on_event(event: Tree) -> None:
        events.append(event)
        if on_task and event["event"] == "task":
            on_task(Task(event["role"], event["name"]))

    with NamedTemporaryFile("w", encoding="utf-8", prefix="aliquot-hosts-") as limit:
        print(*hosts, sep="\n", file=limit, flush=True)
        options = [*[f"--inventory={inventory}"] * bool(inventory), f"--limit=@{limit.name}", *flags]
        process = run_module(
            ["aliquot.launch.playbook", *options, str(playbook)],
            on_event,
            on_output=on_output,
            log=log,
            environment={**_NO_COLOUR, **(environment or {})},
            cwd=cwd,
            new_session=new_session,
            private=variables,
        )
    results = {host: host_result(host, events, process) for host in hosts}
    return PlaybookResult(process.exit_code, process.output, results)


def host_result(host: str, events: Sequence[Tree], process: ProcessResult) -> HostResult:
    """Return a host's outcome. It has failed unless Ansible's final count shows that it finished."""
    own = [each for each in events if each.get("host") == host]
    plan = next((each["plan"] for each in reversed(own) if each["event"] == "plan"), "")
    failure = next((each for each in own if each["event"] == "failure"), None)
    totals = next((each for each in own if each["event"] == "totals"), None)
    changed = totals["changed"] if totals else 0
    # An error ends the run early for the healthy hosts too, unless it was only some other host's own.
    is_cut_short = process.exit_code != 0 and (
        any(each.get("ends_play") for each in events) or not any(each.get("failed") for each in events)
    )
    if totals and not totals["failed"] and not is_cut_short:
        return HostResult(False, changed, plan=plan)
    if failure:
        return HostResult(True, changed, scrub(failure["message"]).removeprefix(f"{host}: "), plan)
    message = f"Ansible exited {process.exit_code} and did not finish this cluster:\n{process.last_lines}"
    return HostResult(True, changed, message, plan=plan)


if __name__ == "__main__":
    from ansible.cli.playbook import main
    from ansible.plugins.loader import callback_loader

    # Either of Ansible's settings for callbacks would replace the user's own list.
    callback_loader.add_directory(str(ROOT / "plugins" / "callback"))
    # This argument exists only in the process's memory. Ansible reads one that starts with a brace as YAML.
    entries = (
        f"{name}: !unsafe {yaml.safe_dump(value, default_flow_style=True, default_style=_QUOTED).strip()}"
        for name, value in join_launcher().items()
    )
    main(["ansible-playbook", f"--extra-vars={{{', '.join(entries)}}}", *sys.argv[1:]])
