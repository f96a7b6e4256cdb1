"""A cluster that upgrades only on a matching passed record."""

import json
from dataclasses import asdict

import pytest

from aliquot.errors import RefusedError
from aliquot.inventory.loader import load_spec
from aliquot.model.rehearsal_record import FILE_NAME, RehearsedStack
from tests.deploy.support import running_site

NOW = {"pins": "2026-11", "sharing_mode": "Disabled", "kai_scheduler_version": "v0.18.6"}
NEXT = NOW | {"kai_scheduler_version": "v0.18.9"}
REQUIRED = {"require_rehearsal": True, "rehearsal": False}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with running_site(tmp_path_factory.mktemp("lab")) as site:
        site.declare(**NOW, **REQUIRED)
        site.converge()
        yield site


@pytest.fixture
def attempt(site, tmp_path):
    def end(variables):
        site.declare(**variables)
        return asdict(RehearsedStack.of(load_spec(site.inventory, "lab")))

    def run(origin=NOW, target=NEXT, verdict="passed", hardware="real", **variables):
        head = {"format_version": 1, "cluster": "staging", "verdict": verdict, "hardware": hardware}
        (tmp_path / "march").mkdir(exist_ok=True)
        (tmp_path / "march" / FILE_NAME).write_text(
            json.dumps(head | {"origin": end(origin), "target": end(target)})
        )
        site.declare(**NEXT | REQUIRED | {"rehearsal_records": [str(tmp_path)]} | variables)
        return site.preflight()[1].plan

    return run


def test_a_matching_record_opens_the_way_there_and_the_way_back(attempt):
    assert "the change was rehearsed" in attempt()
    assert "the change was rehearsed" in attempt(origin=NEXT, target=NOW, verdict="passed_with_disruption")


@pytest.mark.parametrize(
    ("difference", "cause"),
    [
        ({"rehearsal_records": []}, "no passed rehearsal matches"),
        ({"rehearsal_records": ["absent.json"]}, "cannot read the rehearsal record"),
        ({"verdict": "failed"}, "it failed"),
        ({"hardware": "simulated"}, "aliquot_accept_simulated_rehearsal"),
        ({"hardware": "unknown", "accept_simulated_rehearsal": True}, "its hardware was unknown"),
        (
            {"origin": NOW | {"kai_scheduler_version": "v0.17.0"}},
            "did not start from .* kai_scheduler v0.18.6",
        ),
        (
            {"origin": NOW | {"sharing_mode": "NonMemoryEnforced"}},
            "did not start from .* mode Disabled",
        ),
        ({"kai_scheduler_values": {"scheduler": {"placementStrategy": "spread"}}}, "Helm values differ"),
        ({"sharing_mode": "NonMemoryEnforced"}, "the mode or the Helm values differ"),
    ],
)
def test_any_other_record_does_not(attempt, difference, cause):
    with pytest.raises(RefusedError, match=cause):
        attempt(**difference)


def test_a_simulated_record_counts_only_if_the_inventory_says_so(attempt):
    assert "the change was rehearsed" in attempt(hardware="simulated", accept_simulated_rehearsal=True)


def test_a_failed_record_of_the_same_change_outweighs_a_passed_one(attempt, tmp_path):
    with pytest.raises(RefusedError):
        attempt(verdict="failed")
    (tmp_path / "march").rename(tmp_path / "april")
    with pytest.raises(RefusedError, match=r"april/rehearsal\.json: it failed"):
        attempt()


def test_a_change_of_queues_needs_no_record(site):
    site.declare(**NOW, **REQUIRED, queues=[{"name": "new"}])
    assert site.preflight()[0].has_work
