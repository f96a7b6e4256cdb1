"""The suite, again and again, on a healthy lab whose tenants come and go."""

import json
import os
from collections import Counter
from dataclasses import replace

import pytest

from aliquot_lab.kube import kinds
from aliquot_lab.lifecycle import NodeShape
from tests.faults.stands import NV
from tests.faults.tenants import Visitors, harm_to, tenant_pod
from tests.lab.driver import eventually

pytestmark = pytest.mark.soak

RUNS = 20
FULL_EVERY = int(os.environ.get("ALIQUOT_FULL_EVERY", "4"))
"""The runs in between have the smoke profile. 1 makes every run a full one."""
BUSY = replace(NV, nodes=(NodeShape("roomy", gpus=6), NodeShape("tight", gpus=2)))
VISITS = [(0.25, None), (0.25, "roomy"), (0.5, "roomy"), (1, "roomy")]


def settle_residents(driver):
    """The one on `tight` would fit on `roomy`, so consolidation would evict it for a pod that waits there."""
    residents = {"movable": (0.6, None), "settled": (0.3, "roomy")}
    for name, size in residents.items():
        driver.create(tenant_pod(name, *size))
        eventually(lambda name=name: "working" in driver.log(name))
    assert driver.pod("movable")["spec"]["nodeName"] == "tight"
    return list(residents)


def options_of(run):
    profile = ["--profile", "smoke" if run % FULL_EVERY else "full"]
    return [*profile, "--node", "tight"] if run % 3 == 1 else profile


def writes_to_tenants(site):
    """The suite and the tenants share a user here, but the tenants' client sends no User-Agent."""
    entries = map(json.loads, site.lab.audit_log.read_text().splitlines())
    return [
        (entry["verb"], entry["requestURI"])
        for entry in entries
        if entry["user"]["username"] == "lab-admin" and entry.get("userAgent")
        if entry.get("objectRef", {}).get("namespace") == "default"
    ]


def test_twenty_runs_raise_no_false_alarm_and_touch_no_tenant(tmp_path):
    with BUSY.running(tmp_path) as site:
        residents, visitors = settle_residents(site.driver), Visitors(site.driver, VISITS)

        with visitors.coming_and_going():
            results = [site.conform(*options_of(run)) for run in range(RUNS)]

        harm = [*visitors.harm, *filter(None, (harm_to(site.driver, name) for name in residents))]
        evictions = [event for event in site.driver.all(kinds.EVENT, "default") if event["reason"] == "Evict"]
        assert (harm, evictions, writes_to_tenants(site)) == ([], [], [])

    checks = [check for result in results for check in result.report["checks"]]
    untested = Counter(check["id"] for check in checks if check["outcome"] == "untested")
    print(Counter(result.report["verdict"] for result in results), f"{visitors.served} visitors", untested)
    assert [check["message"] for check in checks if check["outcome"] == "failed"] == []
    assert [problem for result in results for problem in result.report["problems"]] == []
    # A tenant in the way makes a check untested, which is no alarm. But runs that test nothing show nothing.
    assert visitors.served >= RUNS
    decided = Counter(check["id"] for check in checks if check["outcome"] in ("passed", "known_limit"))
    assert untested.keys() <= decided.keys()
    assert untested.total() * 4 <= decided.total()
