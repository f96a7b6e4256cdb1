"""The suite against each of the other modes, and against KAI's awkward settings."""

import pytest

from aliquot.kube import kinds
from aliquot_lab.shapes import NodeShape
from tests.lab.driver import eventually
from tests.shared_labs import DISABLED
from tests.suite.full_run import expected_outcomes, not_passed
from tests.suite.support import installed, only

pytestmark = pytest.mark.slow

ONE_GPU = [NodeShape("cpu-1"), NodeShape("gpu-1", gpus=1)]
LEAVE_A_POD_PENDING = [
    f"scheduling.{name}" for name in ("third-half", "gang", "queue-limit", "non-preemptible-quota")
]


@pytest.mark.lasts(130)
def test_hami_core_on_a_single_gpu_is_conformant(tmp_path):
    with installed(tmp_path, "HamiCore", nodes=ONE_GPU) as site:
        result = site.conform()

    assert (result.status, result.report["scope"]["enforcement_proved"]) == (0, True)
    assert result["scheduling.third-half"]["evidence"]["scheduler_said"]
    need_two_gpus = dict.fromkeys(["scheduling.multi-device", "memory.per-device"], "not_applicable")
    assert not_passed(result.report) == expected_outcomes("HamiCore") | need_two_gpus


@pytest.mark.lasts(150)
def test_non_memory_enforced_with_spreading_is_measured_and_other_claims_about_it_fail(tmp_path):
    values = {"global": {"gpuSharingMode": "NonMemoryEnforced"}, "scheduler": {"placementStrategy": "spread"}}
    with installed(tmp_path, "NonMemoryEnforced", kai_values=values) as site:
        honest = site.conform()
        as_enforced = site.conform(
            *only("memory.past-share", "stack.mode"), aliquot_sharing_mode="NvFractions"
        )
        as_disabled = site.conform(*only("admission.*"), aliquot_sharing_mode="Disabled")

    assert (honest.status, honest["memory.past-share"]["outcome"]) == (0, "known_limit")
    assert not honest.report["scope"]["enforcement_proved"]
    assert honest["memory.past-share"]["evidence"]["reached_mib"] == 21504
    assert honest["memory.past-share"]["message"] in honest.output
    assert (as_enforced.status, as_enforced.having("failed")) == (1, {"memory.past-share", "stack.mode"})
    assert (as_disabled.status, as_disabled.having("failed")) == (1, {"admission.disabled-rejects"})


@pytest.mark.lab(DISABLED)
def test_disabled_is_conformant_and_fails_a_claim_that_it_shares(site):
    honest = site.conform()
    nothing_applies = site.conform(*only("memory.past-share"))
    as_sharing = site.conform("--profile=smoke", aliquot_sharing_mode="NonMemoryEnforced")

    assert honest.status == 0
    assert honest.having("passed") >= {"admission.disabled-rejects", "scheduling.whole-gpu", "stack.mode"}
    assert nothing_applies.status == 10
    assert as_sharing.status == 1
    assert "KAI refused a pod" in as_sharing["scheduling.halves-share"]["message"]


@pytest.mark.lasts(50)
def test_before_the_preemption_delay_no_pod_is_left_pending_beside_a_tenant(tmp_path):
    with installed(
        tmp_path, "NonMemoryEnforced", kai="v0.16.8", kai_values={"global": {"gpuSharing": True}}
    ) as site:
        tenant = site.tenant("whole")

        result = site.conform("--opt-in=pending", *only(*LEAVE_A_POD_PENDING))

        assert result.having("not_applicable") == set(LEAVE_A_POD_PENDING)
        assert all("could evict a tenant" in result[check]["message"] for check in LEAVE_A_POD_PENDING)
        assert site.is_undisturbed(tenant)


@pytest.mark.lasts(60)
def test_where_the_scale_adjuster_runs_a_pod_is_left_pending_only_on_request(tmp_path):
    values = {"global": {"gpuSharing": True, "clusterAutoscaling": True}}
    with installed(tmp_path, "NonMemoryEnforced", kai="v0.17.0", kai_values=values, nodes=ONE_GPU) as site:
        eventually(lambda: site.cluster.get(kinds.DEPLOYMENT, "node-scale-adjuster", "kai-scheduler"))

        cautious = site.conform(*only(*LEAVE_A_POD_PENDING))
        assert cautious.having("not_applicable") == set(LEAVE_A_POD_PENDING)
        assert "/kai-scale-adjust/pods" not in site.lab.audit_log.read_text()

        opted_in = site.conform("--opt-in=pending", *only(*LEAVE_A_POD_PENDING))
        assert (opted_in.status, opted_in.having("passed")) == (0, set(LEAVE_A_POD_PENDING))
        assert site.leftovers() + site.cluster.list(kinds.POD, "kai-scale-adjust") == []


def test_under_kai_0_19_each_form_of_a_limit_is_proved(tmp_path):
    with installed(tmp_path, "NvFractions", kai="v0.19.0", nodes=ONE_GPU) as site:
        result = site.conform(*only("memory.burst", "admission.*"), aliquot_kai_scheduler_version="v0.19.0")

    assert (result.status, result["memory.burst"]["outcome"]) == (0, "passed"), result.output
    assert result["memory.burst"]["evidence"]["annotations"].keys() == {"gpu-fraction", "gpu-fraction.limit"}
