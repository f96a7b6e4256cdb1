"""The real libvgpu.so over the stand-in driver. Where the lab's stand-in for it differs, the stand-in is wrong."""

import json
import os
import re
import subprocess
import sys

import pytest

from aliquot_lab.cuda import cards, runtime
from aliquot_lab.shapes import NodeShape
from tests.cluster.fraction_pods import HAMI, BoundHalf, variable
from tests.probe.support import LABEL_MIB, PROBE, UUIDS, hardware_tests, resident, run
from tests.suite.support import installed, only

LIMIT_MIB = 20480
FILL = "allocate:mib=21504"
SECOND_WORKER_FILLS = f"{FILL} free allocate:mib=39000,process=2"

# The steps, and what the last of them holds under the real library.
SCENARIOS = {
    "plain": (f"open {FILL} verify free {FILL}", 20062),
    "vmm": ("open allocate-vmm:mib=21504 free allocate-vmm:mib=21504", 20062),
    "managed": ("open allocate-managed:mib=21504 free allocate-managed:mib=21504", 20062),
    "pool": ("open allocate-pool:mib=21504 free allocate-pool:mib=21504", 20062),
    "named pool": ("open allocate-from-pool:mib=512 free allocate-from-pool:mib=21504", 21504),
    "pool cache": (f"open cache-in-pool:mib=6000 {FILL}", 20062),
    "further contexts": (f"open context context {FILL}", 20062),
    "process started at the limit": (f"open {FILL} open:process=1 memory kill:process=1 {FILL}", 20062),
    "two processes": (f"open allocate:mib=6000 open:process=1 {FILL},process=1", 13644),
    "two devices": (f"open {FILL} open:process=1,device=1 {FILL},process=1", 20062),
    "worker killed": (f"open open:process=1 open:process=2 kill:process=1 {SECOND_WORKER_FILLS}", 39000),
    "worker exited": (f"open open:process=1 open:process=2 exit:process=1 {SECOND_WORKER_FILLS}", 39000),
    "last worker ended": (f"open open:process=2 open:process=1 exit:process=1 {SECOND_WORKER_FILLS}", 19644),
    "two workers replaced by one": (
        "open open:process=1 open:process=2 open:process=3 exit:process=1 exit:process=2 open:process=4 "
        "allocate:mib=30000,process=3",
        30000,
    ),
    "orphan": (f"open open:process=1 allocate:mib=6000,process=1 orphan:process=1 {FILL}", 20062),
    "exec": (
        f"open:process=1 allocate:mib=6000,process=1 exec:process=1 open:process=1 {FILL},process=1",
        20062,
    ),
    "cleared environment first, and dead": (f"open:process=1,bare=1 kill:process=1 open {FILL}", 21504),
    "cleared environment after the first has died": (
        f"open:process=1 kill:process=1 open:process=2,bare=1 {FILL},process=2",
        20062,
    ),
}


def container(folder, library):
    """The environment of a half on two new cards, under this library, or under the stand-in for None."""
    for uuid in UUIDS:
        cards.create_card(folder, uuid, "A100", LABEL_MIB)
    return runtime.environment(folder, UUIDS, "half", limit_mib=LIMIT_MIB, enforcer="hami", libvgpu=library)


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_probe_gets_the_same_answers_from_both(libvgpu, tmp_path, name):
    steps, held_mib = SCENARIOS[name]

    _, real, log = run(container(tmp_path / "real", libvgpu), *steps.split())
    _, stand_in, _ = run(container(tmp_path / "stand-in", None), *steps.split())

    assert "(simulated)" not in log
    assert real == stand_in
    assert real[-1]["held_mib"] == held_mib


@pytest.mark.parametrize("is_real", [True, False])
def test_listing_devices_opens_a_context_for_a_moment(libvgpu, tmp_path, is_real):
    environment = container(tmp_path, libvgpu if is_real else None)

    with resident(environment, tmp_path / "steps", opened=False) as probe:
        probe.step("devices")

        assert b"half" in (tmp_path / UUIDS[0]).read_bytes(), "the container never joined the card"
        assert cards.usage(tmp_path, UUIDS[0]) == {}


