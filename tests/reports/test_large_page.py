"""A page with more GPUs and cards than it draws, in a real browser. The limits are lowered to keep it small."""

import re

import pytest

from aliquot.reports import page, publishing
from aliquot.suite.declaration import Check
from aliquot.suite.outcomes import CheckEnded, CheckResult, Outcome
from aliquot.suite.runner.report import SuiteRun
from tests.reports.support import dated, published, report, running_browser, with_coverage
from tests.reports.test_page import MARKUP
from tests.usage.support import as_fleet, busy_world, usage_of

NODES = 12
_NAMES_AND_FIGURES = re.compile(r"[A-Za-z/-]*\d(?:[\w,-]*\w)?")


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with running_browser(tmp_path_factory.mktemp("profile")) as browser:
        yield browser


def lower_limits(monkeypatch):
    for name, value in {"MOST_GPUS_DRAWN": 14, "MOST_CARDS_DRAWN": 14, "LARGE_FROM": 1}.items():
        monkeypatch.setattr(page, name, value)


def cluster(name, cap, text=""):
    """Return the report and the usage of a cluster in which each node has figures of its own."""
    made, used = with_coverage(report(name, cap), nodes=NODES, text=text), usage_of(busy_world())
    proof, cards = made["checks"][1], []
    for number in range(NODES):
        node, reached = f"gpu-{number}{text}", (21000 if cap == "failed" else 20000) + number
        result = report(name, cap, node=node, text=f"-{number}{text}", reached=reached)["checks"][1]["nodes"]
        (ceiling,) = result[node]["ceilings"]
        result[node]["ceilings"].append(
            ceiling | {"pod": f"again-{number}{text}", "limit_mib": 20100 + number}
        )
        proof["nodes"] |= result
        for at, card in enumerate(used["cards"]):
            tenants = [
                each | {"pod": f"team/pod-{number}-{each['used_mib']}{text}"} for each in card["tenants"]
            ]
            cards.append(card | {"node": node, "uuid": f"GPU-{number}-{at}", "tenants": tenants})
    made["scope"]["devices"] = {f"only-a-kernel-1{text}": [{"uuid": "GPU-77", "name": "A100"}]}
    return made, used | {"cluster": name, "cards": cards}


def opened(browser, folder, text="", width=1280):
    folder.mkdir()
    reports, usages = zip(*(cluster(f"c-{cap}", cap, text) for cap in ("failed", "passed")), strict=True)
    publishing.add_usage(published(folder, *reports), as_fleet(*usages), folder)
    browser.open(folder / "index.html", width)


def names_and_figures(browser):
    """Return all that has a digit in each panel, with what its drawings tell when they are pointed at or read aloud."""
    told = "[it, ...it.querySelectorAll('*')].map(e => [e.title, e.ariaLabel, ...[...e.childNodes].map(n => n.data)])"
    panels = browser.each(":is(.gpus, .usage, .coverage)", f"{told}.flat().join(' ')")
    return [set(_NAMES_AND_FIGURES.findall(each)) for each in panels]


def test_what_is_not_drawn_keeps_every_name_and_figure(browser, tmp_path, monkeypatch):
    opened(browser, tmp_path / "whole")
    drawn, gpus, cards = names_and_figures(browser), len(browser.each(".gpu")), len(browser.each(".bar"))
    assert browser.each(".listing") == []

    lower_limits(monkeypatch)
    opened(browser, tmp_path / "large")

    assert len(browser.each(".gpu")) < gpus
    assert len(browser.each(".bar")) == 12 < cards
    assert [before - now for before, now in zip(drawn, names_and_figures(browser), strict=True)] == [
        set()
    ] * 6


def test_every_failed_node_is_named_though_all_have_one_message(tmp_path):
    made, ended = report(), CheckEnded("the neighbour lost its data.", "Read its log.")
    names = [f"node-{number:02}" for number in range(NODES)]
    result = CheckResult(
        nodes={name: CheckResult(Outcome.FAILED, str(ended), finding=ended.finding) for name in names}
    )
    result.adopt_worst()
    made["checks"] += dated(SuiteRun("prod", results={Check("isolation.data", "It lasts."): result}), 1)[
        "checks"
    ]

    published(tmp_path, made | {"verdict": "violated"})

    assert re.findall(r"Failed on (node-\d+):", (tmp_path / "index.html").read_text()) == names


def test_failures_are_drawn_first_and_those_that_are_folded_away_are_counted(browser, tmp_path, monkeypatch):
    lower_limits(monkeypatch)
    opened(browser, tmp_path / "room")
    assert len(browser.each("#c1 .gpus > .gpu > .ceiling.failed")) == NODES

    monkeypatch.setattr(page, "MOST_GPUS_DRAWN", 5)
    opened(browser, tmp_path / "no-room")
    assert len(browser.each("#c1 .gpus > .gpu > .ceiling.failed")) == 5
    assert browser.each(".gpus > details > summary b", "it.textContent") == [
        f"{NODES - 5} failed or untested"
    ]


def test_a_link_leads_into_a_cluster_that_is_not_laid_out_yet(browser, tmp_path, monkeypatch):
    lower_limits(monkeypatch)
    opened(browser, tmp_path / "large")
    assert browser.each("#c2 h2", "it.checkVisibility({contentVisibilityAuto: true})") == [False]

    browser.click("a[href='#c2-memory']")

    (top,) = browser.each("details[open] > :target", "it.getBoundingClientRect().top / innerHeight")
    assert 0 <= top < 1


def test_listed_markup_stays_text_and_fits_on_a_phone(browser, tmp_path, monkeypatch):
    lower_limits(monkeypatch)
    opened(browser, tmp_path / "large", MARKUP, width=320)
    browser.unfold()

    assert browser.each("img, script, .listing *") == []
    assert set(browser.each(".listing", "it.textContent.includes('<script>')")) == {True}
    assert set(browser.each("html, .panel, .listing", "it.scrollWidth - it.clientWidth")) == {0}


def test_a_large_fleets_json_has_the_same_content_on_one_line(tmp_path, monkeypatch):
    indented = published(tmp_path, report())
    monkeypatch.setattr(publishing, "INDENTED_BELOW", 2)

    assert published(tmp_path, report()) == indented
    assert (tmp_path / "fleet.json").read_text().count("\n") == 1
