"""Limits and card accounts of the stand-in library, seen through the probe."""

import pytest

from aliquot_lab.cuda.cards import CONTEXT_MIB, offered_mib
from tests.probe.support import LABEL_MIB, last, resident, run

OVERHEAD_MIB = CONTEXT_MIB + 4  # the context, and the probe's two small buffers


def test_a_card_offers_less_than_its_label_and_charges_the_context(gpu):
    filled = last(gpu(), f"allocate:mib={LABEL_MIB}")
    assert filled["held_mib"] == offered_mib(LABEL_MIB) - OVERHEAD_MIB < LABEL_MIB - OVERHEAD_MIB


@pytest.mark.parametrize("enforcer", ["driver", "hami"])
def test_a_limit_is_reported_and_enforced(gpu, enforcer):
    _, (opened, filled), stderr = run(gpu(limit_mib=5120, enforcer=enforcer), "open", "allocate:mib=6144")
    assert opened["total_mib"] == 5120
    assert (filled["held_mib"], filled["cuda_error"]) == (5120 - OVERHEAD_MIB, 2)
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


def test_a_container_with_no_gpu_gets_no_library(gpu):
    assert gpu(visible=[]) == {}
