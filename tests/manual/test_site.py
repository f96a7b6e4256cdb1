"""The site has every page, needs no network, and does not build with a broken link."""

import re
import shutil

import pytest

from aliquot.resources import ROOT
from tests.manual.blocks import PAGES
from tools import manual

needs_zensical = pytest.mark.skipif(
    not shutil.which("zensical"), reason="zensical is not on PATH; run make dev"
)


def pages_in(menu):
    for entry in menu:
        (target,) = entry.values()
        yield from [target] if isinstance(target, str) else pages_in(target)


def built(folder, link):
    """Build a manual of one page with this link, and return the exit code."""
    (folder / "docs").mkdir()
    (folder / "pod.yaml").write_text("kind: Pod\n")
    (folder / "README.md").write_text("# Home\n\n[Manual](docs/README.md)\n")
    (folder / manual.INDEX).write_text("# Index\n\n## Start\n\n| Page |\n|---|\n| [One](one.md) |\n")
    (folder / "docs/one.md").write_text(
        f"# One\n\n## What `site.yml` does\n\n[A link]({link})\n\n| Flag |\n|---|\n| `a \\| b` |\n"
    )
    return manual.build(folder, folder / "build")


@pytest.mark.parametrize("link", ["two.md", "../gone.yaml", "../docs"])
def test_a_link_to_no_file_fails_the_build(tmp_path, link):
    with pytest.raises(FileNotFoundError, match=re.escape(link)):
        built(tmp_path, link)


def test_the_site_and_its_menu_have_every_page():
    readmes = [*ROOT.glob("roles/*/README.md"), *ROOT.glob("charts/*/README.md")]
    pages = [*PAGES, "CHANGELOG.md", *(str(readme.relative_to(ROOT)) for readme in readmes)]
    assert set(pages) <= set(map(str, manual.linked_files(ROOT)))
    assert sorted(pages_in(manual.configuration(ROOT)["nav"])) == sorted(pages)


@needs_zensical
@pytest.mark.parametrize("link", ["#nowhere", "../README.md#nowhere"])
def test_a_broken_anchor_fails_the_build(tmp_path, link):
    assert built(tmp_path, link) != 0


@needs_zensical
def test_a_page_is_searchable_and_loads_nothing_from_the_network(tmp_path):
    assert built(tmp_path, "../pod.yaml) [and another](#what-siteyml-does") == 0
    site = tmp_path / "build/site"
    page = (site / "docs/one.html").read_text()
    assert re.findall(r"""<(?:link|script|img)\b[^>]*["'](?:https?:)?//[^>]*>""", page) == []
    assert "<code>a | b</code>" in page
    assert "docs/one.html#what-siteyml-does" in (site / "search.json").read_text()
    assert (site / "pod.yaml").exists()
