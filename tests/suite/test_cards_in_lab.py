"""The memory and isolation checks whose course depends on the scheduler, on tenants or on an exporter."""

import pytest

from aliquot_lab.kube import kinds
from aliquot_lab.shapes import NodeShape
from tests.faults.labs import HAMI
from tests.lab.driver import eventually, kai_pod
from tests.shared_labs import LabSpec
from tests.suite.support import ENFORCERS, site_of

pytestmark = pytest.mark.slow

THREE_CARDS = LabSpec("three-cards", nodes=(NodeShape("cpu-1"), NodeShape("gpu-1", gpus=3)))


def conform(site, *check_ids, wait=(), **variables):
    return site.conform(*(f"--check={each}" for each in check_ids), *wait, **variables)


def scheduler_pods(site):
    names = (pod["metadata"]["name"] for pod in site.driver.all(kinds.POD, "kai-scheduler"))
    return {name for name in names if name.startswith("kai-scheduler-default-")}


@pytest.mark.lasts(60)
@pytest.mark.lab(THREE_CARDS)
def test_nv_fractions_beside_tenants(lab):
    with site_of(lab) as site:
        tenant = site.tenant("quarter", 0.25)
        result = conform(site, "memory.per-device", "memory.metrics", "isolation.sm-sharing-faults")
        switched_off = conform(
            site, "memory.metrics", aliquot_gpu_fractioning_values={"metricsAgent": {"enabled": False}}
        )
        mps_client = {"gpu-fraction": "0.5", "nvidia.com/container.main.gpu-compute.mode": "sm-sharing"}
        site.driver.run(kai_pod("mps-client", mps_client))
        eventually(lambda: site.driver.pod("mps-client")["status"]["phase"] == "Running")
        beside_mps_client = conform(site, "isolation.sm-sharing-faults", "isolation.*-cost")
        site.tenant("whole")
        with_no_idle_card = conform(site, "stack.mode", "isolation.*-cost")
        assert site.is_undisturbed(tenant)

    assert result.having("passed") == {"memory.per-device", "memory.metrics"}
    assert list(result["memory.per-device"]["evidence"]["reached_mib_by_gpu"].values()) == [20060, 20060]
    assert result["memory.metrics"]["evidence"]["reported_mib"] == 3072 + 420
    domain = result["isolation.sm-sharing-faults"]
    assert (domain["outcome"], domain["evidence"]["neighbour_error"]) == ("known_limit", 700)
    assert switched_off.having("not_applicable") == {"memory.metrics"}
    assert "a tenant uses the MPS server" in beside_mps_client["isolation.sm-sharing-faults"]["message"]
    assert "a tenant uses the MPS server" in beside_mps_client["isolation.sm-sharing-cost"]["message"]
    assert "simulated" in beside_mps_client["isolation.time-slicing-cost"]["message"]
    assert (with_no_idle_card.status, len(with_no_idle_card.having("not_applicable"))) == (0, 2)
    assert "no free GPU" in with_no_idle_card["isolation.time-slicing-cost"]["message"]


@pytest.mark.spoils_lab
@pytest.mark.lab(THREE_CARDS)
def test_a_scheduler_that_spreads_must_run_out_of_places_for_the_other_compute_mode(lab):
    values = {"global": {"gpuSharingMode": "NvFractions"}, "scheduler": {"placementStrategy": "spread"}}
    with site_of(lab) as site:
        packing = scheduler_pods(site)
        site.driver.install("kai-scheduler", "v0.18.9", values)
        eventually(lambda: not packing & scheduler_pods(site))
        site.driver.await_kai()
        check = conform(site, "isolation.compute-modes")["isolation.compute-modes"]

    assert (check["outcome"], check["evidence"]["sm_sharing_halves"]) == ("passed", 5)


@pytest.mark.spoils_lab
@pytest.mark.lab(HAMI)
def test_the_isolators_monitor_must_run_if_declared_and_is_known_to_miss_the_probe(lab):
    values = {"monitor": {"enabled": True, "runtimeClassName": "nvidia"}}
    with site_of(lab) as site:
        absent = conform(site, "memory.metrics", aliquot_hami_isolator_values=values)
        site.driver.install(*ENFORCERS["HamiCore"], values, ["--wait"])
        present = conform(
            site, "memory.metrics", wait=["--wait=metrics=1"], aliquot_hami_isolator_values=values
        )
        lab.inject("tenant-over-limit")
        site.tenant("idle", 0.5, nodeSelector={"kubernetes.io/hostname": "gpu-1"})
        audited = conform(site, "audit.card-use", aliquot_hami_isolator_values=values)["audit.card-use"]

    # The card is within its bookings, so only the monitor's accounts can show this tenant.
    assert audited["evidence"]["shared_gpus"] == 1
    assert audited["evidence"]["uncapped_pods"] == ["default/tenant-over-limit"]
    assert absent.having("failed") == present.having("known_limit") == {"memory.metrics"}
