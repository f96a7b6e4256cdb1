"""The manual's links lead somewhere, and no block of commands is left untyped without a reason."""

import re
from pathlib import Path

import pytest

from aliquot.resources import ROOT
from tests.manual.blocks import PAGES, TUTORIAL, block, blocks

ELSEWHERE = {
    ("docs/reference/probe.md", "probe.py"): "needs a GPU; tests/probe runs it on the stand-in",
    ("docs/reference/probe.md", "pytest tests/gpu"): "the same",
    (
        "docs/reference/probe.md",
        "isolation.*-cost",
    ): "needs a GPU; tests/suite/test_cards_in_lab.py runs that selection",
    ("docs/development/rig.md", "make test-upstream"): "needs root and upstream's images",
    ("docs/development/rig.md", "tests.rig up"): "the same",
    ("docs/development/rig.md", "apt-get"): "changes the machine",
    ("docs/development/rig.md", "helm pull"): "needs upstream's registries",
    ("docs/reference/performance.md", "make bench"): "needs an idle machine",
    ("docs/development/karpenter.md", "pytest tests/real_parts"): "needs Karpenter and KAI's images",
}
TYPED = [
    found
    for tests in Path(__file__).parent.glob("*_commands.py")
    for found in re.findall(r'\.type\(\s*"([^"]+)",\s*"([^"]+)"', tests.read_text())
]


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


# test_first_hour.py types the whole of the tutorial.
@pytest.mark.parametrize("page", [page for page in PAGES if page != TUTORIAL])
def test_each_block_of_commands_is_typed(page):
    covered = {block(page, "sh", holding) for where, holding in (*TYPED, *ELSEWHERE) if where == page}
    assert set(blocks(page, "sh", "console")) == covered


@pytest.mark.parametrize("page", [*PAGES, "docs/variables.md"])
def test_each_link_leads_to_a_file_and_a_heading(page):
    here = ROOT / page
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", here.read_text()):
        path = here.parent / target if target else here
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), f"{target}#{anchor}"


def test_the_readme_lists_every_page():
    assert set(re.findall(r"docs/[\w/-]+\.md", (ROOT / "README.md").read_text())) == set(PAGES[2:])
