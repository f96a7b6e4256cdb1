"""The admitter's alerts, over the metrics that its own code renders for each minute of some made-up hours."""

import re
from collections import Counter, defaultdict
from types import SimpleNamespace

import yaml

from aliquot.cluster.node_admission import AdmissionReason
from aliquot.model.finding import Finding
from aliquot.nodes import metrics
from aliquot.nodes.admitter import ClosedNode
from aliquot.nodes.rules import AdmissionResult
from tests.charts.test_admitter_chart import RULES
from tests.reports.support import promtool

MINUTES = 80
WAITING, FAILED = AdmissionReason.WAITING_FOR_STACK, AdmissionReason.PROOF_FAILED
NODES = {
    "just-in-time": {0: WAITING, 28: AdmissionReason.PROVING, 29: None},
    "stuck": {0: WAITING, 20: AdmissionReason.UNTESTED, 60: None},
    "broken": {0: AdmissionReason.PROVING, 2: FAILED, 60: None},
    "slow-then-broken": {0: WAITING, 45: FAILED},
    "quarantined": {0: AdmissionReason.QUARANTINED},
}
"""Each node's reason from a minute on. With None it is open."""


def closed_at(minute):
    reasons = {name: story[max(each for each in story if each <= minute)] for name, story in NODES.items()}
    return {
        name: ClosedNode({"metadata": {"name": name}}, AdmissionResult(name, reason, Finding("")), since=0)
        for name, reason in reasons.items()
        if reason
    }


def scraped(
    monkeypatch, cluster, pod, minutes, *, closed=lambda _: {}, leads=True, last_pass=MINUTES, outdated=()
):
    """Return promtool's series for a pod that runs in these minutes, and makes passes until `last_pass`."""
    exporter, samples = metrics.AdmissionMetrics(cluster), defaultdict(dict)
    context = SimpleNamespace(spec=SimpleNamespace(pools=()))
    for minute in minutes:
        if minute <= last_pass:
            monkeypatch.setattr(
                metrics, "time", SimpleNamespace(time=lambda now=minute * 60: now, monotonic=float)
            )
            admitter = SimpleNamespace(
                closed=closed(minute), tries=Counter(), context=context, outdated=outdated
            )
            exporter.note_pass(admitter, is_leader=leads)
        for name, labels, value in re.findall(r"(?m)^(\w+)\{(.*)\} (\S+)$", exporter.render().decode()):
            samples[f'{name}{{{labels},pod="{pod}"}}'][minute] = value
    promtool("check", "metrics", stdin=exporter.render().decode())
    return [
        {"series": name, "values": " ".join(values.get(minute, "stale") for minute in range(MINUTES))}
        for name, values in samples.items()
    ]


def assert_firing(tmp_path, series, label, expected):
    """Assert which alerts fire at each of some minutes, each with its value of one label."""
    expectations = [
        {
            "expr": f'group by (alertname, {label}) (ALERTS{{alertstate="firing"}})',
            "eval_time": f"{minute}m",
            "exp_samples": [
                {"labels": f'{{alertname="{alert}"{value and f",{label}={value!r}"}}}', "value": 1}
                for alert, value in alerts
            ],
        }
        for minute, alerts in expected.items()
    ]
    tests = [{"interval": "1m", "input_series": series, "promql_expr_test": expectations}]
    (file := tmp_path / "test.yml").write_text(yaml.safe_dump({"rule_files": [str(RULES)], "tests": tests}))
    assert "SUCCESS" in promtool("test", "rules", file)


def test_a_failed_and_a_slow_node_are_named_also_while_the_admitter_restarts(tmp_path, monkeypatch):
    series = scraped(monkeypatch, "prod", "first", range(38), closed=closed_at)
    series += scraped(monkeypatch, "prod", "second", range(41, MINUTES), closed=closed_at)
    failed, slow = "GpuNodeFailedAdmission", "GpuNodeAdmissionSlow"
    after_half_an_hour = [(failed, "broken"), (slow, "stuck"), (slow, "slow-then-broken")]

    expected = {
        1: [],
        2: [(failed, "broken")],
        30: [(failed, "broken")],
        31: after_half_an_hour,
        40: after_half_an_hour,
        45: [(failed, "broken"), (slow, "stuck"), (failed, "slow-then-broken")],
        66: [(failed, "slow-then-broken")],
    }
    assert_firing(tmp_path, series, "node", expected)


def test_an_admitter_that_is_gone_stuck_or_only_standing_by_is_down(tmp_path, monkeypatch):
    always = range(MINUTES)
    series = [
        *scraped(monkeypatch, "sound", "leader", always),
        *scraped(monkeypatch, "sound", "stand-by", always, leads=False),
        *scraped(monkeypatch, "gone", "only", range(10)),
        *scraped(monkeypatch, "stuck", "leader", always, last_pass=10),
        *scraped(monkeypatch, "stuck", "stand-by", always, leads=False),
        *scraped(monkeypatch, "back", "first", range(10)),
        *scraped(monkeypatch, "back", "second", range(30, MINUTES)),
    ]
    down = {name: ("GpuAdmitterDown", name) for name in ("gone", "stuck", "back", "")}

    expected = {19: [], 25: [down["gone"], down["stuck"], down["back"]], 70: [down["gone"], down["stuck"]]}
    assert_firing(tmp_path, series, "cluster", expected)
    assert_firing(tmp_path, [], "cluster", {9: [], 11: [down[""]]})


def test_an_admitter_that_keeps_a_wrong_taint_key_is_named_also_across_a_restart(tmp_path, monkeypatch):
    key = ["aliquot_node_admission_taint"]
    series = [
        *scraped(monkeypatch, "wrong", "first", range(10), outdated=key),
        *scraped(monkeypatch, "wrong", "second", range(12, 40), outdated=key),
        *scraped(monkeypatch, "wrong", "mended", range(40, MINUTES)),
        *scraped(monkeypatch, "upgraded", "first", range(8), outdated=key),
        *scraped(monkeypatch, "upgraded", "second", range(8, MINUTES)),
    ]

    assert_firing(tmp_path, series, "cluster", {14: [], 16: [("GpuAdmitterOutdated", "wrong")], 46: []})
