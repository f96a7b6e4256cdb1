"""`aliquot demo`: the whole job on a lab, with the same two commands that a user runs on a real cluster."""

import json
import re
import shlex
import signal
import sys
import time
from argparse import Namespace
from collections import deque
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from aliquot.cli.lab import chosen_stack, lab_errors, progress
from aliquot.errors import ClusterError
from aliquot.launch.processes import run_module
from aliquot.reports.folder import PAGE
from aliquot.reports.publishing import write_page
from aliquot.resources import CONFORMANCE, PLAYBOOKS
from aliquot.suite.runner import summary
from aliquot_lab import lifecycle

LINES_OF_A_FAILURE = 25

_TASK_WORTH_SHOWING = re.compile(r"TASK \[aliquot\.gpu\.\w+ : ((?:Validate the|Converge|Wait|Confirm).*)\] ")
_CHECK_FILE = re.compile(r"\S*?(\w+)/test_\w+\.py ")


def run(arguments: Namespace) -> int:
    pin_set, mode = chosen_stack(arguments)
    began = time.monotonic()

    def stage(text: str) -> None:
        print(f"[{time.monotonic() - began:3.0f} s] {text}", file=sys.stderr, flush=True)

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as after Ctrl-C
    with TemporaryDirectory(prefix="aliquot-demo-") as folder, lab_errors():
        scratch = Path(folder)
        reports = arguments.report_dir or scratch
        report_file = reports / "report.json"
        stage("Starting a lab: a real control plane, with simulated GPU nodes")
        with lifecycle.running(scratch / "lab", mode=mode.value, pins=pin_set, progress=progress) as lab:
            stage(f"Installing {mode} at pins {pin_set} with site.yml")
            site = ["ansible", "playbook", "-i", str(lab.inventory), str(PLAYBOOKS / "site.yml")]
            code, output = _run_module(site, scratch, _show(_TASK_WORTH_SHOWING, "{}"))
            if code != 0:
                raise ClusterError(f"site.yml failed:\n{output}")
            stage("Running conformance")
            for earlier in (report_file, reports / PAGE):
                earlier.unlink(missing_ok=True)
            options = [
                f"--ansible-inventory={lab.inventory}",
                "--cluster=lab",
                f"--report-dir={reports.absolute()}",
            ]
            code, output = _run_module(
                ["pytest", str(CONFORMANCE), *options, "--profile=smoke"],
                scratch,
                _show(_CHECK_FILE, "{} checks"),
            )
            if not report_file.is_file():
                raise ClusterError(f"the suite wrote no report:\n{output}")
            stage("Stopping the lab")
        report = json.loads(report_file.read_text())
    text = summary.render(report)
    if arguments.report_dir:
        write_page(report, reports, lambda *_: f"aliquot demo --pins={shlex.quote(pin_set)} --mode={mode}")
        text += f"\nReport: {reports / PAGE}"
    print(json.dumps(report, indent=2) if arguments.json else f"\n{text}")
    return code


def _show(pattern: re.Pattern[str], template: str) -> Callable[[str], None]:
    shown = set()

    def on_line(line: str) -> None:
        if (match := pattern.match(line)) and match[1] not in shown:
            shown.add(match[1])
            progress(template.format(match[1]))

    return on_line


def _run_module(command: list[str], scratch: Path, on_line: Callable[[str], None]) -> tuple[int, str]:
    """Return the program's exit code and the end of its output. It runs away from the user's group_vars."""
    environment = {"ANSIBLE_HOME": str(scratch / "ansible"), "ANSIBLE_DISPLAY_SKIPPED_HOSTS": "false"}
    lines: deque[str] = deque(maxlen=LINES_OF_A_FAILURE)

    def keep(line: str) -> None:
        lines.append(line)
        on_line(line)

    return run_module(command, keep, environment, folder=scratch), "\n".join(lines)
