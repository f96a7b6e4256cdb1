"""This module runs the conformance suite on one cluster, and returns its report."""

import json
import os
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from math import inf
from pathlib import Path
from threading import Event
from typing import NamedTuple

from aliquot.launch.processes import run_module
from aliquot.model.finding import Finding
from aliquot.resources import CONFORMANCE
from aliquot.suite.declaration import OptIn
from aliquot.suite.outcomes import INTERRUPTION
from aliquot.suite.runner import report
from aliquot.suite.runner.piped_variables import PipedVariables
from aliquot.suite.runner.selection import Selection
from aliquot.util.trees import Tree

LOG_NAME = "suite.log"


class CheckProgress(NamedTuple):
    """The id of the check that is starting, and how many of the checks are done."""

    check: str
    done: int
    total: int


@dataclass(frozen=True)
class SuiteTarget:
    """A cluster to test. Its `variables`, if given, replace those of the inventory. With neither, the suite
    reads the inventories of Ansible's settings.
    """

    cluster: str
    inventory: Path | None
    variables: PipedVariables | None = None
    lease_holder: str | None = None
    """The name under which the launcher itself may hold the cluster's Lease. The suite does not wait for it."""


def run_suite(
    target: SuiteTarget,
    folder: Path,
    selection: Selection,
    *,
    on_check: Callable[[CheckProgress], None] = lambda _: None,
    timeout: float = inf,
    stop: Event | None = None,
    environment: Mapping[str, str] | None = None,
    cwd: Path | None = None,
) -> Tree:
    """Run the suite, and return the report that it leaves in `folder`, beside its log.

    If the suite cannot start or writes no report, the report is an incomplete one that says why.
    """
    folder, stop, deadline = folder.absolute(), stop or Event(), time.monotonic() + timeout
    options = [f"--cluster={target.cluster}", f"--report-dir={folder}", f"--parent={os.getpid()}"]
    # A long traceback would print arguments, among them the Spec with its Helm values.
    options += ["-p", "aliquot.launch.progress_plugin", "--tb=short", "--color=no", *selection.options]
    if target.inventory:
        options.append(f"--ansible-inventory={target.inventory.absolute()}")
    if target.lease_holder:
        options.append(f"--lease-holder={target.lease_holder}")
    advice = f"Raise its timeout, or look in {LOG_NAME}."
    late = Finding(f"the suite was stopped after {timeout:g} s.", advice)

    def incomplete(problem: Finding) -> Tree:
        return write_incomplete_report(target.cluster, folder, selection, problem)

    try:
        folder.mkdir(parents=True, exist_ok=True)
        remove_results(folder)
        if stop.is_set():
            return incomplete(Finding("the run was interrupted before this cluster's turn"))
        with ExitStack() as files:
            descriptors = [files.enter_context(target.variables.offered())] if target.variables else []
            process = run_module(
                ["pytest", str(CONFORMANCE), *options, *(f"--variables-fd={each}" for each in descriptors)],
                lambda event: on_check(CheckProgress(**event)),
                log=folder / LOG_NAME,
                should_stop=lambda: stop.is_set() or time.monotonic() > deadline,
                environment=environment,
                cwd=cwd,
                descriptors=descriptors,
                new_session=True,
            )
    except OSError as error:
        return incomplete(Finding(f"cannot run the suite in {folder}: {error.strerror}"))
    is_late = not stop.is_set() and time.monotonic() > deadline
    try:
        found: Tree = json.loads((folder / report.FILE_NAME).read_text())
    except (OSError, ValueError):
        silence = f"the suite exited {process.exit_code} and wrote no report:\n{process.last_lines}"
        return incomplete(late if is_late else INTERRUPTION if stop.is_set() else Finding(silence))
    if is_late and report.INTERRUPTED in found["problems"]:
        index = found["problems"].index(report.INTERRUPTED)
        found["problems"][index] = late.message
        found["problem_findings"][index] = {"message": late.message, "next_step": late.next_step}
        with suppress(OSError):
            report.write(found, folder / report.FILE_NAME)
    return found


def remove_results(folder: Path) -> None:
    """Remove the report, the log and the bundles of an earlier run, and nothing else."""
    for name in (report.FILE_NAME, LOG_NAME):
        (folder / name).unlink(missing_ok=True)
    report.remove_bundles(folder)


def write_incomplete_report(cluster: str, folder: Path, selection: Selection, problem: Finding) -> Tree:
    """Write and return the report of a cluster on which no check ran."""
    run = report.SuiteRun(cluster, profile=selection.profile, selection=selection.narrowing)
    run.problems.append(problem)
    run.opted_in = frozenset(each for each in OptIn if each in selection.opt_in)
    found = report.without_secrets(json.loads(json.dumps(run.report())))
    with suppress(OSError):  # An unwritable folder may be the very problem.
        folder.mkdir(parents=True, exist_ok=True)
        report.write(found, folder / report.FILE_NAME)
    return found
