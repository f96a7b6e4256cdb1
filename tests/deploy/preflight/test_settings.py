"""The rules about versions, values and charts, which refuse an inventory on any cluster."""

import pytest

from aliquot.kube import kinds
from aliquot.model.finding import Level

HARDENED = {"name": "ACCEPT_NVIDIA_VISIBLE_DEVICES_ENVVAR_WHEN_UNPRIVILEGED", "value": False}
SLICES_EVERYWHERE = {"config": {"default": "all", "data": {"all": "replicas: 4"}}}
REFUSED = {
    "an-old-driver": ({"driver_version": "595.91.07"}, "mode-versions"),
    "an-old-operator": ({"gpu_operator_version": "v26.7.0"}, "mode-versions"),
    "an-old-toolkit": ({"gpu_operator_values": {"toolkit": {"version": "v1.20.0"}}}, "operand-versions"),
    "a-known-fault": (
        {"pins": "2026-06", "sharing_mode": "Disabled", "gpu_operator_version": "v26.3.1"},
        "known-bad-version",
    ),
    "a-hardened-toolkit": ({"gpu_operator_values": {"toolkit": {"env": [HARDENED]}}}, "gpu-delivery"),
    "a-runtime-class-that-nri-removes": (
        {
            "gpu_operator_values": {"cdi": {"nriPluginEnabled": True}},
            "kai_scheduler_values": {"admission": {"gpuFractionRuntimeClassName": "nvidia"}},
        },
        "runtime-class",
    ),
    "slices-by-default": ({"gpu_operator_values": {"devicePlugin": SLICES_EVERYWHERE}}, "double-sharing"),
    "no-feature-discovery": (
        {"sharing_mode": "Disabled", "gpu_operator_values": {"gfd": {"enabled": False}}},
        "gpu-memory-label",
    ),
    "nothing-to-verify": ({"gpu_operator_ownership": "verify"}, "verified-component"),
    "no-helm": ({"helm": "no-such-helm"}, "helm-version"),
}


@pytest.mark.parametrize(("variables", "rule"), REFUSED.values(), ids=REFUSED)
def test_settings_that_cannot_work_are_refused(bare, variables, rule):
    bare.declare(**variables)
    assert rule in bare.blockers()


@pytest.mark.parametrize("case", sorted(REFUSED.keys() - {"nothing-to-verify"}))
def test_validate_finds_them_with_no_cluster(user, case):
    variables, rule = REFUSED[case]
    severity = "warning" if case == "no-helm" else "error"
    assert any(
        line.startswith(f"{severity}: [{rule}]") for line in user.problems(node_image="standard", **variables)
    )
    assert (
        not any(f"[{rule}]" in line for line in user.problems(**variables, waive={rule: "known"}))
        or case == "no-helm"
    )


def test_a_manifest_given_as_values_is_named_by_preflight_too(bare):
    release = {
        "apiVersion": "helm.cattle.io/v1",
        "kind": "HelmChart",
        "spec": {"valuesContent": "gfd: {enabled: true}"},
    }
    bare.declare(gpu_operator_values=release)
    assert "spec.valuesContent" in bare.finding("charts", with_charts=True).next_step


def test_a_default_queue_is_judged_as_it_is_on_the_cluster(site):
    site.install().declare(queues=[{"name": "vision", "parent": "default-parent-queue", "gpu": {"quota": 1}}])
    assert site.finding("queue-guarantee").objects == ("default-parent-queue",)
    quotas = {"gpu": {"quota": 1}, "cpu": {"quota": -1}, "memory": {"quota": -1}}
    site.edit(kinds.QUEUE, "default-parent-queue", {"spec": {"resources": quotas}})
    assert "queue-guarantee" not in {each.id for each in site.findings()}


def test_a_missing_helm_is_reported_once_although_the_charts_need_it_too(bare):
    bare.declare(helm="no-such-helm")
    assert bare.blockers(with_charts=True) == ["helm-version"]


def test_each_chart_of_an_untrusted_registry_is_a_blocker(bare):
    bare.declare(registry_ca_file=None)
    assert bare.blockers(with_charts=True) == ["charts"] * 3


def test_values_that_the_chart_does_not_read_are_named(bare):
    values = {"scheduler": {"placementStratgy": "spread"}, "global": {"nodeSelector": {"any": "label"}}}
    bare.declare(kai_scheduler_values=values)
    finding = bare.finding("charts", with_charts=True)
    assert finding.level is Level.WARNING
    assert "scheduler.placementStratgy" in finding.message
    assert "placementStrategy" in finding.next_step


@pytest.mark.parametrize(
    ("pins", "effect", "is_warned"),
    [("2026-06", "NoExecute", True), ("2026-06", "NoSchedule", False), ("2026-08", "NoExecute", False)],
)
def test_a_taint_that_removes_reservation_pods_is_a_warning(user, pins, effect, is_warned):
    pool = {"name": "shared", "kind": "fractional", "taints": [{"key": "example.dev/gpu", "effect": effect}]}

    lines = user.problems(pins=pins, sharing_mode="NonMemoryEnforced", pools=[pool])

    assert any(line.startswith("warning: [reservation-taint]") for line in lines) == is_warned


@pytest.mark.parametrize(
    ("pins", "users", "is_warned"), [("2026-08", 2, True), ("2026-08", 1, False), ("2026-11", 2, False)]
)
def test_a_shared_claim_that_kai_would_count_twice_is_a_warning(bare, pins, users, is_warned):
    allocation = {"devices": {"results": [{"driver": "gpu.nvidia.com", "device": "gpu-0"}]}}
    claim = {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim", "spec": {}}
    status = {"allocation": allocation, "reservedFor": [{"name": f"pod-{number}"} for number in range(users)]}
    bare.add(claim | {"metadata": {"name": "card", "namespace": "default"}, "status": status})
    bare.declare(pins=pins, sharing_mode="NonMemoryEnforced")

    assert any(each.id == "shared-claims" for each in bare.findings()) == is_warned
