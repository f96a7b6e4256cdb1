"""The fleet's report and its history, on plain data."""

import json
import re
import shlex
from xml.etree import ElementTree

import pytest
from jsonschema import ValidationError
from markdown_it import MarkdownIt

from aliquot.ansible_support.conformance_role import report_on
from aliquot.cli.arguments import parser
from aliquot.errors import AliquotError
from aliquot.reports import fleet as fleets
from aliquot.reports import folder
from aliquot.reports.publishing import as_text, write_page
from tests.reports.support import CAP, promtool, published, report, unreachable, validate, with_coverage

AWKWARD = '\n# x | <b>y</b> [z](http://example.com) `$(a)` "b" \\ @all \x1b[2J \x00 \ud800 \u202e'


def nights(place, *reports):
    """Publish these runs in turn, and return the cluster's entry in the last fleet.json."""
    for each in reports:
        (cluster,) = published(place, each)["clusters"]
    return cluster


def changes(cluster):
    return [(fleets.describe(change), change["trend"]) for change in cluster["changes"]]


def test_a_violation_outranks_an_incomplete_run_and_comes_first(tmp_path):
    assert published(tmp_path, report("a"), unreachable("b"))["verdict"] == "incomplete"
    fleet = published(tmp_path, report("a"), unreachable("b"), report("c", "failed"))
    assert (fleet["verdict"], [each["cluster"] for each in fleet["clusters"]]) == (
        "violated",
        ["c", "b", "a"],
    )


def test_the_schema_refuses_an_unknown_outcome_inside_a_clusters_report(tmp_path):
    fleet = published(tmp_path, report())
    fleet["clusters"][0]["report"]["checks"][1]["nodes"]["gpu-0"]["outcome"] = "fine"
    with pytest.raises(ValidationError):
        validate("fleet", fleet)


def test_a_green_verdict_says_what_it_does_not_cover(tmp_path):
    fleet = published(
        tmp_path, report("lab"), report("metal", "known_limit", profile="smoke") | {"hardware": "real"}
    )
    assert (fleets.answer(fleet), *fleets.caveats(fleet)) == (
        "All 2 clusters are conformant",
        "SIMULATED GPUs in lab: this says nothing about real hardware.",
        "Conformant, but no memory limit was proved: metal.",
        f"Known limits of the mode: {CAP}.",
        "Not the whole suite: smoke profile.",
    )


def test_a_new_failure_and_a_new_pin_set_are_changes(tmp_path):
    assert changes(nights(tmp_path, report(), report(cap="failed", day=2) | {"pins": "2026-12"})) == [
        ("verdict: conformant → violated", "worse"),
        (f"{CAP}: passed → failed", "worse"),
        ("pins: 2026-11 → 2026-12", "neutral"),
    ]


@pytest.mark.parametrize(
    "untested", [unreachable(day=2), report(cap="untested", day=2)], ids=["cluster", "check"]
)
def test_a_night_without_a_result_fixes_nothing(tmp_path, untested):
    cluster = nights(tmp_path, report(cap="failed"), untested)
    assert {trend for _, trend in changes(cluster)} == {"neutral"}
    assert cluster["failing_since"] == {CAP: "2026-11-01T02:17:00+00:00"}
    assert f"{CAP} failed when last tried" in (tmp_path / "summary.md").read_text()
    assert f'check_failing{{cluster="prod",check="{CAP}"}} 1' in (tmp_path / "metrics.prom").read_text()
    assert nights(tmp_path, report(day=3))["failing_since"] == {}


def test_neither_a_narrow_run_nor_one_of_other_clusters_disturbs_a_history(tmp_path):
    narrow = nights(
        tmp_path, report(cap="failed"), report("other", day=2), report(day=2, selection="--node a")
    )
    assert changes(narrow) == []
    whole = nights(tmp_path, report(cap="failed", day=3))
    assert (changes(whole), whole["failing_since"][CAP][:10], len(whole["runs"])) == ([], "2026-11-01", 2)


def test_incomplete_runs_count_by_the_day(tmp_path):
    retry = unreachable(day=3) | {"finished": "2026-11-03T09:00:00+00:00"}
    runs = [unreachable(), report(day=2), unreachable(day=3), retry, unreachable(day=4)]
    assert nights(tmp_path, *runs)["incomplete_nights"] == 2


