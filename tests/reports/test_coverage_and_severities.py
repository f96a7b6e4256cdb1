"""Coverage, skips and severities in the fleet's report, its history and its metrics."""

import shlex
from xml.etree import ElementTree

import pytest
from prometheus_client.parser import text_string_to_metric_families

from aliquot.reports import fleet as fleets
from aliquot.reports.metrics import PREFIX
from tests.naming import names
from tests.reports.support import (
    CAP,
    crashed,
    drifted,
    promtool,
    published,
    report,
    skipping,
    unreachable,
    with_coverage,
)


def metrics(folder):
    """Return each sample of one cluster, by its name followed by its other labels' values."""
    return {
        " ".join([each.name.removeprefix(PREFIX), *list(each.labels.values())[1:]]): each.value
        for family in text_string_to_metric_families((folder / "metrics.prom").read_text())
        for each in family.samples
    }


def test_the_metrics_give_the_coverage_and_the_uncapped_pods(tmp_path):
    published(tmp_path, with_coverage(report(), uncapped=["vision/a", "vision/b", "nlp/c"]))

    expected = {"fractions": 214, "fractions_covered": 212, "coverage_ratio": 212 / 214, "uncapped_pods": 3}
    expected |= {"required_coverage_ratio": 0.95, "nodes_by_proof never": 1, "nodes_by_proof failed": 0}
    assert {name: metrics(tmp_path)[name] for name in expected} == pytest.approx(expected)
    assert promtool("check", "metrics", stdin=(tmp_path / "metrics.prom").read_text()) == ""


@pytest.mark.parametrize(
    ("tonight", "expected"),
    [
        pytest.param(with_coverage(report()), {"uncapped_pods": 0, "fractions": 214}, id="audited"),
        pytest.param(with_coverage(report(), uncapped=None), {"fractions": 214}, id="not-audited"),
        pytest.param(unreachable(), {}, id="unreachable"),
    ],
)
def test_a_figure_that_was_not_found_out_has_no_sample(tmp_path, tonight, expected):
    published(tmp_path, tonight)
    found = metrics(tmp_path)
    assert {name: found[name] for name in ("uncapped_pods", "fractions") if name in found} == expected


@pytest.mark.parametrize("name", ["index.html", "summary.md", "junit.xml"])
def test_every_format_names_what_is_not_covered_and_what_is_skipped(tmp_path, name):
    published(tmp_path, with_coverage(skipping(reason="one free GPU")))
    text = (tmp_path / name).read_text()
    assert [
        each for each in ("212 of 214", "vision/train-1", "busy-0", "one free GPU") if each not in text
    ] == []


def test_junit_has_the_figures_as_properties_and_a_failures_severity(tmp_path):
    published(tmp_path, with_coverage(drifted(), uncapped=["vision/a"]))
    suites = ElementTree.parse(tmp_path / "junit.xml")
    found = {each.get("name"): each.get("value") for each in suites.iter("property")}
    assert [found[name] for name in ("fractions", "fractions_covered", "uncapped_pods")] == [
        "214",
        "212",
        "1",
    ]
    assert "Severity: warning" in suites.find(".//failure").text


def test_the_page_and_the_summary_stay_small_for_5000_unproved_nodes(tmp_path):
    published(tmp_path, with_coverage(report(), nodes=5000))
    sizes = [(tmp_path / name).stat().st_size for name in ("summary.md", "index.html")]
    assert (sizes[0] < 5_000, sizes[1] < 100_000) == (True, True)


def test_a_green_verdict_says_what_is_not_covered_and_what_was_skipped(tmp_path):
    _, partly, skipped = fleets.caveats(published(tmp_path, with_coverage(skipping())))
    assert names(partly, "prod", "212 of 214")
    assert names(skipped, "memory.*")


