"""Tenants that hold known amounts, under each enforcer and each of the DCGM exporter's sets of names."""

import json

import pytest
import yaml

from aliquot_lab.cuda.cards import CONTEXT_MIB
from aliquot_lab.kube import kinds
from tests.lab.driver import Driver, eventually, kai_pod
from tests.reports.support import ROOT
from tests.shared_labs import NV_FRACTIONS, LabSpec
from tests.shared_labs.specs import ENFORCERS
from tests.usage.support import CARD, assert_adds_up, by_name, causes

HOLDS = {"half": 6000, "small": 1000, "whole": 30000}


def turn_the_monitor_on(lab):
    Driver(lab).install(*ENFORCERS["HamiCore"], {"monitor": {"enabled": True}})


MONITORED = LabSpec("hami-core-monitored", "HamiCore", "2026-12", prepare=turn_the_monitor_on)


def run_tenants(lab):
    driver, whole = Driver(lab), {"resources": {"limits": {"nvidia.com/gpu": "1"}}}
    for name, request in {
        "whole": {},
        "half": {"gpu-fraction": "0.5"},
        "small": {"gpu-memory": "12288"},
    }.items():
        pod = kai_pod(name, request, allocate=HOLDS[name], container=None if request else whole)
        assert driver.run(pod)["allocation"] == 0
    return driver


def stop_metricsd(driver):
    driver.patch(kinds.FRACTIONING_CONFIG, "default", "", {"spec": {"metricsAgent": {"enabled": False}}})


def stop_monitor(driver):
    nowhere = {"spec": {"template": {"spec": {"nodeSelector": {"example.dev/nowhere": "true"}}}}}
    driver.patch(kinds.DAEMON_SET, "kai-resource-isolator-monitor", "kai-resource-isolator", nowhere)


@pytest.mark.parametrize(
    ("exporter", "stop_exporter"),
    [
        pytest.param("metricsd", stop_metricsd, marks=pytest.mark.lab(NV_FRACTIONS)),
        pytest.param("monitor", stop_monitor, marks=pytest.mark.lab(MONITORED)),
    ],
)
def test_tenants_appear_with_what_they_hold_until_the_exporters_are_down(lab, user, exporter, stop_exporter):
    def read():
        code, out, _ = user.run("usage", "-i", str(lab.inventory), "--json")
        assert_adds_up(usage := json.loads(out))
        return usage["clusters"][0] | {"code": code}

    def once(condition):
        return eventually(lambda: condition(found := read()) and found)

    driver, held = run_tenants(lab), {name: mib + CONTEXT_MIB for name, mib in HOLDS.items()}
    found = once(lambda found: sum(card["driver_mib"] or 0 for card in found["cards"]) >= sum(held.values()))
    assert by_name(found["pods"], "used_mib") == held
    assert by_name(found["pods"], "booked_mib") == {"half": 20480, "small": 12288, "whole": CARD}
    assert (found["totals"]["capacity_mib"], found["totals"]["stranded_mib"]) == (2 * CARD, 8192)
    assert (found["code"], found["notes"], found["simulated"]) == (0, [], True)

    driver.patch(kinds.CLUSTER_POLICY, "cluster-policy", "", {"spec": {"dcgmExporter": {"enabled": False}}})
    stop_exporter(driver)
    found = once(
        lambda found: (
            {pod["used_mib"] for pod in found["pods"]} == {None}
            and found["code"] == 10
            and found["totals"]["used_mib"] is None
        )
    )
    assert found["totals"]["booked_mib"] == 32768 + CARD
    assert True in causes(found).values()
    assert all(title in " ".join(pod["unmeasured"] for pod in found["pods"]) for title in ("DCGM", exporter))


@pytest.mark.soak
@pytest.mark.lab(NV_FRACTIONS)
def test_the_rights_that_the_chart_grants_are_enough(lab, user):
    driver, account = run_tenants(lab), "aliquot-conformance"
    driver.helm("install", "rights", ROOT / "charts/gpu-conformance", "--set", "sharingMode=NvFractions")
    token = driver.request("POST", f"{kinds.SERVICE_ACCOUNT.path(account, account)}/token", {"spec": {}})
    config = yaml.safe_load(lab.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": token["status"]["token"]}
    inventory = user.inventory(context="lab", kubeconfig=user.file("kubeconfig", config))

    def used():
        return json.loads(user.run("usage", "-i", inventory, "--json")[1])["clusters"][0]["totals"][
            "used_mib"
        ]

    eventually(lambda: used() == sum(HOLDS.values()) + len(HOLDS) * CONTEXT_MIB)
