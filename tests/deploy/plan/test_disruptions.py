"""What a plan would do to tenants, and the consent that each disruption needs."""

import pytest

from aliquot.deploy.plan.model import Action
from aliquot.kube import kinds
from aliquot.model.finding import Level
from tests.naming import names

OLD_STACK = {"pins": "2026-08", "sharing_mode": "NonMemoryEnforced"}
NEW_DRIVER = "615.71.09"
POLICY = (kinds.CLUSTER_POLICY, "cluster-policy")


def listed(site, key):
    """Return what each line of a disruption's details lists, without the label before it."""
    (disruption,) = (each for each in site.plan().disruptions if each.key == key)
    return [line.partition(": ")[2] for line in disruption.details]


def test_a_change_of_mode_under_fraction_pods_needs_consent_for_that_very_mode(site):
    site.install().declare(sharing_mode="HamiCore")
    assert site.consent_needed() == {}
    site.add_tenant("trainer", fraction="0.5")
    assert site.consent_needed() == {"mode_change": "HamiCore"}
    assert listed(site, "mode_change") == ["default/trainer"]

    site.declare(sharing_mode="HamiCore", allow={"mode_change": "NvFractions"})
    assert site.blockers() == ["consent"]
    site.declare(sharing_mode="HamiCore", allow={"mode_change": "HamiCore"})
    assert site.blockers() == []


def test_a_driver_change_names_the_nodes_and_the_pods_that_die(site):
    site.install(**OLD_STACK).add_tenant("notebook")
    site.declare(**OLD_STACK, driver_version=NEW_DRIVER)

    assert site.consent_needed() == {"driver_restart": NEW_DRIVER}
    plan = site.preflight(check_mode=True, with_charts=False)[1].plan
    (restart,) = site.plan().disruptions
    nodes, dying, without_a_controller = listed(site, "driver_restart")
    assert (nodes, dying, without_a_controller) == ("gpu-1", "default/notebook", "default/notebook")
    assert names(restart.summary, "1 node")
    assert all(line in plan for line in (restart.summary, *restart.details))


@pytest.mark.parametrize(
    ("old", "new", "is_certain"),
    [("v26.7.1", "v26.7.2", False), ("v26.3.3", "v26.7.0", True)],
    ids=["within a line", "to the next line"],
)
def test_a_restart_of_the_same_driver_has_its_reason_and_says_whether_it_is_certain(
    site, old, new, is_certain
):
    stack = OLD_STACK | {"driver_version": NEW_DRIVER}
    site.install(**stack, gpu_operator_version=old).add_tenant("notebook")
    site.declare(**stack, gpu_operator_version=new)

    (restart,) = site.plan().disruptions
    assert names(restart.summary, new, f"stays {NEW_DRIVER}", "label")
    assert ["may" in text for text in (restart.summary, restart.details[1])] == [not is_certain] * 2
    assert site.consent_needed() == {"driver_restart": NEW_DRIVER}


def test_the_plan_warns_of_the_renamed_dcgm_metrics_only_on_the_way(site):
    site.install().declare(pins="2026-12")
    warning = site.finding("upgrade-hazard")
    assert (warning.level, "DCGM_FI_DEV_FB_USED_BYTES" in warning.message) == (Level.WARNING, True)
    (restart,) = site.plan().disruptions
    assert "stays" not in restart.summary
    assert names(restart.details, "NvFractions", "no limit")
    site.install(pins="2026-12", allow={"driver_restart": "620.70.06"})
    assert site.findings() == []


