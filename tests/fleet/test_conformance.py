"""`aliquot conform` joins the clusters' reports, which these tests make up, into one."""

import json
from threading import Barrier
from xml.etree import ElementTree

from aliquot.fleet import conformance
from aliquot.launch.suite import CheckProgress
from tests.reports.support import CAP, report, unreachable, validate


def test_clusters_run_side_by_side_and_one_report_has_each_verdict_worst_first(user, monkeypatch):
    reports = {
        "healthy": report("healthy"),
        "gone": unreachable("gone"),
        "broken": report("broken", "failed"),
    }
    all_are_running = Barrier(len(reports), timeout=60)

    def run_suite(target, folder, selection, on_check, **_):
        all_are_running.wait()
        on_check(CheckProgress(CAP, 1, 2))
        return reports[target.cluster]

    monkeypatch.setattr(conformance, "run_suite", run_suite)
    inventory = user.folder / user.file("hosts.yml", {"gpu_clusters": {"hosts": dict.fromkeys(reports)}})

    code, out, err = user.run("conform", "-i", str(inventory), f"--report-dir={user.folder}", "--json")

    validate("fleet", fleet := json.loads(out))
    assert (code, fleet["verdict"]) == (1, "violated")
    assert fleet == json.loads((user.folder / "fleet.json").read_text())
    verdicts = [(each["cluster"], each["verdict"]) for each in fleet["clusters"]]
    assert verdicts == [("broken", "violated"), ("gone", "incomplete"), ("healthy", "conformant")]
    suites = ElementTree.parse(user.folder / "junit.xml").getroot()
    assert [each.get("name") for each in suites] == list(dict(verdicts))
    assert all(f"{name}: memory checks (1 of 2 done)" in err for name in reports)
