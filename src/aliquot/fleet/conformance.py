"""This module runs the conformance suite on several clusters at once."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from threading import Event

from aliquot.fleet.progress import ProgressDisplay
from aliquot.launch.suite import SuiteTarget, run_suite
from aliquot.reports.folder import cluster_folder
from aliquot.suite.runner.selection import Selection
from aliquot.util.trees import Tree

_POLL_SECONDS = 0.2


class Interrupted(KeyboardInterrupt):
    """The run was interrupted. The suites have cleaned up, and `reports` has their reports."""

    def __init__(self, reports: dict[str, Tree]) -> None:
        self.reports = reports


@dataclass
class Runner:
    """Runs the suite on `at_a_time` clusters at once, and gives each cluster `seconds` to finish."""

    reports: Path
    selection: Selection
    progress: ProgressDisplay = field(default_factory=ProgressDisplay)
    at_a_time: int = 4
    seconds: float = 7200
    _stop: Event = field(default_factory=Event)

    def run(self, targets: Sequence[SuiteTarget]) -> dict[str, Tree]:
        """Return each cluster's report, which is also in `reports/<cluster>/`."""
        with ThreadPoolExecutor(self.at_a_time) as pool:
            futures = {target.cluster: pool.submit(self._test, target) for target in targets}
            while not all(future.done() for future in futures.values()):
                try:
                    wait(futures.values(), _POLL_SECONDS)
                except KeyboardInterrupt:
                    self._stop.set()
                    self.progress.say("Stopping: each cluster's suite removes its pods first.")
        found = {cluster: future.result() for cluster, future in futures.items()}
        if self._stop.is_set():
            raise Interrupted(found)
        return found

    def _test(self, target: SuiteTarget) -> Tree:
        if not self._stop.is_set():
            self.progress.started(target.cluster)
        folder = cluster_folder(self.reports, target.cluster)
        on_check = partial(self.progress.advanced, target.cluster)
        found = run_suite(
            target, folder, self.selection, on_check=on_check, timeout=self.seconds, stop=self._stop
        )
        self.progress.finished(target.cluster, found)
        return found
