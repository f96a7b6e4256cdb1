"""The usage that `conform` and `nightly` read for their page never costs a run its verdict, report or exit code."""

import base64
import json
import os
import signal
import tarfile
import threading
from contextlib import nullcontext
from io import BytesIO
from types import SimpleNamespace

import pytest

from aliquot.cli import conform, nightly
from aliquot.fleet import in_cluster
from aliquot.fleet.conformance import Interrupted, Runner
from aliquot.usage import reading
from tests.reports.support import report
from tests.usage.support import busy_world, usage_of

BAR = 'class="bar"'


@pytest.fixture
def night(user, monkeypatch):
    """Return a run whose suite finds a failure at once. `read` stands for the reading of its cluster's usage."""
    variables = {"aliquot_pins": "2026-11", "aliquot_sharing_mode": "NvFractions", "aliquot_context": "prod"}
    (user.folder / "variables.json").write_text(json.dumps(variables))
    inventory = user.folder / user.file("hosts.yml", {"gpu_clusters": {"hosts": {"prod": variables}}})
    reports, usage = user.folder / "reports", usage_of(busy_world())
    options = {
        "conform": ["-i", str(inventory)],
        "nightly": ["--cluster=prod", f"--variables={user.folder / 'variables.json'}"],
    }
    found = SimpleNamespace(stored=[], usage=usage, read=lambda: usage, page=reports / "index.html")
    found.run = lambda command: user.run(command, *options[command], f"--report-dir={reports}")
    cluster = SimpleNamespace(get=lambda *_: None, apply=found.stored.append)
    monkeypatch.setattr(in_cluster, "write_kubeconfig", lambda path: path.touch())
    monkeypatch.setattr(nightly, "Cluster", lambda *_: nullcontext(cluster))
    monkeypatch.setattr(Runner, "run", lambda *_: {"prod": report(cap="failed")})
    monkeypatch.setattr(reading, "_read_or_explain", lambda *_, **__: found.read())
    return found


def kept_page(config_map):
    with tarfile.open(
        fileobj=BytesIO(base64.b64decode(config_map["binaryData"]["report.tar.gz"]))
    ) as archive:
        return archive.extractfile("index.html").read().decode()


def test_the_night_is_kept_before_usage_is_read_and_again_with_its_cards(night):
    assert night.run("nightly")[0] == 1
    assert [kept_page(each).count(BAR) for each in night.stored] == [0, 3]


@pytest.mark.parametrize("command", ["conform", "nightly"])
@pytest.mark.parametrize("mishap", ["crash", "hang", "signal"])
def test_a_reading_that_goes_wrong_costs_only_the_drawing(night, monkeypatch, command, mishap):
    is_over = threading.Event()

    def read():
        if mishap == "crash":
            raise KeyError("an odd pod")
        if mishap == "signal":
            os.kill(os.getpid(), signal.SIGTERM)
        is_over.wait(30)
        return night.usage

    night.read = read
    monkeypatch.setattr(conform, "USAGE_SECONDS", 0.05 if mishap == "hang" else 30)
    code, out, err = night.run(command)
    is_over.set()

    page = night.page.read_text()
    assert (code, str(night.page) in out, BAR in page) == (1, True, False)
    assert "aliquot usage" in page if mishap == "hang" else "warning" in err
    assert bool(night.stored) == (command == "nightly")


@pytest.mark.parametrize("command", ["conform", "nightly"])
def test_an_interrupted_run_reads_no_usage(night, monkeypatch, command):
    def run(*_):
        raise Interrupted({"prod": report(cap="failed")})

    monkeypatch.setattr(Runner, "run", run)
    assert (night.run(command)[0], BAR in night.page.read_text()) == (1, False)


def test_the_drawing_does_not_push_the_evidence_out_of_the_config_map(night):
    night.usage["cards"][0]["tenants"][0]["pod"] = os.urandom(2**20).hex()
    code, _, err = night.run("nightly")
    (kept,) = night.stored
    assert (code, kept["metadata"]["annotations"]["aliquot.dev/archive"], "warning" in err) == (
        1,
        "whole",
        True,
    )
