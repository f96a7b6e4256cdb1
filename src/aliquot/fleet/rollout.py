"""A rollout runs site.yml and smoke conformance wave by wave. A failed wave leaves the later ones untouched.

Nothing is stored between runs. A wave that is done converges without a write and is tested again, so a rerun
resumes, and never builds on a result that has gone stale.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from itertools import groupby
from pathlib import Path

from aliquot.fleet.conformance import Runner
from aliquot.launch.playbook import run_playbook
from aliquot.launch.suite import SuiteTarget
from aliquot.model.spec import Spec
from aliquot.suite.declaration import Profile
from aliquot.suite.runner import summary
from aliquot.suite.runner.report import ConformanceVerdict
from aliquot.suite.runner.selection import Selection


class RolloutState(StrEnum):
    """How far a cluster got in a rollout."""

    DONE = "done"
    FAILED = "failed"
    """site.yml failed, or was refused."""
    VIOLATED = "violated"
    INCOMPLETE = "incomplete"
    NOT_STARTED = "not_started"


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


def roll_out(
    inventory: Path, specs: Iterable[Spec], reports: Path, show: Callable[[str], None]
) -> list[ClusterStatus]:
    """Converge and test each wave until one fails, and return the status of every cluster."""
    statuses = in_waves(specs)
    for number, members in groupby(statuses, key=lambda each: each.wave):
        wave = {each.cluster: each for each in members}
        show(f"Wave {number}: {', '.join(wave)}")
        for name, result in run_playbook(inventory, list(wave), on_output=show).hosts.items():
            wave[name].changed = result.changed > 0
            if result.failed:
                wave[name].state, wave[name].detail = RolloutState.FAILED, result.message
        if converged := [name for name, each in wave.items() if each.state is not RolloutState.FAILED]:
            show(f"Smoke conformance on {', '.join(converged)}")
        targets = [SuiteTarget(name, inventory) for name in converged]
        for name, report in Runner(reports, Selection(Profile.SMOKE)).run(targets).items():
            show(summary.render(report))
            wave[name].state = _STATES[report["verdict"]]
            wave[name].detail = summary.headline(report).partition(": ")[2]
        if any(each.state is not RolloutState.DONE for each in wave.values()):
            break
    return statuses


def in_waves(specs: Iterable[Spec]) -> list[ClusterStatus]:
    """Return the clusters in the order of their waves. Those that name no wave form the last one."""
    every = list(specs)
    last = 1 + max((spec.wave for spec in every if spec.wave is not None), default=0)
    found = [ClusterStatus(spec.name, last if spec.wave is None else spec.wave) for spec in every]
    return sorted(found, key=lambda each: each.wave)
