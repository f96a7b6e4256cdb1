"""A rollout runs site.yml and smoke conformance wave by wave. A failed wave leaves the later ones untouched."""

import json
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from itertools import groupby
from pathlib import Path

from aliquot.fleet.checkpoint import Checkpoint, digest_of, read_checkpoints, write_checkpoints
from aliquot.fleet.conformance import Runner
from aliquot.launch.playbook import HostResult, run_playbook
from aliquot.launch.suite import SuiteTarget, write_incomplete_report
from aliquot.model.finding import Finding
from aliquot.model.spec import Spec
from aliquot.reports.findings import rerun_by_cli
from aliquot.reports.folder import cluster_folder
from aliquot.reports.publishing import publish
from aliquot.reports.text import printable
from aliquot.suite.declaration import Profile
from aliquot.suite.runner import summary
from aliquot.suite.runner.report import FILE_NAME, ConformanceVerdict
from aliquot.suite.runner.selection import Selection
from aliquot.util.trees import Tree


class RolloutState(StrEnum):
    """How far a cluster got in a rollout."""

    DONE = "done"
    FAILED = "failed"
    """site.yml failed, or was refused."""
    VIOLATED = "violated"
    INCOMPLETE = "incomplete"
    NOT_STARTED = "not_started"
    IN_PROGRESS = "in_progress"
    """Only the page of a rollout that is running, or was killed, has this."""
    PLANNED = "planned"
    """Check mode found nothing that stops site.yml."""

    @property
    def in_words(self) -> str:
        return self.replace("_", " ")


_SMOKE = Selection(Profile.SMOKE)
_STATES = {
    ConformanceVerdict.CONFORMANT: RolloutState.DONE,
    ConformanceVerdict.VIOLATED: RolloutState.VIOLATED,
    ConformanceVerdict.INCOMPLETE: RolloutState.INCOMPLETE,
}


@dataclass
class ClusterStatus:
    """One cluster's row in the result of a rollout."""

    cluster: str
    wave: int
    state: RolloutState = RolloutState.NOT_STARTED
    changed: bool = False
    detail: str = ""
    plan: str = ""
    resumed: bool = False
    """Whether an earlier run had finished the cluster, so that this one did not run site.yml on it."""


@dataclass(frozen=True)
class RolloutPace:
    """How a rollout goes from one wave to the next."""

    soak: timedelta = timedelta()
    """How long a wave must have conformed, and then conform again, before the next begins."""
    pause: bool = False
    """Whether the run ends after the first wave that it carries out."""
    resume: bool = False
    """Whether the clusters that an earlier run finished with the same inventory are taken as done."""