def add_dra_pod(site, name, *, node="gpu-1", from_template=False, **device):
    metadata = {"name": name, "namespace": "default"}
    allocation = {"devices": {"results": [{"driver": "gpu.nvidia.com", "device": "gpu-0"} | device]}}
    claim = {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim", "metadata": metadata, "spec": {}}
    named = [{"name": "gpu", "resourceClaimName": name}]
    spec = {
        "nodeName": node,
        "containers": [{"name": "work", "image": "example.com/trainer:1"}],
        "resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "one"}] if from_template else named,
    }
    status = {"phase": "Running", "resourceClaimStatuses": named if from_template else []}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": status}
    site.add(claim | {"status": {"allocation": allocation}}, pod)


@pytest.mark.parametrize(
    ("pins", "may_read_claims", "expected"),
    [
        ("2026-08", True, ["default/direct, default/templated"]),
        ("2026-08", False, ["default/direct, default/monitor, default/nic, default/templated"]),
        ("2026-06", True, []),
    ],
    ids=["v26.7", "unreadable claims", "v26.3"],
)
def test_a_driver_change_names_the_dra_pods_that_the_operator_evicts(site, pins, may_read_claims, expected):
    stack = OLD_STACK | {"pins": pins}
    site.install(**stack).declare(**stack, driver_version=NEW_DRIVER)
    add_dra_pod(site, "direct")
    add_dra_pod(site, "templated", from_template=True)
    add_dra_pod(site, "monitor", adminAccess=True)
    add_dra_pod(site, "nic", driver="dra.example.com")
    add_dra_pod(site, "elsewhere", node="cpu-1")
    if not may_read_claims:
        site.deny("list", "resourceclaims.resource.k8s.io")

    assert listed(site, "driver_restart") == ["gpu-1", "none", *expected]


def test_the_playbook_shows_the_line_of_consent_to_add_and_writes_nothing(site):
    site.install(**OLD_STACK).declare(**OLD_STACK, driver_version=NEW_DRIVER)
    assert 'aliquot_allow: {driver_restart: "615.71.09"}' in site.refused()


def test_resuming_a_paused_driver_upgrade_needs_consent(site):
    site.install().edit(*POLICY, {"spec": {"driver": {"upgradePolicy": {"autoUpgrade": False}}}})
    assert list(site.consent_needed()) == ["driver_restart"]
    assert "paused driver upgrades resume" in site.plan().disruptions[0].summary


def test_spent_consent_does_not_approve_undoing_a_hand_edit_of_the_driver(site):
    site.install(**OLD_STACK)
    site.install(**OLD_STACK, driver_version=NEW_DRIVER, allow={"driver_restart": NEW_DRIVER})
    assert not site.has_work()
    site.edit(*POLICY, {"spec": {"driver": {"version": "620.70.06"}}})
    assert site.consent_needed()["driver_restart"].startswith(f"{NEW_DRIVER}+")


def test_a_disruption_budget_blocks_a_driver_restart(site):
    site.install(**OLD_STACK).add_tenant("notebook")
    selector = {"matchLabels": {"kai.scheduler/queue": "default-queue"}}
    budget = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "spec": {"selector": selector}}
    site.add(budget | {"metadata": {"name": "stay", "namespace": "default"}})
    site.declare(**OLD_STACK, driver_version=NEW_DRIVER, allow={"driver_restart": NEW_DRIVER})
    assert site.blockers() == ["driver-eviction"]
    assert site.finding("driver-eviction", check_mode=True).level is Level.WARNING


def test_taking_kai_back_is_a_reinstall_that_needs_consent(site):
    site.install(**OLD_STACK).declare(**OLD_STACK, kai_scheduler_version="v0.16.8")
    step = site.plan().steps["kai_scheduler"]
    assert (step.action, step.reinstalls) == (Action.UPGRADE, True)
    assert site.consent_needed() == {"kai_downgrade": "v0.16.8"}


def test_moving_the_reservation_namespace_under_fraction_pods_is_refused(site):
    site.install(**OLD_STACK).add_tenant("trainer", fraction="0.5")
    labels = {"app": "kai-resource-reservation", "runai-gpu-group": "1"}
    site.add_tenant("gpu-reservation-gpu-1-a", namespace="kai-resource-reservation")
    site.edit(
        kinds.POD, "gpu-reservation-gpu-1-a", {"metadata": {"labels": labels}}, "kai-resource-reservation"
    )
    values = {"global": {"resourceReservation": {"namespace": "elsewhere"}}}
    site.declare(**OLD_STACK, kai_scheduler_values=values)
    assert site.blockers() == ["reservation-namespace"]
    assert "default/trainer" in site.finding("reservation-namespace").message
