"""Limits and card accounts of the stand-in library, seen through the probe."""

import pytest

from aliquot_lab.cuda import cards
from aliquot_lab.cuda.cards import CONTEXT_MIB, offered_mib
from tests.probe.support import LABEL_MIB, UUIDS, last, resident, run

OVERHEAD_MIB = CONTEXT_MIB + 4  # the context, and the probe's two small buffers
OVERHEAD_UNDER = {"driver": OVERHEAD_MIB, "hami": CONTEXT_MIB + 2}  # HAMi-core counts bytes, not pages


def test_a_card_offers_less_than_its_label_and_charges_the_context(gpu):
    filled = last(gpu(), f"allocate:mib={LABEL_MIB}")
    assert filled["held_mib"] == offered_mib(LABEL_MIB) - OVERHEAD_MIB < LABEL_MIB - OVERHEAD_MIB


@pytest.mark.parametrize("enforcer", ["driver", "hami"])
def test_a_limit_is_reported_and_enforced(gpu, enforcer):
    _, (opened, filled), stderr = run(gpu(limit_mib=5120, enforcer=enforcer), "open", "allocate:mib=6144")
    assert opened["total_mib"] == 5120
    assert (filled["held_mib"], filled["cuda_error"]) == (5120 - OVERHEAD_UNDER[enforcer], 2)
    assert ("HAMI-core ERROR" in stderr) == (enforcer == "hami")


def test_a_limit_is_summed_over_a_container_and_a_killed_process_gives_its_part_back(gpu, tmp_path):
    with resident(gpu("a", limit_mib=5120), tmp_path / "steps") as first:
        first.step("allocate:mib=3072")
        assert last(gpu("a", limit_mib=5120), "allocate:mib=3072")["cuda_error"] == 2
        assert last(gpu("b", limit_mib=5120), "allocate:mib=3072")["cuda_error"] is None
    assert last(gpu("a", limit_mib=5120), "allocate:mib=3072")["cuda_error"] is None


def test_unenforced_reports_the_limit_and_lets_it_be_passed(gpu):
    _, (opened, filled), _ = run(gpu(limit_mib=5120, fault="unenforced"), "open", "allocate:mib=6144")
    assert (opened["total_mib"], filled["held_mib"]) == (5120, 6144)


def test_crash_kills_the_process_without_a_record(gpu):
    status, records, _ = run(gpu(fault="crash"), "open", "allocate:mib=64")
    assert status < 0
    assert [record["step"] for record in records] == ["open"]


def test_a_container_with_no_gpu_sees_none(gpu):
    _, (listed,), _ = run(gpu(visible=[]), "devices")
    assert (listed["ok"], listed["devices"]) == (True, [])


@pytest.mark.parametrize(
    ("enforcer", "fault", "way", "error"),
    [
        ("driver", None, "vmm", 2),
        ("driver", None, "pool", 2),
        ("driver", None, "managed", None),
        ("hami", None, "vmm", 2),
        ("hami", None, "pool", -1),
        ("hami", None, "managed", 2),
        ("driver", "vmm-uncapped", "vmm", None),
        ("driver", "pool-uncapped", "pool", None),
        ("hami", "managed-uncapped", "managed", None),
    ],
)
def test_which_allocators_each_enforcer_caps(gpu, enforcer, fault, way, error):
    environment = gpu(limit_mib=5120, enforcer=enforcer, fault=fault)
    _, (_, filled, _, again), _ = run(
        environment, "open", f"allocate-{way}:mib=6144", "free", "allocate:mib=4096"
    )
    assert (filled["held_mib"], filled["cuda_error"]) == (
        5120 - OVERHEAD_UNDER[enforcer] if error else 6144,
        error,
    )
    assert again["held_mib"] == 4096


