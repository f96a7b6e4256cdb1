"""The manual's rehearsals, as they are written there, in a clone of the last commit."""

import json

import pytest

from tests.manual.reader import Reader

pytestmark = pytest.mark.soak


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    with Reader(tmp_path_factory.mktemp("manual")) as reader:
        reader.shell("make")
        reader.activate()
        yield reader


def restored(reader, *folders):
    return [json.loads((reader.clone / each / "rehearsal.json").read_text())["restored"] for each in folders]


def test_on_a_cluster_in_a_lab_and_by_the_playbook(reader):
    reader.get_cluster("staging", aliquot_rehearsal=True, aliquot_pins="2026-10")
    said = reader.type("docs/how-to/rehearsals.md", "--lab", naming={"--cluster prod": "--cluster staging"})
    assert "failed=0" in said
    assert restored(reader, "reports/staging", "reports/prod") == [True, True]


def test_before_an_upgrade(reader):
    reader.close()
    reader.get_cluster("staging", aliquot_rehearsal=True, aliquot_pins="2026-10")
    reader.type("docs/how-to/upgrades.md", "pins compare", only="rehearse")
    assert restored(reader, "rehearsals/2026-12") == [True]


def test_the_demo(reader):
    reader.close()
    reader.shell("make rehearse-demo")
    assert restored(reader, "reports/to-2026-10", "reports/to-2026-11") == [True, True]
