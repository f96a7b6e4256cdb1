"""What the release 0.1.0 installed is left as it is, and its checks run unchanged on today's library."""

import json
import os
import subprocess
import sys

import pytest

from aliquot.launch.playbook import run_playbook
from aliquot.resources import ROOT
from tests.shared_labs import HAMI_CORE, NV_FRACTIONS
from tests.suite.support import Run

RELEASE = "4519efdd05955d6f672a0a7154441ad93e061afa"
QUEUES = [{"name": "vision", "namespaces": ["vision"], "gpu": {"quota": 1}}]


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """The files of the release's commit."""
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this checkout lacks the release's commit")
    folder = tmp_path_factory.mktemp("release")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["NvFractions", "HamiCore"])
def test_a_cluster_that_the_release_installed_needs_no_change(release, memory, mode):
    memory.declare(sharing_mode=mode, queues=QUEUES, allow={"privileged_namespaces": ["vision"]})
    command = [sys.executable, "-m", "ansible", "playbook", "-i", memory.inventory, "playbooks/site.yml"]
    environment = os.environ | {"PYTHONPATH": f"{release / 'src'}{os.pathsep}{release / 'collections'}"}
    with memory.reconciling():
        old = subprocess.run(
            command, cwd=release, env=environment, stdin=subprocess.DEVNULL, capture_output=True
        )
    assert old.returncode == 0, old.stdout.decode()
    assert b"Take the cluster's lock, and plan again" in old.stdout  # Only the release has this task.

    with memory.writing_nothing():
        today = run_playbook(memory.inventory, ["lab"])

    assert (today.exit_code, today.hosts["lab"].changed) == (0, 0)


@pytest.mark.parametrize(
    "profile",
    [
        pytest.param("smoke", marks=pytest.mark.lab(NV_FRACTIONS)),
        pytest.param("full", marks=[pytest.mark.soak, pytest.mark.lab(NV_FRACTIONS)], id="full-NvFractions"),
        pytest.param("full", marks=[pytest.mark.soak, pytest.mark.lab(HAMI_CORE)], id="full-HamiCore"),
    ],
)
def test_the_releases_checks_run_unchanged(release, lab, tmp_path, profile):
    options = [f"--ansible-inventory={lab.inventory}", "--cluster=lab", f"--report-dir={tmp_path}"]
    command = [sys.executable, "-m", "pytest", release / "conformance", *options, f"--profile={profile}"]

    done = subprocess.run(command, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["verdict"], report["scope"]["enforcement_proved"]) == ("conformant", True)
    assert "aliquot.suite.Bench is deprecated" in done.stdout


def test_the_releases_audit_of_caps_needs_no_lab(release, memory, tmp_path):
    memory.declare(sharing_mode="HamiCore")
    memory.install().add_tenant("a", fraction="0.25", node="gpu-1")

    result = Run(memory.inventory, tmp_path, "--check=audit.caps", checks=release / "conformance").result()

    assert result["audit.caps"]["evidence"]["fraction_pods"] == 1
    assert result["audit.caps"]["outcome"] != "untested"
