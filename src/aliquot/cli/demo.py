"""`aliquot demo` installs the stack in a lab and proves it, with the two commands that a user would run."""

import shlex
import time
from argparse import Namespace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from aliquot.cli.lab import chosen_stack, lab_errors, progress
from aliquot.cli.output import print_progress, print_result
from aliquot.errors import ClusterError
from aliquot.launch.playbook import Task, run_playbook
from aliquot.launch.processes import interruptible
from aliquot.launch.suite import SuiteTarget, run_suite
from aliquot.reports.folder import PAGE
from aliquot.reports.publishing import write_page
from aliquot.suite.declaration import Profile
from aliquot.suite.runner import summary
from aliquot.suite.runner.report import EXIT_CODES
from aliquot.suite.runner.selection import Selection
from aliquot_lab import lifecycle

_CLUSTER = "lab"


def run(arguments: Namespace) -> int:
    pin_set, mode = chosen_stack(arguments)
    began, show_once = time.monotonic(), cache(progress)

    def stage(text: str) -> None:
        print_progress(f"[{time.monotonic() - began:3.0f} s] {text}")

    def on_task(task: Task) -> None:
        show_once(f"role {task.role}")

    with interruptible(), TemporaryDirectory(prefix="aliquot-demo-") as folder, lab_errors():
        # Ansible and the suite run in the scratch folder, away from the user's group_vars.
        scratch, environment = Path(folder), {"ANSIBLE_HOME": f"{folder}/ansible"}
        reports = arguments.report_dir or scratch
        stage("Starting a lab: a real control plane, with simulated GPU nodes")
        with lifecycle.running(scratch / "lab", mode=mode.value, pins=pin_set, progress=progress) as lab:
            stage(f"Installing {mode} at pins {pin_set} with site.yml")
            site = run_playbook(
                lab.inventory, [_CLUSTER], on_task=on_task, environment=environment, cwd=scratch
            )
            if site.hosts[_CLUSTER].failed:
                raise ClusterError(f"site.yml failed: {site.hosts[_CLUSTER].message}")
            stage("Running conformance")
            (reports / PAGE).unlink(missing_ok=True)
            report = run_suite(
                SuiteTarget(_CLUSTER, lab.inventory),
                reports,
                Selection(Profile.SMOKE),
                on_check=lambda step: show_once(f"{step.check.partition('.')[0]} checks"),
                environment=environment,
                cwd=scratch,
            )
            stage("Stopping the lab")
    text = summary.render(report)
    if arguments.report_dir:
        write_page(report, reports, lambda *_: f"aliquot demo --pins={shlex.quote(pin_set)} --mode={mode}")
        text += f"\nReport: {reports / PAGE}"
    print_result(arguments, report, f"\n{text}")
    return EXIT_CODES[report["verdict"]]
