"""The whole suite against each of the other modes, and against KAI's awkward settings."""

import pytest

from aliquot.kube import kinds
from aliquot_lab.shapes import NodeShape
from tests.suite.support import installed

ONE_GPU = [NodeShape("cpu-1"), NodeShape("gpu-1", gpus=1)]


def test_hami_core_is_conformant_until_its_library_goes_missing(tmp_path):
    with installed(tmp_path, "HamiCore", nodes=ONE_GPU) as site:
        healthy = site.conform()
        site.lab.inject("hami-library-missing")
        broken = site.conform()

    assert (healthy.status, healthy.report["scope"]["enforcement_proved"]) == (0, True)
    assert "left it Pending" in healthy["scheduling.third-half"]["message"]
    assert (broken.status, broken.having("failed")) == (1, {"memory.past-share"})
    assert f"pod {broken['memory.past-share']['evidence']['pod']} allocated 21,504 MiB" in broken.output


def test_non_memory_enforced_is_measured_and_other_claims_about_it_fail(tmp_path):
    values = {"global": {"gpuSharingMode": "NonMemoryEnforced"}, "scheduler": {"placementStrategy": "spread"}}
    with installed(tmp_path, "NonMemoryEnforced", kai_values=values) as site:
        honest = site.conform()
        as_enforced = site.conform("-k", "past_the_share", aliquot_sharing_mode="NvFractions")
        as_disabled = site.conform("-k", "disabled", aliquot_sharing_mode="Disabled")

    assert (honest.status, honest.having("known_limit")) == (0, {"memory.past-share"})
    assert honest["memory.past-share"]["evidence"]["reached_mib"] == 21504
    assert "enforcement not proved; known limits: memory.past-share" in honest.output
    assert (as_enforced.status, as_enforced.having("failed")) == (1, {"memory.past-share"})
    assert (as_disabled.status, as_disabled.having("failed")) == (1, {"admission.disabled-rejects"})


def test_disabled_is_conformant_and_fails_a_claim_that_it_shares(tmp_path):
    with installed(tmp_path, "Disabled") as site:
        honest = site.conform()
        nothing_applies = site.conform("-k", "share")
        as_sharing = site.conform(aliquot_sharing_mode="NonMemoryEnforced")

    assert honest.status == 0
    assert honest.having("passed") == {"admission.disabled-rejects", "scheduling.whole-gpu"}
    assert nothing_applies.status == 10
    assert as_sharing.status == 1
    assert "KAI refused a pod" in as_sharing["scheduling.halves-share"]["message"]


@pytest.mark.parametrize(
    ("kai", "settings", "hazard"),
    [("v0.16.8", {}, "could evict a tenant"), ("v0.17.0", {"clusterAutoscaling": True}, "could buy a node")],
)
def test_no_half_is_left_pending_where_that_is_a_hazard(tmp_path, kai, settings, hazard):
    values = {"global": {"gpuSharing": True, **settings}}
    with installed(tmp_path, "NonMemoryEnforced", kai=kai, kai_values=values) as site:
        tenant = site.tenant("whole")
        result = site.conform("-k", "third")

        assert result["scheduling.third-half"]["outcome"] == "not_applicable"
        assert hazard in result["scheduling.third-half"]["message"]
        assert not [uri for uri in site.writes() if "/pods/extra" in uri]
        assert site.is_undisturbed(tenant)
        assert not site.cluster.list(kinds.POD, "kai-scale-adjust")

        opted_in = site.conform("-k", "third", "--allow-pending")
        assert (opted_in.status, opted_in.having("passed")) == (0, {"scheduling.third-half"})
        assert site.leftovers() == []