class Rollout:
    """One run over the waves. The fleet's page and the checkpoints in `reports` follow each step."""

    def __init__(
        self,
        inventory: Path | None,
        specs: Sequence[Spec],
        reports: Path,
        pace: RolloutPace,
        show: Callable[[str], None],
    ) -> None:
        self._inventory, self._reports, self._pace, self._show = inventory, reports, pace, show
        self._declared = {spec.name: digest_of(spec) for spec in specs}
        self._checkpoints = read_checkpoints(reports) if pace.resume else {}
        self._found: dict[str, Tree] = {}
        """The latest report of each cluster that this rollout has tested."""
        self.statuses = in_waves(specs)
        self.is_paused = False

    def run(self) -> None:
        """Converge and test each wave in turn, until one fails or a pause is due."""
        self._resume()
        self._publish()
        if not _unfinished(self.statuses):
            # With nothing left to do, the verdict would otherwise rest on old reports alone.
            self._test(self.statuses)
            return
        waves = _waves(self.statuses)
        for index, wave in enumerate(waves):
            if due := _unfinished(wave):
                self._converge(due)
            later = [_unfinished(each) for each in waves[index + 1 :]]
            if _unfinished(wave) or not any(later):
                return
            if due and self._pace.pause:
                self.is_paused = True
                return
            # A wave that finished after the next one has not had its soak either.
            if later[0] or due or self._finished_at(wave) > self._finished_at(waves[index + 1]):
                self._soak(wave)
                # The next wave never builds on a result from before the soak, or from an earlier run.
                self._test([each for each in wave if self._pace.soak or each not in due])
                if _unfinished(wave):
                    return

    def _resume(self) -> None:
        """Mark as done each cluster that an earlier run finished, and on which site.yml would still change nothing."""
        finished = {
            each.cluster: report for each in self.statuses if (report := self._last_pass(each.cluster))
        }
        plans = {}
        if finished:
            self._show(f"Checking that nothing has changed on {', '.join(finished)}")
            plans = run_playbook(self._inventory, list(finished), "--check", on_output=self._show).hosts
        for status in self.statuses:
            name, plan = status.cluster, plans.get(status.cluster)
            if plan and not (plan.changed or plan.failed):
                status.changed, status.resumed = self._checkpoints[name].changed, True
                self._note(status, finished[name])
                continue
            self._checkpoints.pop(name, None)
            if plan:
                self._show(f"{name} is no longer as the earlier run left it, so it is rolled out again")

    def _last_pass(self, name: str) -> Tree | None:
        """Return the cluster's last report, if that is conformant and its checkpoint is for this inventory."""
        if name not in self._checkpoints or self._checkpoints[name].declared != self._declared[name]:
            return None
        try:
            report: Tree = json.loads((cluster_folder(self._reports, name) / FILE_NAME).read_bytes())
            return report if report["verdict"] == ConformanceVerdict.CONFORMANT else None
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def _converge(self, wave: list[ClusterStatus]) -> None:
        names = [each.cluster for each in wave]
        self._show(f"Wave {wave[0].wave}: {', '.join(names)}")
        for each in wave:
            each.state = RolloutState.IN_PROGRESS
        self._publish()
        results = run_playbook(self._inventory, names, on_output=self._show).hosts
        for each in wave:
            _take_result(each, results[each.cluster])
        self._test([each for each in wave if each.state is not RolloutState.FAILED])

    def _finished_at(self, wave: list[ClusterStatus]) -> datetime:
        return max(self._checkpoints[each.cluster].since for each in wave)

    def _soak(self, wave: list[ClusterStatus]) -> None:
        end = self._finished_at(wave) + self._pace.soak
        if self._pace.soak and (left := end - _now()) > timedelta():
            self._show(f"Wave {wave[0].wave} soaks until {end.astimezone(UTC):%Y-%m-%d %H:%M:%S %Z}")
            time.sleep(min(left, self._pace.soak).total_seconds())

    def _test(self, clusters: list[ClusterStatus]) -> None:
        if clusters:
            self._show(f"Smoke conformance on {', '.join(each.cluster for each in clusters)}")
        reports = Runner(self._reports, _SMOKE).run(
            [SuiteTarget(each.cluster, self._inventory) for each in clusters]
        )
        for each in clusters:
            self._show(printable(summary.render(reports[each.cluster])))
            self._note(each, reports[each.cluster])
        self._publish()

    def _note(self, status: ClusterStatus, report: Tree) -> None:
        name = status.cluster
        self._found[name] = report
        status.state, status.detail = _STATES[report["verdict"]], summary.headline(report).partition(": ")[2]
        if status.state is RolloutState.DONE:
            self._checkpoints.setdefault(name, Checkpoint(self._declared[name], _now(), status.changed))
        else:
            self._checkpoints.pop(name, None)

    def _publish(self) -> None:
        """Write the checkpoints and the fleet's report, in which a cluster that has not been tested is incomplete."""
        write_checkpoints(self._reports, self._checkpoints)
        untested = {
            each.cluster: write_incomplete_report(
                each.cluster, cluster_folder(self._reports, each.cluster), _SMOKE, _why_untested(each)
            )
            for each in self.statuses
            if each.cluster not in self._found
        }
        notes = [
            f"Wave {wave[0].wave}: {', '.join(f'{each.cluster} ({each.state.in_words})' for each in wave)}"
            for wave in _waves(self.statuses)
        ]
        rerun = rerun_by_cli(self._inventory, self._reports, _SMOKE)
        publish([*self._found.values(), *untested.values()], self._reports, rerun, notes, not_run=untested)


def plan_waves(
    inventory: Path | None, specs: Iterable[Spec], show: Callable[[str], None]
) -> list[ClusterStatus]:
    """Return every cluster's plan, from site.yml in check mode. A wave that would fail does not hide the later ones."""
    statuses = in_waves(specs)
    for wave in _waves(statuses):
        names = [each.cluster for each in wave]
        show(f"Planning wave {wave[0].wave}: {', '.join(names)}")
        results = run_playbook(inventory, names, "--check", on_output=show).hosts
        for each in wave:
            each.state = RolloutState.PLANNED
            _take_result(each, results[each.cluster])
    return statuses


def _take_result(status: ClusterStatus, result: HostResult) -> None:
    status.changed, status.plan = result.changed > 0, result.plan
    if result.failed:
        status.state, status.detail = RolloutState.FAILED, result.message


def _why_untested(status: ClusterStatus) -> Finding:
    if status.state is RolloutState.FAILED:
        return Finding(
            f"site.yml failed: {status.detail}", "Fix the cause, and run the rollout with --resume."
        )
    where = "has not reached" if status.state is RolloutState.NOT_STARTED else "has not finished"
    return Finding(
        f"the rollout {where} this cluster, which is in wave {status.wave}.",
        "If the rollout has ended, run it again with --resume.",
    )


def _waves(statuses: list[ClusterStatus]) -> list[list[ClusterStatus]]:
    return [list(members) for _, members in groupby(statuses, key=lambda each: each.wave)]


def _unfinished(wave: list[ClusterStatus]) -> list[ClusterStatus]:
    return [each for each in wave if each.state is not RolloutState.DONE]


def _now() -> datetime:
    return datetime.now(UTC)


def in_waves(specs: Iterable[Spec]) -> list[ClusterStatus]:
    """Return the clusters in the order of their waves. Those that name no wave form the last one."""
    every = list(specs)
    last = 1 + max((spec.wave for spec in every if spec.wave is not None), default=0)
    found = [ClusterStatus(spec.name, last if spec.wave is None else spec.wave) for spec in every]
    return sorted(found, key=lambda each: each.wave)
