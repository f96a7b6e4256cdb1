"""What the suite does on a crowded node, where that depends on the scheduler's choices."""

import re

import pytest

from aliquot_lab.kube import kinds
from tests.faults.tenants import evictions
from tests.lab.driver import eventually, kai_pod
from tests.shared_labs import NV_FRACTIONS
from tests.suite.support import only

pytestmark = pytest.mark.lab(NV_FRACTIONS)

TWO_GPU_CHECKS = ("scheduling.multi-device", "memory.per-device")


def test_the_proof_avoids_the_fuller_card_whose_tenant_may_burst(site):
    keys = {"request": "30Gi", "limit": "39Gi"}
    burstable = {f"nvidia.com/container.main.gpu-memory.{bound}": size for bound, size in keys.items()}
    site.driver.run(kai_pod("burster", burstable, allocate=36 * 1024))
    eventually(lambda: site.driver.report("burster"))
    steady = site.tenant("steady", 0.6)

    result = site.conform(*only("memory.past-share"))

    evidence = result["memory.past-share"]["evidence"]
    assert (result.status, evidence["beside_tenants"]) == (0, True)
    assert evidence["gpu_uuid"] in site.driver.report("steady")["gpus"]
    assert site.driver.get(kinds.POD, "burster", "default")["status"]["phase"] == "Running"
    assert (site.is_undisturbed(steady), evictions(site.driver)) == (True, [])


def test_with_one_free_gpu_the_message_gives_the_flags_that_make_the_run_complete(site):
    site.tenant("whole")
    checks = only(*TWO_GPU_CHECKS, "scheduling.whole-gpu")

    incomplete = site.conform(*checks)
    flags = re.search("`(--skip .*?)`", incomplete.output)[1].split()
    skipping = site.conform(*checks, *flags)

    assert (incomplete.status, incomplete.having("untested")) == (10, set(TWO_GPU_CHECKS))
    assert (skipping.status, skipping.having("passed")) == (0, {"scheduling.whole-gpu"})
