"""Starting and stopping labs, and refusing to."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from aliquot_lab import binaries, lifecycle
from aliquot_lab.kube import kinds
from aliquot_lab.lifecycle import LabError, NodeShape
from tests.lab.driver import Driver, eventually, python_pod

OWNER = """
import sys
from pathlib import Path
from aliquot_lab import lifecycle
lifecycle.up(Path(sys.argv[1]), attached=sys.argv[2] == "attached", progress=print)
print("up")
sys.stdin.read()
"""
WITH_A_CHILD = "import os, time; os.fork() and print('forked'); time.sleep(600)"


def processes_of(directory):
    """Return the processes that name a lab's directory in their arguments, or work in it."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if str(directory) in f"{(process / 'cmdline').read_bytes()} {(process / 'cwd').readlink()}":
                found.append(int(process.name))
    return found


@contextmanager
def owner(directory, attachment, until):
    """Start a lab from another process, and yield that once it has printed a line that begins with ``until``."""
    command = [sys.executable, "-uc", OWNER, directory, attachment]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any(line.startswith(until) for line in process.stdout)
            yield process
        finally:
            process.kill()
            lifecycle.down(directory)


def start_a_pod_with_a_child(directory):
    driver, before = Driver(lifecycle.find(directory)), processes_of(directory)
    driver.create(python_pod("tenant", WITH_A_CHILD))
    eventually(lambda: driver.log("tenant"))
    assert len(processes_of(directory)) == len(before) + 2


@pytest.mark.slow
@pytest.mark.lasts(15)
def test_an_attached_lab_dies_with_its_killed_owner_beside_a_detached_one_that_lives(tmp_path):
    attached, detached = tmp_path / "attached", tmp_path / ("deep" * 30) / "detached lab"
    with owner(attached, "attached", "up") as first, owner(detached, "detached", "up") as second:
        start_a_pod_with_a_child(attached)
        first.kill()
        second.kill()
        eventually(lambda: not processes_of(attached))

        lab = lifecycle.find(detached)
        driver = Driver(lab)
        assert driver.all(kinds.POD) == []
        with pytest.raises(LabError, match="already running"):
            lifecycle.up(detached)
        with pytest.raises(LabError, match=r"no fault 'typo'.*memory-hook-skipped"):
            lab.inject("typo")
        with pytest.raises(LabError, match="Did you mean cap-halved"):
            lab.inject("cap-half")
        with pytest.raises(LabError, match="breaks the whole cluster, and takes no node"):
            lab.inject("scheduler-down", "gpu-1")
        with pytest.raises(LabError, match="needs a Config, which this lab does not have"):
            lab.inject("kai-missed-cdi")
        lab.inject("probe-hangs")
        with pytest.raises(
            LabError, match="has the fault probe-hangs, and its CUDA library takes one at a time"
        ):
            lab.inject("probe-crashes")
        with pytest.raises(LabError, match=r"no GPU node 'cpu-1'.*gpu-1"):
            lab.inject("memory-hook-skipped", "cpu-1")

        driver.create(python_pod("rehearsed", ""), dry_run=True)
        entries = map(json.loads, lab.audit_log.read_text().splitlines())
        mine = [entry["requestURI"] for entry in entries if entry["user"]["username"] == "lab-admin"]
        assert mine == ["/api/v1/namespaces/default/pods?dryRun=All"]

        (detached / "notes.txt").write_text("mine")
        assert lifecycle.down(detached) is True
        eventually(lambda: not processes_of(detached))
        assert (detached / "notes.txt").read_text() == "mine"
        assert not lab.kubeconfig.exists()
        assert lifecycle.down(detached) is False


@pytest.mark.slow
@pytest.mark.lasts(10)
def test_a_killed_supervisor_leaves_no_process(tmp_path):
    with lifecycle.running(tmp_path) as lab:
        start_a_pod_with_a_child(tmp_path)
        os.kill(int(lab.marker.read_text()), signal.SIGKILL)
        eventually(lambda: not processes_of(tmp_path))
        with pytest.raises(LabError, match="No lab answers"):
            lab.clear_faults()


@pytest.mark.slow
def test_ctrl_c_during_the_start_leaves_no_process(tmp_path):
    with owner(tmp_path, "detached", "Starting the control plane") as process:
        eventually(lambda: (tmp_path / "logs" / "kube-apiserver.log").exists())
        process.send_signal(signal.SIGINT)
        process.wait()
        assert processes_of(tmp_path) == []
        assert not (tmp_path / "state").exists()


def test_a_directory_with_other_files_is_refused_and_untouched(tmp_path):
    (tmp_path / "kubeconfig").write_text("precious")
    with pytest.raises(LabError, match="not a lab's, such as kubeconfig"):
        lifecycle.up(tmp_path)
    with pytest.raises(LabError, match="not a lab's directory"):
        lifecycle.down(tmp_path)
    with pytest.raises(LabError, match="Cannot use"):
        lifecycle.up(tmp_path / "kubeconfig")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("kubeconfig", "precious")]


def test_a_stale_process_id_is_not_signalled(tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        (tmp_path / ".aliquot-lab").write_text(str(bystander.pid))
        assert lifecycle.down(tmp_path) is False
    assert bystander.returncode == 0


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"nodes": []}, "at least one node"),
        ({"nodes": [NodeShape("same"), NodeShape("same")]}, "Two nodes are named same"),
        ({"helm": 2}, "not Helm 2"),
    ],
)
def test_bad_options_are_named(tmp_path, options, complaint):
    with pytest.raises(LabError, match=complaint):
        lifecycle.up(tmp_path, **options)


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"name": "../GPU"}, "not a node name"),
        ({"name": "a", "gpus": -1}, "gpus must be an integer from 0"),
        ({"name": "a", "taints": ["team=ml"]}, "key=value:NoSchedule"),
        ({"name": "a", "host_driver": "latest"}, "not a version"),
    ],
)
def test_bad_node_shapes_are_named(fields, complaint):
    with pytest.raises(LabError, match=complaint):
        NodeShape(**fields)


@pytest.mark.parametrize(
    ("version", "suits"), [("v3.18.4+gd80839c", True), ("v3.9.0", False), ("v4.1.0", False)]
)
def test_a_helm_on_path_is_used_only_if_its_version_suits(tmp_path, monkeypatch, version, suits):
    helm = tmp_path / "helm"
    helm.write_text(f"#!/bin/sh\necho {version}\n")
    helm.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert (binaries.helm(3) == helm) is suits