def test_a_run_that_is_reported_twice_counts_once(tmp_path):
    cluster = nights(tmp_path, report(), *[report(cap="failed", day=2)] * 2)
    assert (len(cluster["runs"]), len(cluster["changes"])) == (2, 2)


@pytest.mark.parametrize(
    "damage",
    [lambda text: text[:50], lambda text: "[]", lambda text: text.replace("2026-11-01", "2026-13-01")],
    ids=["cut", "shape", "date"],
)
def test_a_damaged_history_costs_only_the_comparison(tmp_path, damage):
    published(tmp_path, report())
    (tmp_path / "history.json").write_text(damage((tmp_path / "history.json").read_text()))
    assert "history.json is damaged" in published(tmp_path, report(day=2))["notes"][0]
    assert published(tmp_path, report(day=3))["notes"] == []


def test_one_cause_is_one_finding_and_its_command_parses(tmp_path):
    name = "-a b'$(c)"
    broken, cut_off = published(tmp_path, report(name, "failed"), unreachable())["clusters"]
    asked = parser().parse_args(shlex.split(broken["findings"][0]["rerun"])[1:])
    assert (asked.cluster, asked.check, asked.node) == ([name], [CAP], ["gpu-0"])
    assert asked.report_dir != tmp_path
    (finding,) = cut_off["findings"]
    assert (len(finding["checks"]), "--check" in finding["rerun"]) == (2, False)


@pytest.mark.parametrize("name", ["index.html", "summary.md", "junit.xml"])
def test_every_format_shows_the_stored_next_step_of_a_check_and_of_a_problem(tmp_path, name):
    broken = report(cap="failed") | {"problems": ["a problem"]}
    broken["problem_findings"] = [{"message": "a problem", "next_step": "Frobnicate the run"}]
    broken["checks"][1]["nodes"]["gpu-0"]["finding"]["next_step"] = "Frobnicate the node"
    (cluster,) = published(tmp_path, broken)["clusters"]

    steps = [finding["next_step"] for finding in cluster["findings"]]
    assert steps == ["Frobnicate the node", "Frobnicate the run"]
    assert all(step in (tmp_path / name).read_text() for step in steps)


def test_a_report_with_no_findings_shows_each_message_whole_with_a_general_next_step(tmp_path):
    older = report(cap="failed") | {"problems": ["a problem. Look at it."]}
    on_node = older["checks"][1]["nodes"]["gpu-0"]
    del older["problem_findings"], older["checks"][1]["finding"], on_node["finding"]
    (cluster,) = published(tmp_path, older)["clusters"]

    assert [finding["seen"] for finding in cluster["findings"]] == [on_node["message"], *older["problems"]]
    assert all(finding["next_step"] for finding in cluster["findings"])


@pytest.mark.parametrize("name", ["..", ".", "../x", "index.html", "history.json", ".rerun"])
def test_no_clusters_name_leaves_its_folder_or_takes_a_files_place(tmp_path, name):
    place = folder.cluster_folder(tmp_path, name)
    place.mkdir()
    published(tmp_path, report(name))
    assert place.resolve().parent == tmp_path.resolve()


def test_junit_shows_nothing_as_passed_that_did_not_pass(tmp_path):
    unclean = report("c") | {"problems": ["could not clean up"], "verdict": "incomplete"}
    published(tmp_path, report("a", "failed"), unreachable("b"), unclean, report("d", "known_limit"))
    suites = ElementTree.parse(tmp_path / "junit.xml").getroot()
    counts = {
        each.get("name"): [int(each.get(key)) for key in ("failures", "errors", "skipped")] for each in suites
    }
    assert counts == {"a": [2, 0, 0], "b": [0, 3, 0], "c": [0, 1, 0], "d": [0, 0, 1]}
    assert "Rerun: aliquot conform" in suites.find(".//failure").text


