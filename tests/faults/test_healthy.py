"""The suite runs again and again on a healthy lab whose tenants come and go."""

import json
import os
import statistics
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace

import pytest

from aliquot_lab.kube import kinds
from aliquot_lab.kube.objects import annotations_of, node_of
from aliquot_lab.lifecycle import NodeShape
from tests.faults.labs import HAMI, NV, title
from tests.faults.runs import run_suite
from tests.faults.tenants import ShortLivedTenants, book_cards, harm_done, tenant_pod
from tests.lab.driver import Driver, eventually

pytestmark = pytest.mark.soak

RUNS = 20
FULL_EVERY = int(os.environ.get("ALIQUOT_FULL_EVERY", "4"))
"""The runs in between have the smoke profile. 1 makes every run a full one."""
BUSY = replace(NV, nodes=(NodeShape("large", gpus=6), NodeShape("small", gpus=2)))
SIZES = [(0.25, None), (0.25, "large"), (0.5, "large"), (1, "large")]
SMOKE_RUNS = 40
FULL_NODES = (NodeShape("gpu-1", gpus=2), NodeShape("gpu-2", gpus=2), NodeShape("gpu-3", gpus=1))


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
        if entry.get("objectRef", {}).get("namespace") == "default" and "dryRun=" not in entry["requestURI"]
    ]


def test_twenty_runs_raise_no_false_alarm_and_touch_no_tenant(tmp_path):
    with BUSY.running(tmp_path / "lab") as lab:
        driver = Driver(lab)
        long_lived, short_lived = start_long_lived_tenants(driver), ShortLivedTenants(driver, SIZES)

        with short_lived.coming_and_going():
            results = [run_suite(lab, tmp_path / "report", *options_of(run)) for run in range(RUNS)]

        assert (short_lived.harm, harm_done(driver, long_lived), writes_to_tenants(lab)) == ([], [], [])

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


def percent_booked(driver):
    placed = [pod for pod in driver.all(kinds.POD, "default") if node_of(pod)]
    cards = sum(node.gpus for node in FULL_NODES)
    return 100 * sum(float(annotations_of(pod)["gpu-fraction"]) for pod in placed) / cards


@pytest.mark.parametrize("spec", [NV, HAMI], ids=title)
def test_of_forty_smoke_runs_on_a_full_cluster_none_is_violated_and_at_most_one_is_incomplete(spec, tmp_path):
    """Tenants that stay have 65% of the cards on average, and those that come and go another 15%."""
    results, bookings = [], []
    with replace(spec, nodes=FULL_NODES).running(tmp_path / "lab") as lab:
        driver, staying = Driver(lab), book_cards(lab, (60, 70, 65, 70, 60), pause=0.5)
        node_of_each_card = [node.name for node in FULL_NODES for _ in range(node.gpus)]
        streams = [
            ShortLivedTenants(driver, [(share, node) for share in (0.1, 0.15, 0.2)], seed)
            for seed, node in enumerate(node_of_each_card)
        ]
        with ExitStack() as traffic:
            for stream in streams:
                traffic.enter_context(stream.coming_and_going())
            for run in range(SMOKE_RUNS):
                results.append(run_suite(lab, tmp_path / f"report-{run}", "--profile=smoke"))
                bookings.append(percent_booked(driver))

        assert (harm_done(driver, staying), writes_to_tenants(lab)) == ([], [])

    verdicts = Counter(result.report["verdict"] for result in results)
    served, booked = sum(stream.served for stream in streams), statistics.mean(bookings)
    proofs = Counter(
        node["outcome"] for result in results for node in result.checks["memory.past-share"]["nodes"].values()
    )
    print(f"{verdicts}; proofs: {proofs}; {served} tenants came and went; {booked:.0f}% booked")
    assert [harm for stream in streams for harm in stream.harm] == []
    assert verdicts.keys() <= {"conformant", "incomplete"}
    assert verdicts["incomplete"] <= 1
    # A stored proof keeps the verdict green, so the runs must also be shown to have met a full, busy cluster.
    assert proofs["passed"] >= SMOKE_RUNS * len(FULL_NODES) * 3 // 4
    assert served >= SMOKE_RUNS
    assert 75 <= booked <= 85