@pytest.mark.parametrize(
    ("name", "value", "is_uncapped"),
    [
        ("CUDA_DEVICE_MEMORY_LIMIT_0", "30000m", True),
        ("CUDA_DEVICE_MEMORY_LIMIT_0", "30.5g", True),
        ("CUDA_DEVICE_MEMORY_LIMIT_0", "4096m", False),
        ("CUDA_DEVICE_MEMORY_LIMIT_0", "0", False),
        ("CUDA_DEVICE_MEMORY_LIMIT_0", "lots", False),
        ("CUDA_REDIRECT", "libcuda.so.1", True),
        ("CUDA_REDIRECT", "/missing.so", False),
        ("LD_PRELOAD", "libcuda.so.1 libvgpu.so", False),
    ],
)
def test_the_judgement_of_a_tenants_variable_is_what_the_library_does(
    libvgpu, tmp_path, name, value, is_uncapped
):
    half = BoundHalf(HAMI)
    half.main["env"].append(variable(name, value))

    _, steps, _ = run(container(tmp_path, libvgpu) | {name: value}, "open", FILL)

    assert (steps[-1]["held_mib"] > LIMIT_MIB, half.judge().is_uncapped) == (is_uncapped, is_uncapped)


FORKS_BEFORE_CUDA_STARTS = """
import os, runpy, sys, time
session = runpy.run_path(sys.argv[1])["Session"]()
filled, say_filled = os.pipe()
if (worker := os.fork()) == 0:
    session.run("open"), session.run("allocate:mib=6000"), os.write(say_filled, b"."), time.sleep(60)
os.read(filled, 1), session.run("open")
print(session.run("allocate:mib=21504")["held_mib"])
os.kill(worker, 9)
"""


@pytest.mark.parametrize("is_real", [True, False])
def test_a_worker_forked_before_cuda_starts_shares_the_limit(libvgpu, tmp_path, is_real):
    command = [sys.executable, "-I", "-c", FORKS_BEFORE_CUDA_STARTS, PROBE]
    environment = container(tmp_path, libvgpu if is_real else None)

    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)

    assert done.stdout.split() == ["13644"], done.stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="a PID namespace with its own /proc needs root")
@pytest.mark.parametrize("is_real", [True, False])
@pytest.mark.parametrize(("others", "held_mib"), [(0, 20062), (6, 13644)])
def test_after_a_restart_a_dead_worker_stays_charged_if_its_pid_is_taken(
    libvgpu, tmp_path, is_real, others, held_mib
):
    environment = container(tmp_path, libvgpu if is_real else None) | {"PATH": os.defpath}

    def start_container(script, *steps):
        command = ["unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", f'{script} exec "$@"', "sh"]
        command += [sys.executable, "-I", PROBE, *steps]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60).stdout

    start_container("", "open", "open:process=1", "allocate:mib=6000,process=1")
    log = start_container("sleep 60 & " * others, "open", FILL)

    assert re.findall(r'"held_mib": (\d+)', log) == [str(held_mib)]


def test_the_hardware_tests_prove_its_cap_and_show_the_escape(libvgpu, tmp_path):
    cards.create_card(tmp_path, UUIDS[0], "A100", LABEL_MIB)

    done = hardware_tests(runtime.environment(tmp_path, UUIDS[:1], "host"), tmp_path, f"--libvgpu={libvgpu}")

    assert done.returncode == 0, done.stdout
    measured = json.loads((tmp_path / "reports/gpu-figures.json").read_text())["hami_core"]
    assert (measured["proof"]["cuda_error"], measured["after_worker_kill"]["escaped"]) == (2, True)


def test_each_check_has_the_same_outcome_under_both(libvgpu, tmp_path):
    nodes = [NodeShape("gpu-1", gpus=2)]
    with installed(tmp_path / "stand-in", "HamiCore", nodes=nodes) as site:
        stand_in = site.conform()
    with installed(tmp_path / "real", "HamiCore", nodes=nodes, libvgpu=libvgpu) as site:
        real = site.conform()
        site.tenant("tenant", fraction=0.5)
        tenants_log = site.driver.log("tenant")
        site.lab.inject("hami-library-missing")
        without = site.conform(*only("memory.past-share", "memory.worker-killed"))

    def outcomes(result):
        return {
            check["id"]: (check["outcome"], check["evidence"].get("reached_mib"))
            for check in result.report["checks"]
        }

    assert ("HAMI-core" in tenants_log, "(simulated)]" in tenants_log) == (True, False)
    assert (real.status, real.report["scope"]["enforcement_proved"]) == (0, True)
    assert outcomes(real) == outcomes(stand_in)
    assert outcomes(real)["memory.worker-killed"] == ("known_limit", 21504)
    assert "memory.worker-killed" in real.output[real.output.index("lab: CONFORMANT") :].splitlines()[0]
    assert (without.status, without.having("failed")) == (1, {"memory.past-share", "memory.worker-killed"})
