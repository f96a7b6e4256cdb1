"""The section that draws each card, in a real browser."""

import pytest

from aliquot.reports import page
from aliquot.reports.publishing import add_usage
from tests.reports.support import published, report, running_browser
from tests.reports.test_page import MARKUP
from tests.usage.support import as_fleet, busy_world, usage_of

FITS = "document.documentElement.scrollWidth <= innerWidth"
WIDTH = "it.getBoundingClientRect().width"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with running_browser(tmp_path_factory.mktemp("profile")) as browser:
        yield browser


def written(folder, cluster):
    (path := folder / "usage.html").write_text(page.render_usage(as_fleet(cluster)))
    return path


def test_the_report_draws_each_card_to_scale_and_each_team_in_its_colour(browser, tmp_path):
    add_usage(
        published(tmp_path, report("prod"), report("other")), as_fleet(usage_of(busy_world())), tmp_path
    )
    browser.open(tmp_path / "index.html")
    assert browser.each(".usage", "it.closest('section').querySelector('h2').firstChild.data.trim()") == [
        "prod"
    ]
    parts = browser.each(".bar i, .bar b", f"{WIDTH} / it.closest('.bar').clientWidth * 40960")
    assert parts == pytest.approx([16384, 1000, 20480, 6000, 4096, 40960, 30000], abs=150)
    colour = "getComputedStyle(it).backgroundColor"
    vision, speech = browser.each(".teams .swatch", colour)
    assert browser.each(".bar b", colour) == [speech, vision, vision]
    assert (vision != speech, len(browser.each(".bar")), browser.seen("Log.entryAdded")) == (True, 3, [])


def test_queues_past_the_colours_are_named_under_their_cards(browser, tmp_path):
    w = busy_world()
    w.node("gpu-2", gpus=9)
    for number in range(7):
        w.running({}, name=f"pod-{number}", gpus=1, queue=f"queue-{number}", node="gpu-2")
    w.running({}, name="foreign", gpus=1, node="gpu-2", schedulerName="default-scheduler")
    browser.open(written(tmp_path, usage_of(w)))
    assert sorted(browser.each(".nodes br", "it.nextSibling.data")) == ["queue-6", "speech"]


def test_a_clusters_own_words_stay_text(browser, tmp_path):
    w = busy_world()
    w.node("gpu-1", gpus=4, labels={"nvidia.com/gpu.product": MARKUP})
    w.running({}, name=MARKUP, gpus=1, queue=MARKUP)
    browser.open(written(tmp_path, usage_of(w) | {"cluster": MARKUP}))
    assert (browser.each("img, script"), browser.each("h2", "it.textContent")) == ([], [MARKUP])
    assert any(MARKUP in title for title in browser.each(".bar i", "it.title"))


@pytest.mark.slow
def test_a_thousand_nodes_are_folded_away_and_all_fit_on_a_phone(browser, tmp_path):
    cluster = usage_of(busy_world())
    cluster["cards"] = [
        card | {"node": f"gpu-{number}"} for number in range(1000) for card in cluster["cards"]
    ]
    browser.open(written(tmp_path, cluster), width=360)
    assert sum(browser.each(".nodes article", "it.checkVisibility()")) == page.NODES_SHOWN
    browser.click(".usage summary")
    assert (sum(browser.each(".nodes article", "it.checkVisibility()")), len(browser.each(".bar"))) == (
        1000,
        3000,
    )
    assert browser.evaluate(FITS)
