"""site.yml against what one would use instead: a script for the first install, and helmfile from then on.

Each way installs the same four releases with the same values, in a fresh lab. The runs with nothing to change are
timed with every cache warm. site.yml must report no change, and neither it nor `helmfile apply` may add a revision.
"""

import json
import time
from collections.abc import Iterator
from pathlib import Path

from aliquot_lab.lifecycle import Lab
from benchmarks.baselines import HELMFILE, Baselines, helm_diff_version
from benchmarks.labs import ansible_settings, empty_lab, playbook
from benchmarks.measuring import BIN, BenchmarkError, Row, Sample, measure, median

RELEASES = 4
REST_SECONDS, MOST_LOOKS = 3, 20

_UNCHANGED = "`site.yml` with nothing to change, against"
_EMPTY_PLAY = {"hosts": "all", "gather_facts": False, "tasks": [{"ansible.builtin.debug": {}}]}


def run(folder: Path, repeats: int, helm_diff: Path | None = None) -> Iterator[Row]:
    turns = [  # in turns, so that a change in the machine's load meets both
        _with_site(folder / f"site-{turn}") | _with_baselines(folder / f"bare-{turn}", helm_diff)
        for turn in range(repeats)
    ]
    taken = {name: median(turn[name] for turn in turns) for name in turns[0]}
    apply = f"{_UNCHANGED} `helmfile apply` {HELMFILE} with helm-diff"
    if helm_diff:
        yield _against(f"{apply} {helm_diff_version(helm_diff)}", taken["again"], taken["apply"], 0.4)
    else:
        yield Row(
            apply, "left out: name the plugin's folder with `--helm-diff` or `HELM_DIFF=`", "0.4x", None
        )
    yield _against(f"{_UNCHANGED} `helmfile sync` {HELMFILE}", taken["again"], taken["sync"], 0.5)
    yield Row("A playbook that only prints one message", f"{taken['floor'].seconds:.1f} s", "", None)
    yield _against(
        "First install, against a script of Helm calls and the same waits",
        taken["first"],
        taken["script"],
        1.15,
    )


def _with_site(folder: Path) -> dict[str, Sample]:
    with empty_lab(folder) as lab:
        first, _, again = (
            measure(playbook("site", lab.inventory), env=ansible_settings(folder)) for _ in range(3)
        )
        _confirm_revisions(lab, [1] * RELEASES)
        (empty := folder / "empty.yml").write_text(json.dumps([_EMPTY_PLAY]))
        floor = measure([BIN / "ansible-playbook", "-i", lab.inventory, empty], env=ansible_settings(folder))
    if " changed=0 " not in again.output:
        raise BenchmarkError(f"site.yml found something to change:\n{again.output}")
    return {"first": first, "again": again, "floor": floor}


def _with_baselines(folder: Path, helm_diff: Path | None) -> dict[str, Sample]:
    with empty_lab(folder) as lab:
        baselines = Baselines(lab, folder / "baselines")
        taken = {"script": baselines.install()}
        _confirm_revisions(lab, [1] * RELEASES)
        if helm_diff:
            baselines.add_helm_diff(helm_diff)
            before = _revisions(lab)
            taken["apply"] = baselines.apply()
            _confirm_revisions(lab, before)
        baselines.sync()  # fills its cache of charts
        _await_rest(lab)
        before = _revisions(lab)
        taken["sync"] = baselines.sync()
        _confirm_revisions(lab, [revision + 1 for revision in before])
    return taken


def _await_rest(lab: Lab) -> None:
    """Wait until no pod has changed for a while, so that the restarts of one run take no CPU from the next."""
    command: list[str | Path] = [lab.bin / "kubectl", f"--kubeconfig={lab.kubeconfig}", "get", "pods"]
    command += ["--all-namespaces", "--output=jsonpath={.items[*].metadata.resourceVersion}"]
    before = None
    for _ in range(MOST_LOOKS):
        if (now := measure(command).output) == before:
            return
        before = now
        time.sleep(REST_SECONDS)
    raise BenchmarkError(f"The lab's pods are still changing after {MOST_LOOKS * REST_SECONDS} s.")


def _revisions(lab: Lab) -> list[int]:
    """Return the revision of each deployed release, in the order of their names."""
    command = ["list", "--all-namespaces", "--deployed", "--output=json", f"--kubeconfig={lab.kubeconfig}"]
    return [int(each["revision"]) for each in json.loads(measure([lab.bin / "helm", *command]).output)]


def _confirm_revisions(lab: Lab, expected: list[int]) -> None:
    if (seen := _revisions(lab)) != expected or len(seen) != RELEASES:
        raise BenchmarkError(f"expected {RELEASES} releases deployed at revisions {expected}; saw {seen}")


def _against(work: str, ours: Sample, theirs: Sample, most: float) -> Row:
    ratio = ours.seconds / theirs.seconds
    measured = (
        f"{ours.seconds:.1f} s against {theirs.seconds:.1f} s: {ratio:.2f}x; "
        f"{ours.cpu_seconds:.1f} s of CPU against {theirs.cpu_seconds:.1f} s"
    )
    return Row(work, measured, f"{most}x", ratio <= most)
