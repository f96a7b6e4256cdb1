"""The probe on whatever libcuda.so.1 the loader finds. Needs pytest and 2 GiB free on GPU 0, nothing else.

One test fills the card for a moment and one makes a kernel fault (Xid 31 in the kernel's log), so use
a GPU that nobody else is using.
"""

import json
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

PROBE = [sys.executable, "-I", str(Path(__file__).parents[2] / "conformance/probe/probe.py")]
RECORD = re.compile(r"ALIQUOT-PROBE (\{\"index\".*\}) END")


def run(*steps):
    output = subprocess.run([*PROBE, "--deadline=120", *steps], capture_output=True, text=True)
    records = [json.loads(text) for text in RECORD.findall(output.stdout)]
    assert len(records) == len(steps), output.stdout + output.stderr
    return records


@contextmanager
def resident(steps_file):
    """A probe that stays, and a function that gives it one more step."""
    command = [*PROBE, "--deadline=120", f"--steps-file={steps_file}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:

        def step(text):
            with steps_file.open("a") as file:
                file.write(f"{text}\n")
            return json.loads(next(filter(None, map(RECORD.search, process.stdout)))[1])

        try:
            yield step
        finally:
            process.terminate()


@pytest.fixture(scope="module", autouse=True)
def device():
    (opened,) = run("open")
    if opened.get("error") == "no_driver" or opened.get("cuda_error") in (34, 100):  # a stub; no device
        pytest.skip(f"no GPU: {opened['message']}")
    assert opened["ok"], opened
    return opened


def test_the_device_has_a_uuid_a_name_and_memory(device):
    assert re.fullmatch(r"GPU-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", device["uuid"])
    assert device["name"]
    assert 0 < device["free_mib"] < device["total_mib"]
    assert device["cuda_version"] >= 11040


def test_a_kernel_computes():
    assert run("open", "kernel")[1]["computed"]


def test_an_allocation_is_written_verified_and_given_back():
    _, before, allocated, holding, verified, freed, after = run(
        "open", "memory", "allocate:mib=1030", "memory", "verify", "free", "memory"
    )
    assert (allocated["allocated_mib"], allocated["cuda_error"]) == (1030, None)
    assert before["free_mib"] - holding["free_mib"] >= 1030
    assert (verified["verified_mib"], verified["wrong_words"]) == (1030, 0)
    assert freed["freed_mib"] == 1030
    assert after["free_mib"] - holding["free_mib"] >= 1030


def test_more_than_the_card_is_refused_with_error_2_and_the_probe_carries_on(device):
    _, filled, verified, _, again = run(
        "open", f"allocate:mib={device['total_mib'] + 1024}", "verify", "free", "allocate:mib=64"
    )
    assert (filled["cuda_error"], filled["cuda_error_name"]) == (2, "CUDA_ERROR_OUT_OF_MEMORY")
    assert device["free_mib"] - 512 <= filled["held_mib"] <= device["total_mib"]
    assert (verified["verified_mib"], verified["wrong_words"]) == (filled["held_mib"], 0)
    assert again["allocated_mib"] == 64


def test_two_probes_share_the_card_and_one_keeps_its_data(device, tmp_path):
    with resident(tmp_path / "steps") as step:
        assert step("open")["uuid"] == device["uuid"]
        assert step("allocate:mib=256")["held_mib"] == 256
        other, allocated = run("open", "allocate:mib=256")
        assert (other["uuid"], allocated["held_mib"]) == (device["uuid"], 256)
        verified = step("verify")
    assert (verified["verified_mib"], verified["wrong_words"]) == (256, 0)


def test_devices_are_listed_without_opening_one(device):
    assert run("devices")[0]["devices"] == device["devices"]


@pytest.mark.parametrize("way", ["vmm", "pool", "managed"])
def test_each_allocator_writes_verifies_and_gives_back(way):
    _, before, allocated, verified, _, after = run(
        "open", "memory", f"allocate-{way}:mib=1030", "verify", "free", "memory"
    )
    assert (allocated["allocated_mib"], allocated["cuda_error"]) == (1030, None)
    assert (verified["verified_mib"], verified["wrong_words"]) == (1030, 0)
    assert after["free_mib"] > before["free_mib"] - 256


def test_a_child_with_a_bare_environment_finds_the_same_device(device):
    assert run("open:process=1,bare=1")[0]["uuid"] == device["uuid"]


def test_a_killed_childs_memory_comes_back_without_its_pattern():
    *_, killed, searched = run(
        "open",
        "open:process=1",
        "allocate:process=1,mib=512,mark=77",
        "kill:process=1",
        "search:mib=512,mark=77",
    )
    assert killed["status"] == -9
    assert (searched["searched_mib"], searched["marked_words"]) == (512, 0)


@pytest.mark.parametrize("event", ["kill", "fault"])
def test_the_probe_computes_through_a_childs_mishap(event):
    parent = "open", "allocate:mib=256", "compute"
    child = "open:process=1", "allocate:process=1,mib=256", "compute:process=1"
    *_, verified = run(*parent, *child, f"{event}:process=1", "verify")
    assert (verified["verified_mib"], verified["wrong_words"]) == (256, 0)


def test_a_kernel_fault_is_error_700_and_ends_the_context():
    _, faulted, afterwards = run("open", "fault", "kernel")
    assert (faulted["cuda_error"], faulted["cuda_error_name"]) == (700, "CUDA_ERROR_ILLEGAL_ADDRESS")
    assert (afterwards["ok"], afterwards["cuda_error"]) == (False, 700)
