"""site.yml against what one would use instead: a script for the first install, and helmfile from then on."""

import json
from collections.abc import Iterator
from pathlib import Path

from aliquot_lab.lifecycle import Lab
from benchmarks.baselines import HELMFILE, Baselines
from benchmarks.labs import ansible_settings, empty_lab, playbook
from benchmarks.measuring import BenchmarkError, Row, Sample, measure, median

RELEASES = 4


def run(folder: Path, repeats: int) -> Iterator[Row]:
    ours, theirs = [], []
    for turn in range(repeats):  # in turns, so that a change in the machine's load meets both
        ours.append(_with_site(folder / f"site-{turn}"))
        theirs.append(_with_baselines(folder / f"bare-{turn}"))
    first, again = map(median, zip(*ours, strict=True))
    script, helmfile = map(median, zip(*theirs, strict=True))
    yield _against(
        f"`site.yml` with nothing to change, against `helmfile sync` {HELMFILE}", again, helmfile, 1.0
    )
    yield _against("First install, against a script of Helm calls and the same waits", first, script, 1.25)


def _with_site(folder: Path) -> tuple[Sample, Sample]:
    with empty_lab(folder) as lab:
        first, _, again = (
            measure(playbook("site", lab.inventory), env=ansible_settings(folder)) for _ in range(3)
        )
        _confirm_releases(lab, revision=1)
    if " changed=0 " not in again.output:
        raise BenchmarkError(f"site.yml found something to change:\n{again.output}")
    return first, again


def _with_baselines(folder: Path) -> tuple[Sample, Sample]:
    with empty_lab(folder) as lab:
        baselines = Baselines(lab, folder / "baselines")
        first = baselines.install()
        baselines.sync()  # fills its cache of charts
        again = baselines.sync()
        _confirm_releases(lab, revision=3)
    return first, again


def _confirm_releases(lab: Lab, revision: int) -> None:
    listed = measure(
        [lab.bin / "helm", f"--kubeconfig={lab.kubeconfig}", "list", "-A", "--output=json"]
    ).output
    states = [(each["status"], int(each["revision"])) for each in json.loads(listed)]
    if states != [("deployed", revision)] * RELEASES:
        raise BenchmarkError(f"expected {RELEASES} releases deployed at revision {revision}; saw {listed}")


def _against(work: str, ours: Sample, theirs: Sample, most: float) -> Row:
    ratio = ours.seconds / theirs.seconds
    return Row(
        work, f"{ours.seconds:.1f} s against {theirs.seconds:.1f} s: {ratio:.2f}x", f"{most}x", ratio <= most
    )
