"""What a release wrote still opens, whole. The files in stored/ are never edited: a new format gets a new folder.

report.json, rehearsal.json and locked.yml come from labs; fleet.json and history.json from two made-up nights.
"""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import pytest
import yaml

from aliquot.model.rehearsal_record import fingerprint, read_record
from aliquot.rehearsal import page as rehearsal_page
from aliquot.rehearsal import summary as rehearsal_summary
from aliquot.reports import junit, markdown, metrics, page
from aliquot.reports.history import History
from aliquot.upstream import pins
from tests.rehearsal.support import spec
from tests.reports.support import CAP, published, report, validate


@pytest.fixture(params=sorted(Path(__file__).with_name("stored").iterdir()), ids=lambda path: path.name)
def stored(request):
    return request.param


def read(path):
    return json.loads(path.read_text())


@pytest.mark.parametrize("name", ["report", "fleet", "history", "rehearsal"])
def test_a_document_meets_todays_schema(stored, name):
    validate(name, read(stored / f"{name}.json"))


def test_a_clusters_report_goes_whole_into_a_fleets(stored, tmp_path):
    earlier = read(stored / "report.json")
    (cluster,) = published(tmp_path, earlier)["clusters"]
    assert cluster["report"] == earlier
    assert sum(sum(area["counts"].values()) for area in cluster["areas"].values()) == len(earlier["checks"])


@pytest.mark.parametrize("render", [page.render, markdown.render, junit.render])
def test_a_fleets_report_is_drawn_with_every_finding(stored, render):
    fleet = read(stored / "fleet.json")
    text = render(fleet)
    steps = [finding["next_step"] for cluster in fleet["clusters"] for finding in cluster["findings"]]
    assert [step in text for step in steps] == [True, True]


def test_a_fleets_report_gives_its_metrics(stored):
    assert f'check_failing{{cluster="prod",check="{CAP}"}} 1' in metrics.render(
        read(stored / "fleet.json")["clusters"]
    )


def test_a_history_loses_nothing_and_goes_on(stored, tmp_path):
    assert json.loads(History.read(stored / "history.json").as_text()) == read(stored / "history.json")
    shutil.copy(stored / "history.json", tmp_path)
    (cluster,) = published(tmp_path, report("prod", "failed", day=3))["clusters"]
    assert [run["verdict"] for run in cluster["runs"]] == ["conformant", "violated", "violated"]
    assert (cluster["changes"], cluster["failing_since"]) == ([], {CAP: "2026-11-02T02:17:00+00:00"})


def test_a_rehearsal_still_vouches_for_the_same_stacks(stored):
    document, record = read(stored / "rehearsal.json"), read_record(stored)
    assert asdict(record) == {key: document[key] for key in asdict(record)}
    assert record.origin.fingerprint == fingerprint(spec())
    assert record.target.fingerprint == fingerprint(spec(gpu_fractioning_version="v0.1.8"))
    assert "PASSED WITH DISRUPTION on SIMULATED GPUs" in rehearsal_summary.render(document)
    html = rehearsal_page.render(document)
    assert {holder["name"] in html for leg in document["legs"] for holder in leg["holders"]} == {True}


def test_a_locked_set_keeps_every_version_and_digest(stored):
    document = yaml.safe_load((stored / "locked.yml").read_text())
    locked = spec(pins=str(stored / "locked.yml"))
    assert asdict(locked.digests) == document["digests"]
    assert fingerprint(locked) == fingerprint(spec())
    assert set(map(pins.chart_key, locked.stack)) == set(document["digests"]["charts"])