@pytest.mark.parametrize(
    ("enforcer", "fault", "before", "is_capped"),
    [
        ("driver", None, [], True),
        ("driver", "limit-in-environment", [], False),
        ("hami", None, [], False),
        ("hami", None, ["open"], True),
        ("hami", None, ["open:process=2", "kill:process=2"], True),
        ("hami", None, ["open:process=2,bare=1", "kill:process=2", "open"], False),
    ],
)
def test_a_cleared_environment_escapes_only_hami_and_only_when_it_comes_first(
    gpu, enforcer, fault, before, is_capped
):
    steps = *before, "open:process=1,bare=1", "allocate:process=1,mib=6144"
    _, records, _ = run(gpu(limit_mib=5120, enforcer=enforcer, fault=fault), *steps)
    assert (records[-1]["cuda_error"] == 2) == is_capped


@pytest.mark.parametrize(("fault", "error"), [(None, 2), ("first-device-only", None)])
def test_each_device_has_its_own_limit(gpu, fault, error):
    steps = "allocate:mib=4096", "open:process=1,device=1", "allocate:process=1,mib=6144"
    second = last(gpu(visible=UUIDS, limit_mib=5120, fault=fault), *steps)
    assert second["cuda_error"] == error
    assert second["held_mib"] >= 5120 - OVERHEAD_MIB


@pytest.mark.parametrize(("reclaims", "error", "status"), [(True, None, -9), (False, 2, None)])
def test_a_borrower_is_killed_for_a_neighbour_within_its_request(gpu, tmp_path, reclaims, error, status):
    bounds = {"request_mib": 18432, "limit_mib": 30720, "reclaims": reclaims}
    with resident(gpu("a", **bounds), tmp_path / "steps") as borrower:
        assert borrower.step("allocate:mib=24576")["cuda_error"] is None
        assert last(gpu("b", **bounds), "allocate:mib=17408")["cuda_error"] == error
        assert (borrower.process.wait(30) if reclaims else borrower.process.poll()) == status


def test_nobody_is_killed_for_another_borrower(gpu, tmp_path):
    with resident(gpu("a", request_mib=18432, limit_mib=30720), tmp_path / "steps") as borrower:
        borrower.step("allocate:mib=24576")
        assert last(gpu("b", request_mib=4096, limit_mib=30720), "allocate:mib=17408")["cuda_error"] == 2
        assert borrower.step("verify")["verified_mib"] == 24576


@pytest.mark.parametrize(
    ("options", "event", "error"),
    [
        ({}, "fault:process=1", None),
        ({}, "kill:process=1", None),
        ({"sm_sharing": True}, "fault:process=1", 700),
        ({"fault": "fault-spreads"}, "fault:process=1", 700),
        ({"fault": "kill-spreads"}, "kill:process=1", 719),
    ],
)
def test_how_far_a_fault_or_a_kill_reaches(gpu, tmp_path, options, event, error):
    with (
        resident(gpu("b", **options), tmp_path / "near") as neighbour,
        resident(gpu("c", UUIDS[1:], **options), tmp_path / "far") as on_another_card,
    ):
        last(gpu("a", **options), "open:process=1", event)
        assert neighbour.step("kernel").get("cuda_error") == error
        assert on_another_card.step("kernel")["ok"]


@pytest.mark.parametrize(("fault", "words"), [(None, 0), ("dirty", 64 * 2**18)])
def test_what_fresh_memory_holds(gpu, fault, words):
    last(gpu("a"), "allocate:mib=64,mark=77")
    assert last(gpu("b", fault=fault), "search:mib=64,mark=77")["marked_words"] == words


def test_usage_counts_living_processes_by_container(gpu, tmp_path):
    with resident(gpu("a"), tmp_path / "steps") as probe:
        probe.step("allocate:mib=100")
        probe.step("open:process=1")
        last(gpu("gone"), "allocate:mib=100")
        assert cards.usage(tmp_path / "cards", UUIDS[0]) == {"a": (100 + 2 * OVERHEAD_MIB) * 2**20}


def test_what_is_occupied_from_outside_is_not_there_to_allocate(gpu, tmp_path):
    cards.occupy(tmp_path / "cards", UUIDS[0], 30000)
    assert last(gpu(), "allocate:mib=20000")["held_mib"] == offered_mib(LABEL_MIB) - 30000 - OVERHEAD_MIB
