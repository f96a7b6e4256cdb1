"""The rules about versions, values and charts, which refuse an inventory on any cluster."""

import pytest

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
