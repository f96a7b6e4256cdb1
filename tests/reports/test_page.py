"""The page in a real browser."""

import json

import pytest

from tests.reports.support import (
    CAP,
    published,
    report,
    running_browser,
    unreachable,
    with_cause,
    with_coverage,
)

MARKUP = """</pre></title>"'><img src=x onerror="document.title='run'"><script>document.title='run'</script>{{7*7}}"""
LEAST_CONTRAST = 4.5

_CONTRAST = """(() => {
  const light = colour => colour.match(/[\\d.]+/g).slice(0, 3).map(c => c / 255)
    .map(c => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4)
    .reduce((sum, c, i) => sum + c * [0.2126, 0.7152, 0.0722][i], 0.05);
  let behind = it;
  while (getComputedStyle(behind).backgroundColor == 'rgba(0, 0, 0, 0)') behind = behind.parentElement;
  const [ink, paper] = [light(getComputedStyle(it).color), light(getComputedStyle(behind).backgroundColor)];
  return [Math.max(ink / paper, paper / ink), it.className || it.tagName, paper];
})()"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with running_browser(tmp_path_factory.mktemp("profile")) as browser:
        yield browser


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder, long_name = tmp_path_factory.mktemp("report"), "arn:aws:eks:eu-west-1:" + "0123456789" * 9
    published(folder, report("alpha"), report("broken"), report("cut-off"))
    broken = with_coverage(report("broken", "failed", day=2), nodes=7, uncapped=["vision/" + "a" * 200])
    tonight = [with_coverage(report("alpha", day=2)), broken, unreachable("cut-off", day=2)]
    published(folder, *tonight, report(long_name, "known_limit", day=2, node="n" * 200, reached=21504))
    return folder / "index.html"


def test_the_first_screen_has_the_answer(browser, page):
    browser.open(page)
    assert browser.each("h1") == ["4 clusters: 1 violated, 1 incomplete, 2 conformant"]
    assert browser.each(".caveat")[0].startswith("SIMULATED GPUs")
    rows = browser.each(".matrix tbody tr", "it.innerText.replace(/\\s+/g, ' ')")
    assert rows[0].startswith(
        "broken simulated GPUs · 1 of 2 nodes 212 of 226 fractions covered ✕ violated 1 passed 1 failed"
    )
    assert "incomplete Nothing was tested: cannot reach the API server" in rows[1]
    assert f"broken {CAP}: passed → failed" in browser.each("#changes span")
    assert browser.each("#changes", "it.getBoundingClientRect().bottom < innerHeight") == [True]


def test_the_page_gives_the_coverage_and_names_what_it_leaves_out(browser, page):
    browser.open(page)
    assert browser.each("header .uncapped")[0].startswith("broken has 1 uncapped pod: vision/aaa")
    assert browser.each(".finding .severity") == ["critical"]
    assert browser.each(".coverage", "it.classList[2]") == ["failed", "untested"]
    shown = browser.each(".coverage.untested")[0]
    assert all(text in shown for text in ("212 of 214", "95% required", "busy-0", "vision/train-1"))
    assert "busy-6" not in browser.each(".coverage.failed")[0]
    browser.unfold()
    assert "busy-6" in browser.each(".coverage.failed")[0]


def test_it_asks_for_nothing_but_itself(browser, page):
    browser.open(page)
    browser.unfold()
    assert [each["request"]["url"] for each in browser.seen("Network.requestWillBeSent")] == [page.as_uri()]
    assert browser.seen("Log.entryAdded") == []


def test_a_failed_cell_leads_to_the_next_step_and_the_command(browser, page):
    browser.open(page)
    browser.click(".cell.failed")
    (finding,) = browser.each(":target")
    assert "Next step\nCheck fractiond on gpu-0." in finding
    assert f"--cluster=broken --check={CAP} --node=gpu-0" in finding
    assert "an event" not in finding
    browser.click(":target summary")
    assert all(
        text in browser.each(":target")[0] for text in ("21,504 MiB", "an event", "a log", "aliquot why")
    )


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (320, "dark")])
def test_a_cause_is_one_finding_with_its_fix_and_its_tenants(browser, tmp_path, width, scheme):
    fleet = published(tmp_path, with_cause(report("broken", "failed", day=2)))
    browser.open(tmp_path / "index.html", width, scheme)

    assert browser.each(".cell.failed", "it.hash") == ["#c1-f1", "#c1-f1"]
    (finding,) = browser.each(".finding")
    shown = (
        "a title",
        "some evidence",
        "Restart fractiond",
        "7 fractions of 7 teams",
        "3 days",
        "team-4",
        CAP,
    )
    assert [text for text in shown if text not in finding] == []
    assert "team-6" not in finding
    browser.click(".fix .command")
    (command,) = fleet["clusters"][0]["findings"][0]["cause"]["commands"]
    assert browser.evaluate("getSelection().toString()").strip() == command["line"]
    browser.unfold()
    assert "team-6" in browser.each(".finding")[0]
    assert set(browser.each("html, .panel", "it.scrollWidth - it.clientWidth")) == {0}
    assert (
        min(ratio for ratio, *_ in browser.each(".finding :is(p, dd, li, pre, span)", _CONTRAST))
        >= LEAST_CONTRAST
    )


def test_every_link_within_the_page_leads_somewhere(browser, page):
    browser.open(page)
    assert set(browser.each("a[href^='#']", "!!document.getElementById(it.hash.slice(1))")) == {True}


@pytest.mark.parametrize("width", [1280, 360])
def test_the_bars_are_to_scale(browser, page, width):
    browser.open(page, width)
    spans = "[it.getBoundingClientRect(), it.parentElement.getBoundingClientRect()]"
    in_mib = (
        f"(([bar, card]) => [bar.left, bar.right].map(x => (x - card.left) / card.width * 40960))({spans})"
    )
    request, reached, within, limit, *neighbour = browser.each("#c1 .lane i", in_mib)
    assert [*request, *limit, *within] == pytest.approx([0, 20480] * 3, abs=50)
    assert reached == pytest.approx([0, 21504], abs=50)
    assert [*neighbour[0], *neighbour[2]] == pytest.approx([20480, 40960, 40960 - 1444, 40960], abs=50)


def test_beside_tenants_a_bar_is_what_the_two_pods_booked(browser, tmp_path):
    on_node = (tonight := report(reached=736))["checks"][1]["nodes"]["gpu-0"]
    on_node["evidence"]["beside_tenants"] = True
    on_node["ceilings"][0] |= {"request_mib": 1024, "limit_mib": 1024}
    on_node["ceilings"][0]["neighbour"] |= {"request_mib": 3072, "limit_mib": 3072}
    published(tmp_path, tonight)
    browser.open(tmp_path / "index.html")
    assert browser.each(".lane .request", "it.style.width") == ["25%", "75%"]
    assert "4,096 MiB" in browser.each("figcaption")[0]


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("width", [1280, 768, 320])
def test_it_fits_and_can_be_read(browser, page, width, scheme):
    browser.open(page, width, scheme)
    browser.unfold()
    assert browser.each("html, .panel", "it.scrollWidth - it.clientWidth").count(0) == len(
        browser.each("html, .panel")
    )
    texts = browser.each("body :is(h1, h2, h4, p, a, b, dt, dd, pre, span, small, summary, .mark)", _CONTRAST)
    assert [(ratio, name) for ratio, name, _ in texts if ratio < LEAST_CONTRAST] == []
    assert (browser.each("h1", _CONTRAST)[0][2] < 0.5) == (scheme == "dark")


def test_markup_stays_text(browser, tmp_path):
    def elements(text):
        folder = tmp_path / str(len(text))
        folder.mkdir()
        for day, cap in ((1, "passed"), (2, "failed")):
            broken = report(f"a{text}", cap, day=day, node=f"node{text}", text=text, selection=f"-k {text}")
            broken = with_coverage(broken, uncapped=[f"a/b{text}"], text=text) | {
                "skipped": {f"a{text}": f"b{text}"}
            }
            explained = with_cause(report(f"c{text}", "failed", day=day, node=f"node{text}"), text=text)
            published(
                folder,
                broken | {"waived": {"rule": text}},
                explained,
                unreachable(f"b{text}", day=day, text=text),
            )
        browser.open(folder / "index.html")
        browser.unfold()
        return browser.each(":not(.command > span)", "[it.tagName, it.getAttributeNames()]")

    assert elements("") == elements(MARKUP)
    (shown,) = browser.each("body")
    assert all(f"{where}{MARKUP}" in shown for where in ("node", "a log", "an event", "a fault", "refused"))
    assert browser.evaluate("document.title").startswith("3 clusters")


def test_one_click_selects_a_whole_command(browser, page):
    browser.open(page, 360)
    browser.click(".command")
    fleet = json.loads(page.with_name("fleet.json").read_text())
    assert (
        browser.evaluate("getSelection().toString()").strip() == fleet["clusters"][0]["findings"][0]["rerun"]
    )
