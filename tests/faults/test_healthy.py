"""The suite runs again and again on a healthy lab whose tenants come and go."""

import json
import os
from collections import Counter
from dataclasses import replace

import pytest

from aliquot_lab.kube import kinds
from aliquot_lab.lifecycle import NodeShape
from tests.faults.labs import NV
from tests.faults.runs import run_suite
from tests.faults.tenants import ShortLivedTenants, harm_to, tenant_pod
from tests.lab.driver import Driver, eventually

pytestmark = pytest.mark.soak

RUNS = 20
FULL_EVERY = int(os.environ.get("ALIQUOT_FULL_EVERY", "4"))
"""The runs in between have the smoke profile. 1 makes every run a full one."""
BUSY = replace(NV, nodes=(NodeShape("large", gpus=6), NodeShape("small", gpus=2)))
SIZES = [(0.25, None), (0.25, "large"), (0.5, "large"), (1, "large")]


def start_long_lived_tenants(driver):
    """Start two tenants and return their names.

    The one on `small` would fit on `large`, so consolidation would evict it for a pod that waits on `small`.
    """
    long_lived = {"movable": (0.6, None), "settled": (0.3, "large")}
    for name, size in long_lived.items():
        driver.create(tenant_pod(name, *size))
        eventually(lambda name=name: "working" in driver.log(name))
    assert driver.pod("movable")["spec"]["nodeName"] == "small"
    return list(long_lived)


def options_of(run):
    profile = ["--profile", "smoke" if run % FULL_EVERY else "full"]
    return [*profile, "--node", "small"] if run % 3 == 1 else profile


def writes_to_tenants(lab):
    """Return the suite's writes in the tenants' namespace."""
    # The suite and the tenants share a user here, but the tenants' client sends no User-Agent.
    entries = map(json.loads, lab.audit_log.read_text().splitlines())
    return [
        (entry["verb"], entry["requestURI"])
        for entry in entries
        if entry["user"]["username"] == "lab-admin" and entry.get("userAgent")
        if entry.get("objectRef", {}).get("namespace") == "default"
    ]


def test_twenty_runs_raise_no_false_alarm_and_touch_no_tenant(tmp_path):
    with BUSY.running(tmp_path / "lab") as lab:
        driver = Driver(lab)
        long_lived, short_lived = start_long_lived_tenants(driver), ShortLivedTenants(driver, SIZES)

        with short_lived.coming_and_going():
            results = [run_suite(lab, tmp_path / "report", *options_of(run)) for run in range(RUNS)]

        harm = [*short_lived.harm, *filter(None, (harm_to(driver, name) for name in long_lived))]
        evictions = [event for event in driver.all(kinds.EVENT, "default") if event["reason"] == "Evict"]
        assert (harm, evictions, writes_to_tenants(lab)) == ([], [], [])

    checks = [check for result in results for check in result.report["checks"]]
    untested = Counter(check["id"] for check in checks if check["outcome"] == "untested")
    print(Counter(result.report["verdict"] for result in results), f"{short_lived.served} tenants", untested)
    assert [check["message"] for check in checks if check["outcome"] == "failed"] == []
    assert [problem for result in results for problem in result.report["problems"]] == []
    # A tenant in the way makes a check untested, which is no alarm. But runs that test nothing show nothing.
    assert short_lived.served >= RUNS
    decided = Counter(check["id"] for check in checks if check["outcome"] in ("passed", "known_limit"))
    assert untested.keys() <= decided.keys()
    assert untested.total() * 4 <= decided.total()
