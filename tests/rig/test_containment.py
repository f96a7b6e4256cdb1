"""The rig leaves its host as it found it, however it ends."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.rig import cgroups, keeper
from tests.rig.isolation import GUARDED_SYSCTLS
from tests.rig.lifecycle import ROOT, Rig
from tests.rig.settings import NODE_ADDRESS, SERVICE_CIDR
from tests.rig.sites import wait_for

HOLD_A_RIG = """
import signal, sys
from pathlib import Path
from tests.rig import lifecycle, settings
with lifecycle.running(Path(sys.argv[1]), settings.Settings(sys.argv[2])):
    signal.pause()
"""
NODE_FOLDERS = ("/etc/kubernetes", "/usr/libexec/kubernetes", "/var/lib/kubelet", "/run/containerd")


def host_state():
    return {
        "sysctls": {name: Path("/proc/sys", name).read_text() for name in GUARDED_SYSCTLS},
        "folders": [folder for folder in NODE_FOLDERS if Path(folder).exists()],
        "links": sorted(link.name for link in Path("/sys/class/net").iterdir()),
        "mounts": Path("/proc/self/mounts").read_text(),
    }


def processes_in(cgroup):
    found = []
    for file in Path("/proc").glob("[0-9]*/cgroup"):
        with suppress(OSError):
            if f"/{cgroup}" in file.read_text():
                found.append(file.parent.name)
    return found


@contextmanager
def python(*arguments):
    with subprocess.Popen([sys.executable, *arguments], cwd=ROOT, start_new_session=True) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def vanishing(rig):
    """Demand that the running rig is gone soon after the block."""
    cgroup = keeper.cgroup_name(keeper.running(rig))
    assert processes_in(cgroup)
    yield
    wait_for("the rig to end", lambda: not keeper.running(rig) and not rig.state.exists())
    assert processes_in(cgroup) == []
    assert list(cgroups.ROOT.rglob(cgroup)) == []


def test_a_rig_has_no_way_out_and_dies_with_its_killed_owner(settings, tmp_path):
    before, rig = host_state(), Rig(tmp_path)
    with python("-c", HOLD_A_RIG, tmp_path, settings.upstream) as owner:
        wait_for("the rig to start", lambda: rig.ready.exists() or owner.poll())
        assert host_state() == before
        routes = json.loads(subprocess.check_output(rig.command("ip", "--json", "route")))
        assert [route["dst"] for route in routes] == [SERVICE_CIDR]

        (node,) = json.loads(subprocess.check_output(rig.command("kubectl", "get", "nodes", "-ojson")))[
            "items"
        ]
        assert node["status"]["addresses"][0]["address"] == NODE_ADDRESS
        # Only the operands may bring these.
        assert not [
            key for key in (*node["metadata"]["labels"], *node["status"]["capacity"]) if "nvidia" in key
        ]

        with vanishing(rig):
            owner.kill()
    assert host_state() == before


def test_ctrl_c_during_the_start_leaves_nothing(settings, tmp_path):
    before, rig = host_state(), Rig(tmp_path)
    with python("-m", "tests.rig", "up", "--dir", tmp_path, "--upstream", settings.upstream) as command:
        wait_for("containerd to start", lambda: (rig.logs / "containerd.log").exists() or command.poll())
        with vanishing(rig):
            os.killpg(command.pid, signal.SIGINT)
        assert command.wait() == 130
    assert host_state() == before
