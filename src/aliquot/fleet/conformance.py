"""The conformance suite on several clusters, each in a process of its own."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from aliquot.fleet.progress import CheckProgress, ProgressDisplay
from aliquot.launch.processes import child_environment
from aliquot.reports.folder import cluster_folder
from aliquot.resources import CONFORMANCE
from aliquot.suite.declaration import OptIn
from aliquot.suite.runner import report
from aliquot.suite.runner.piped_variables import PipedVariables
from aliquot.suite.runner.selection import Selection
from aliquot.util.masking import scrub
from aliquot.util.trees import Tree

AT_A_TIME = 4
SECONDS = 7200
GRACE_SECONDS = 240
"""For a suite that was told to stop to remove its pods, and for KAI to let go of their GPUs."""
LINES_OF_A_FAILURE = 12
LOG_NAME = "suite.log"

_POLL_SECONDS = 0.2


class Interrupted(KeyboardInterrupt):
    """The suites have cleaned up, and these are their reports."""

    def __init__(self, reports: dict[str, Tree]) -> None:
        self.reports = reports


@dataclass(frozen=True)
class Job:
    cluster: str
    inventory: Path | None
    handover: PipedVariables | None = None
    """The cluster's variables, in place of the inventory's."""


@dataclass
class Runner:
    reports: Path
    selection: Selection
    progress: ProgressDisplay = field(default_factory=ProgressDisplay)
    at_a_time: int = AT_A_TIME
    seconds: float = SECONDS
    """For each cluster."""
    _stopping: threading.Event = field(default_factory=threading.Event)

    def run(self, jobs: Sequence[Job]) -> dict[str, Tree]:
        """Each cluster's report, which is also in `reports/<cluster>/`."""
        with ThreadPoolExecutor(self.at_a_time) as pool:
            futures = {job.cluster: pool.submit(self._conform, job) for job in jobs}
            while not all(future.done() for future in futures.values()):
                try:
                    wait(futures.values(), _POLL_SECONDS)
                except KeyboardInterrupt:
                    self._stopping.set()
                    self.progress.say("Stopping: each cluster's suite removes its pods first.")
        found = {cluster: future.result() for cluster, future in futures.items()}
        if self._stopping.is_set():
            raise Interrupted(found)
        return found

    def give_up(self, cluster: str, problem: str) -> Tree:
        """The report of a cluster whose suite could not start, or wrote none."""
        run = report.SuiteRun(cluster, profile=self.selection.profile, selection=self.selection.narrowing)
        run.opted_in = frozenset(each for each in OptIn if each in self.selection.opt_in)
        run.problems.append(problem)
        found: Tree = json.loads(json.dumps(run.report()))
        folder = cluster_folder(self.reports, cluster)
        with suppress(OSError):  # which may be the problem
            folder.mkdir(parents=True, exist_ok=True)
            report.write(found, folder / report.FILE_NAME)
        return found

    def _conform(self, job: Job) -> Tree:
        folder = cluster_folder(self.reports, job.cluster)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for name in (report.FILE_NAME, LOG_NAME):
                (folder / name).unlink(missing_ok=True)
            report.remove_bundles(folder)
            if self._stopping.is_set():
                found = self.give_up(job.cluster, "the run was interrupted before this cluster's turn")
            else:
                found = self._test(job, folder)
        except OSError as error:
            found = self.give_up(job.cluster, f"cannot run the suite in {folder}: {error.strerror}")
        self.progress.finished(job.cluster, found)
        return found

    def _test(self, job: Job, folder: Path) -> Tree:
        self.progress.started(job.cluster)
        with (folder / LOG_NAME).open("wb") as log, TemporaryFile() as steps, ExitStack() as files:
            descriptors = [steps.fileno()]
            options = [f"--cluster={job.cluster}", f"--report-dir={folder}", *self.selection.options]
            options += [f"--progress-fd={steps.fileno()}", f"--parent={os.getpid()}"]
            if job.inventory:
                options.append(f"--ansible-inventory={job.inventory}")
            if job.handover:
                descriptors.append(files.enter_context(job.handover.offered()))
                options.append(f"--variables-fd={descriptors[-1]}")
            # A long traceback would print arguments, among them the Spec with its Helm values.
            plugins = ["-p", "aliquot.launch.progress_plugin", "--tb=short", "--color=no"]
            with subprocess.Popen(
                [sys.executable, "-P", "-m", "pytest", str(CONFORMANCE), *plugins, *options],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=descriptors,
                start_new_session=True,  # or Ctrl-C would reach it twice, the second time while it cleans up
                env=child_environment(),
            ) as process:
                cause = self._attend(job.cluster, process, steps)
        try:
            found: Tree = json.loads((folder / report.FILE_NAME).read_text())
        except (OSError, ValueError):
            output = (folder / LOG_NAME).read_text(errors="replace").splitlines()[-LINES_OF_A_FAILURE:]
            silence = [f"the suite exited {process.returncode} and wrote no report:", *output]
            return self.give_up(job.cluster, cause or scrub("\n".join(silence)))
        if cause and report.INTERRUPTED in found["problems"]:
            found["problems"][found["problems"].index(report.INTERRUPTED)] = cause
            report.write(found, folder / report.FILE_NAME)
        return found

    def _attend(self, cluster: str, process: subprocess.Popen[bytes], steps: IO[bytes]) -> str | None:
        """Pass on a suite's progress until it ends. Returns why it was stopped, if it was."""
        deadline, offset, cause = time.monotonic() + self.seconds, 0, None
        while process.poll() is None:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_SECONDS)
            for line in os.pread(steps.fileno(), 2**16, offset).split(b"\n")[:-1]:
                offset += len(line) + 1
                self.progress.advanced(cluster, CheckProgress(**json.loads(line)))
            is_late = time.monotonic() > deadline
            if cause and is_late:
                process.kill()
            elif not cause and (is_late or self._stopping.is_set()):
                late = f"the suite was stopped after {self.seconds:g} s. Raise its timeout, or look in {LOG_NAME}."
                cause, deadline = late if is_late else report.INTERRUPTED, time.monotonic() + GRACE_SECONDS
                process.send_signal(signal.SIGTERM)
        return cause
