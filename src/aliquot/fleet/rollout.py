"""site.yml wave by wave, with smoke conformance after each. A wave that fails leaves the later ones untouched.

Nothing is stored between runs. A wave that is done converges without a write and is tested again, so a rerun
resumes, and never builds on a result that has gone stale.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import groupby
from pathlib import Path
from tempfile import NamedTemporaryFile

from aliquot.fleet.conformance import Job, Runner
from aliquot.launch.processes import run_module
from aliquot.model.spec import Spec
from aliquot.resources import PLAYBOOKS
from aliquot.suite.declaration import Profile
from aliquot.suite.runner import summary
from aliquot.suite.runner.report import ConformanceVerdict
from aliquot.suite.runner.selection import Selection

_RECAP = re.compile(r"(\S+) +: ok=\d+ +changed=(\d+) +unreachable=(\d+) +failed=(\d+)")


class RolloutState(StrEnum):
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
    cluster: str
    wave: int
    state: RolloutState = RolloutState.NOT_STARTED
    changed: bool = False
    detail: str = ""


@dataclass(frozen=True)
class Rollout:
    inventory: Path
    reports: Path
    tell: Callable[[str], None]

    def run(self, specs: Iterable[Spec]) -> list[ClusterStatus]:
        everything = in_waves(specs)
        for number, members in groupby(everything, key=lambda each: each.wave):
            wave = {each.cluster: each for each in members}
            self.tell(f"Wave {number}: {', '.join(wave)}")
            self._converge(wave)
            self._prove([each for each in wave.values() if each.state is not RolloutState.FAILED])
            if any(each.state is not RolloutState.DONE for each in wave.values()):
                break
        return everything

    def _converge(self, wave: dict[str, ClusterStatus]) -> None:
        succeeded = set()

        def on_line(line: str) -> None:
            self.tell(line)
            if (recap := _RECAP.match(line)) and recap[1] in wave:
                wave[recap[1]].changed = recap[2] != "0"
                if recap[3] == recap[4] == "0":
                    succeeded.add(recap[1])

        with NamedTemporaryFile("w", prefix="aliquot-wave-") as hosts:
            hosts.write("".join(f"{name}\n" for name in wave))
            hosts.flush()
            command = ["ansible", "playbook", f"--inventory={self.inventory}", f"--limit=@{hosts.name}"]
            code = run_module([*command, str(PLAYBOOKS / "site.yml")], on_line)
        for name in wave.keys() - succeeded:
            wave[name].state, wave[name].detail = (
                RolloutState.FAILED,
                f"site.yml exited {code}; its output says why",
            )

    def _prove(self, converged: Sequence[ClusterStatus]) -> None:
        if converged:
            self.tell(f"Smoke conformance on {', '.join(each.cluster for each in converged)}")
        jobs = [Job(each.cluster, self.inventory) for each in converged]
        reports = Runner(self.reports, Selection(Profile.SMOKE)).run(jobs)
        for each in converged:
            report = reports[each.cluster]
            self.tell(summary.render(report))
            each.state, each.detail = _STATES[report["verdict"]], summary.headline(report).partition(": ")[2]


def in_waves(specs: Iterable[Spec]) -> list[ClusterStatus]:
    """In order. The clusters that name no wave form the last one."""
    every = list(specs)
    last = 1 + max((spec.wave for spec in every if spec.wave is not None), default=0)
    found = [ClusterStatus(spec.name, last if spec.wave is None else spec.wave) for spec in every]
    return sorted(found, key=lambda each: each.wave)
