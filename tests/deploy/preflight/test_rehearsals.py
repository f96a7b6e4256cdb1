"""A cluster that upgrades only on a matching passed record."""

import json
import re
from dataclasses import asdict

import pytest

from aliquot.model.finding import Level
from aliquot.model.rehearsal_record import FILE_NAME, RehearsedStack

NOW = {"pins": "2026-11", "sharing_mode": "Disabled", "kai_scheduler_version": "v0.18.6"}
NEXT = NOW | {"kai_scheduler_version": "v0.18.9"}
WHAT_IT_REHEARSED = "2026-11.*Disabled.*2026-11.*Disabled"
REQUIRED = {"require_rehearsal": True, "rehearsal": False}


@pytest.fixture
def attempt(site, tmp_path):
    """Return a function that writes a record and returns the rule's finding about the change to NEXT."""
    site.install(**NOW)

    def end(variables):
        site.declare(**variables)
        return asdict(RehearsedStack.of(site.spec()))

    def run(origin=NOW, target=NEXT, verdict="passed", hardware="real", **variables):
        head = {"format_version": 1, "cluster": "staging", "verdict": verdict, "hardware": hardware}
        (tmp_path / "march").mkdir(exist_ok=True)
        (tmp_path / "march" / FILE_NAME).write_text(
            json.dumps(head | {"origin": end(origin), "target": end(target)})
        )
        site.declare(**NEXT | REQUIRED | {"rehearsal_records": [str(tmp_path)]} | variables)
        return site.finding("rehearsal-record")

    return run


def test_a_matching_record_opens_the_way_there_and_the_way_back(attempt):
    assert attempt().level is Level.NOTE
    assert attempt(origin=NEXT, target=NOW, verdict="passed_with_disruption").level is Level.NOTE


def test_no_record_does_not(attempt):
    finding = attempt(rehearsal_records=[])
    assert (finding.level, finding.details) == (Level.BLOCKER, ())


@pytest.mark.parametrize(
    ("difference", "cause"),
    [
        ({"rehearsal_records": ["absent.json"]}, "absent.json"),
        ({"verdict": "failed"}, "it failed"),
        ({"hardware": "simulated"}, "aliquot_accept_simulated_rehearsal"),
        (
            {"hardware": "unknown", "accept_simulated_rehearsal": True},
            r"\bunknown\b.*aliquot_accept_simulated_rehearsal",
        ),
        (
            {"origin": NOW | {"kai_scheduler_version": "v0.17.0"}},
            "kai_scheduler v0.18.6",
        ),
        (
            {"origin": NOW | {"sharing_mode": "NonMemoryEnforced"}},
            "mode Disabled",
        ),
        ({"kai_scheduler_values": {"scheduler": {"placementStrategy": "spread"}}}, WHAT_IT_REHEARSED),
        ({"sharing_mode": "NonMemoryEnforced"}, WHAT_IT_REHEARSED),
    ],
)
def test_any_other_record_does_not_and_the_finding_says_why(attempt, difference, cause):
    finding = attempt(**difference)
    (detail,) = finding.details
    assert finding.level is Level.BLOCKER
    assert re.search(cause, detail)


def test_a_simulated_record_counts_only_if_the_inventory_says_so(attempt):
    assert attempt(hardware="simulated", accept_simulated_rehearsal=True).level is Level.NOTE


def test_a_failed_record_of_the_same_change_outweighs_a_passed_one(attempt, tmp_path):
    attempt(verdict="failed")
    (tmp_path / "march").rename(tmp_path / "april")
    finding = attempt()
    (detail,) = finding.details
    assert finding.level is Level.BLOCKER
    assert detail.startswith(str(tmp_path / "april" / FILE_NAME))


def test_a_first_install_and_a_change_of_queues_need_no_record(site):
    site.declare(**NOW, **REQUIRED)
    assert site.blockers() == []
    site.install(**NOW).declare(**NOW, **REQUIRED, queues=[{"name": "new"}])
    assert site.has_work()
