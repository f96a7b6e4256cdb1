"""The probe on whatever libcuda.so.1 the loader finds. Needs pytest and an idle GPU 0, nothing else.

Some tests fill the card for a moment and one makes a kernel fault (Xid 31 in the kernel's log), so use
a GPU that nobody else is using.
"""

import re

import pytest


def test_the_device_has_a_uuid_a_name_and_memory(device):
    assert re.fullmatch(r"GPU-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", device["uuid"])
    assert device["name"]
    assert 0 < device["free_mib"] < device["total_mib"]
    assert device["cuda_version"] >= 11040


def test_a_kernel_computes(run):
    assert run("open", "kernel")[1]["computed"]


def test_an_allocation_is_written_verified_and_given_back(run):
    _, before, allocated, holding, verified, freed, after = run(
        "open", "memory", "allocate:mib=1030", "memory", "verify", "free", "memory"
    )
    assert (allocated["allocated_mib"], allocated["cuda_error"]) == (1030, None)
    assert before["free_mib"] - holding["free_mib"] >= 1030
    assert (verified["verified_mib"], verified["wrong_words"]) == (1030, 0)
    assert freed["freed_mib"] == 1030
    assert after["free_mib"] - holding["free_mib"] >= 1030


def test_more_than_the_card_is_refused_with_error_2_and_the_probe_carries_on(run, device, figures):
    _, filled, verified, _, again = run(
        "open", f"allocate:mib={device['total_mib'] + 1024}", "verify", "free", "allocate:mib=64"
    )
    figures["driver"]["whole_card"] = {key: filled[key] for key in ("held_mib", "cuda_error")}
    assert (filled["cuda_error"], filled["cuda_error_name"]) == (2, "CUDA_ERROR_OUT_OF_MEMORY")
    assert device["free_mib"] - 512 <= filled["held_mib"] <= device["total_mib"]
    assert (verified["verified_mib"], verified["wrong_words"]) == (filled["held_mib"], 0)
    assert again["allocated_mib"] == 64


def test_two_probes_share_the_card_and_one_keeps_its_data(run, device, resident):
    step = resident()
    assert step("open")["uuid"] == device["uuid"]
    assert step("allocate:mib=256")["held_mib"] == 256
    other, allocated = run("open", "allocate:mib=256")
    assert (other["uuid"], allocated["held_mib"]) == (device["uuid"], 256)
    verified = step("verify")
    assert (verified["verified_mib"], verified["wrong_words"]) == (256, 0)


def test_devices_are_listed_without_opening_one(run, device):
    assert run("devices")[0]["devices"] == device["devices"]


@pytest.mark.parametrize("way", ["vmm", "pool", "from-pool", "managed"])
def test_each_allocator_writes_verifies_and_gives_back(run, way):
    _, before, allocated, verified, _, after = run(
        "open", "memory", f"allocate-{way}:mib=1030", "verify", "free", "memory"
    )
    assert (allocated["allocated_mib"], allocated["cuda_error"]) == (1030, None)
    assert (verified["verified_mib"], verified["wrong_words"]) == (1030, 0)
    assert after["free_mib"] > before["free_mib"] - 256


def test_a_child_with_a_bare_environment_finds_the_same_device(run, device):
    assert run("open:process=1,bare=1")[0]["uuid"] == device["uuid"]


def test_a_killed_childs_memory_comes_back_without_its_pattern(run):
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
def test_the_probe_computes_through_a_childs_mishap(run, event):
    parent = "open", "allocate:mib=256", "compute"
    child = "open:process=1", "allocate:process=1,mib=256", "compute:process=1"
    *_, verified = run(*parent, *child, f"{event}:process=1", "verify")
    assert (verified["verified_mib"], verified["wrong_words"]) == (256, 0)


def test_a_kernel_fault_is_error_700_and_ends_the_context(run, figures):
    _, faulted, afterwards = run("open", "fault", "kernel")
    figures["driver"]["fault_error"] = faulted["cuda_error"]
    assert (faulted["cuda_error"], faulted["cuda_error_name"]) == (700, "CUDA_ERROR_ILLEGAL_ADDRESS")
    assert (afterwards["ok"], afterwards["cuda_error"]) == (False, 700)


# What the checks of the limit, and the stand-in driver, take a card to do.


def taken_mib(step, *steps):
    """Return by how much these steps lower the card's free memory, as the probe's first process sees it."""
    before = step("memory")["free_mib"]
    for each in steps:
        step(each)
    return before - step("memory")["free_mib"]


@pytest.fixture
def opened(resident):
    step = resident()
    step("open")
    return step


def test_a_context_costs_less_than_the_checks_allow_and_more_than_they_can_overlook(opened, figures):
    costs = {
        "process_mib": taken_mib(opened, "open:process=1"),
        "further_context_mib": taken_mib(opened, "context"),
    }
    figures["driver"] |= costs
    assert all(64 < mib <= 1024 for mib in costs.values()), costs


def test_a_pool_keeps_what_it_is_told_to(opened, figures):
    kept_mib = figures["driver"]["pool_kept_of_1024_mib"] = taken_mib(opened, "cache-in-pool:mib=1024")
    assert kept_mib >= 1024


def test_a_forked_worker_keeps_its_dead_parents_memory_until_it_ends(opened, figures):
    parent = "open:process=1", "allocate:process=1,mib=1024", "orphan:process=1"
    kept_mib = figures["driver"]["orphan_kept_of_1024_mib"] = taken_mib(opened, *parent)
    assert kept_mib >= 1024
    assert taken_mib(opened, "kill:process=1", "kernel") <= -1024


@pytest.mark.parametrize("ending", ["exit", "exec"])
def test_a_process_gives_its_memory_back_when_its_program_ends(opened, figures, ending):
    worker = "open:process=1", "allocate:process=1,mib=1024", f"{ending}:process=1"
    then = ["devices:process=1"] if ending == "exec" else []  # which the new program answers
    left_mib = figures["driver"][f"left_after_{ending}_mib"] = taken_mib(opened, *worker, *then, "kernel")
    assert left_mib < 256