@pytest.mark.parametrize("is_older", [False, True])
def test_junit_gives_a_problems_next_step_if_the_report_has_one(tmp_path, is_older):
    problem = {"message": "could not clean up", "next_step": "Look in the namespace."}
    unclean = report() | {
        "verdict": "incomplete",
        "problems": [problem["message"]],
        "problem_findings": [problem],
    }
    if is_older:
        del unclean["problem_findings"]
    published(tmp_path, unclean)
    text = ElementTree.parse(tmp_path / "junit.xml").find(".//testcase[@name='verdict']/error").text
    assert (problem["message"] in text, problem["next_step"] in text) == (True, not is_older)


def test_a_clusters_words_stay_text_in_every_format(tmp_path):
    def tags(text):
        broken = report(f"a{text}".replace("\ud800", ""), "failed", node=f"n{text}", text=text)
        broken = with_coverage(broken, uncapped=[f"a/b{text}"], text=text) | {
            "skipped": {f"a{text}": f"b{text}"}
        }
        fleet = published(tmp_path, broken, unreachable("b", text=text))
        (tmp_path / "history.json").unlink()
        tokens = MarkdownIt().enable("table").parse((tmp_path / "summary.md").read_text())
        found = [each.type for token in tokens for each in [token, *(token.children or [])]]
        return fleet, [each for each in found if each != "text"]

    plain, (fleet, awkward) = tags("")[1], tags(AWKWARD)
    assert awkward == plain
    assert "<b>y</b>" in ElementTree.parse(tmp_path / "junit.xml").find(".//failure").text
    assert not set("\x1b\x00\u202e") & set(as_text(fleet, tmp_path))
    assert json.loads((tmp_path / "fleet.json").read_text())["clusters"][0]["findings"][0]["nodes"] == [
        f"n{AWKWARD}"
    ]


def test_the_metrics_pass_promtool_whatever_a_name_holds(tmp_path):
    published(tmp_path, report('a"b\\c\n', "failed", node=AWKWARD), unreachable())
    assert promtool("check", "metrics", stdin=(tmp_path / "metrics.prom").read_text()) == ""


def test_a_page_beside_one_clusters_report_links_to_its_bundles(tmp_path):
    write_page(report(cap="failed"), tmp_path, lambda *_: "aliquot demo")
    assert [path.name for path in tmp_path.iterdir()] == ["index.html"]
    (link,) = set(re.findall(r'href="([^"#]+\.json)"', (tmp_path / "index.html").read_text()))
    assert tmp_path / link == tmp_path / "bundles" / f"{CAP}.json"


def test_a_run_without_an_opt_in_does_not_fix_what_failed_with_it(tmp_path):
    opted = {"opted_in": ["reclaim"]}
    assert changes(nights(tmp_path, report(cap="failed", **opted), report(cap="not_applicable", day=2))) == []
    assert nights(tmp_path, report(cap="failed", day=3, **opted))["failing_since"][CAP][:10] == "2026-11-01"


def test_a_pass_on_another_node_does_not_fix_one_that_was_too_busy_to_test(tmp_path):
    elsewhere = report(day=2, node="gpu-1", nodes_not_tested={"gpu-0": "every GPU is in use"})
    cluster = nights(tmp_path, report(cap="failed"), elsewhere)
    assert (list(cluster["failing_since"]), {trend for _, trend in changes(cluster)}) == ([CAP], {"neutral"})
    assert nights(tmp_path, report(day=3))["failing_since"] == {}


def test_a_failure_goes_with_its_node(tmp_path):
    cluster = nights(tmp_path, report(cap="failed"), report(day=2, node="gpu-2"))
    assert (cluster["failing_since"], {trend for _, trend in changes(cluster)}) == ({}, {"better"})


def test_the_summary_names_a_waiver(tmp_path):
    published(tmp_path, report() | {"waived": {"driver-version": "a trial"}})
    assert "waived: driver-version" in (tmp_path / "summary.md").read_text()


def test_a_play_never_reports_a_file_that_another_run_left(tmp_path):
    (tmp_path / "prod").mkdir()
    (tmp_path / "prod" / "report.json").write_text(json.dumps(report()))
    run = {
        "cluster": "prod",
        "reports": str(tmp_path),
        "inventory": "hosts.yml",
        "selection": {"profile": "full"},
    }
    with pytest.raises(AliquotError, match="is of another run"):
        report_on([run | {"started": report(day=2)["started"]}])
    assert report_on([run | {"started": report()["started"]}])[0] == "conformant"