def test_a_green_verdict_says_that_a_node_has_failed_even_if_no_check_judged_that(tmp_path):
    tonight = with_coverage(report(), uncovered=0)
    tonight["coverage"]["nodes"]["busy-0"]["state"] = "failed"
    assert names(fleets.caveats(published(tmp_path, tonight)), "failed", "prod")


@pytest.mark.parametrize(("is_judged", "is_doubted"), [(True, False), (False, True)])
def test_stored_proofs_count_only_in_a_run_that_is_judged_on_them(tmp_path, is_judged, is_doubted):
    tonight = with_coverage(report(cap="not_applicable"), uncovered=0)
    tonight["coverage"]["judged"] = is_judged
    caveats = fleets.caveats(published(tmp_path, tonight))
    assert any("no memory limit was proved" in each for each in caveats) == is_doubted


def test_a_critical_finding_comes_before_a_warning(tmp_path):
    (cluster,) = published(tmp_path, drifted(cap="failed"))["clusters"]
    found = [(each["checks"], each["severity"]) for each in cluster["findings"]]
    assert found == [([CAP], "critical"), (["stack.services"], "warning")]


def test_a_failure_in_an_older_report_is_critical(tmp_path):
    del (older := drifted())["checks"][0]["severity"]
    published(tmp_path, older)
    assert metrics(tmp_path)["check_severity stack.services critical"] == 1


def test_a_skip_stops_a_failures_alert_but_does_not_mend_it(tmp_path):
    published(tmp_path, report(cap="failed"))

    (cluster,) = published(tmp_path, skipping(day=2))["clusters"]

    assert {change["trend"] for change in cluster["changes"]} == {"neutral"}
    assert "skipped" in {change["what"] for change in cluster["changes"]}
    assert (list(cluster["failing_since"]), metrics(tmp_path)["checks_skipped"]) == ([CAP], 1)
    published(tmp_path, crashed(day=3))
    assert f"check_failing {CAP}" not in metrics(tmp_path)
    (cluster,) = published(tmp_path, report(cap="untested", day=4))["clusters"]
    assert (cluster["failing_since"][CAP][:10], metrics(tmp_path)[f"check_failing {CAP}"]) == (
        "2026-11-01",
        1,
    )


def test_a_night_with_no_room_on_the_node_that_failed_mends_nothing(tmp_path):
    published(tmp_path, report(cap="failed"))
    full = report(cap="not_applicable", day=2, nodes_not_tested={"gpu-0": "it has no room"})
    full["checks"][1] |= {"evidence": {"no_room": True}, "nodes": {}}
    assert list(published(tmp_path, full)["clusters"][0]["failing_since"]) == [CAP]


@pytest.mark.parametrize(("cap", "nights"), [("untested", 3), ("passed", 0)])
def test_a_lingering_warning_does_not_hide_that_the_cap_goes_untested(tmp_path, cap, nights):
    for day in (1, 2, 3):
        published(tmp_path, drifted(cap=cap, day=day))
    assert metrics(tmp_path)["incomplete_nights"] == nights


def test_a_change_of_coverage_is_a_change(tmp_path):
    published(tmp_path, with_coverage(report(), uncovered=0))
    (cluster,) = published(tmp_path, with_coverage(report(day=2)))["clusters"]
    assert list(map(fleets.describe, cluster["changes"])) == ["coverage: 100% → 99%"]


@pytest.mark.parametrize(
    ("check", "outcome", "problems"),
    [
        ("coverage.failed-nodes", "failed", []),
        ("isolation.neighbour-fault", "untested", ["it was interrupted"]),
    ],
)
def test_a_rerun_repeats_the_whole_run_where_naming_the_check_would_be_wrong(
    tmp_path, check, outcome, problems
):
    tonight = report(cap=outcome) | {"problems": problems}
    tonight["checks"][1]["id"] = check
    (cluster,) = published(tmp_path, tonight)["clusters"]
    (finding,) = (each for each in cluster["findings"] if each["checks"] == [check])
    assert [word for word in shlex.split(finding["rerun"]) if word.startswith(("--check", "--node"))] == []
