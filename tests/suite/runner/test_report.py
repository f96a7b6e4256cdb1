"""A run's results give its verdict, its hardware and its summary."""

import json
from types import SimpleNamespace

import pytest

from aliquot.suite.declaration import Check, Profile
from aliquot.suite.outcomes import CheckResult, Outcome
from aliquot.suite.runner import report, summary


@pytest.mark.parametrize(
    ("outcomes", "problems", "verdict"),
    [
        ("passed known_limit not_applicable", [], "conformant"),
        ("passed untested", [], "incomplete"),
        ("passed", ["interrupted"], "incomplete"),
        ("not_applicable", [], "incomplete"),
        ("", [], "incomplete"),
        ("failed untested", ["interrupted"], "violated"),
    ],
)
def test_verdict(outcomes, problems, verdict):
    assert report.judge(map(Outcome, outcomes.split()), problems) == verdict


@pytest.mark.parametrize(
    ("marks", "devices", "stamp"),
    [
        ({}, ["NVIDIA A100"], "real"),
        ({}, [], "unknown"),
        ({}, ["NVIDIA A100 (simulated)"], "simulated"),
        ({"labels": {"run.ai/fake.gpu": "true"}}, ["NVIDIA A100"], "simulated"),
        ({"annotations": {"kwok.x-k8s.io/node": "fake"}}, [], "simulated"),
    ],
)
def test_hardware_stamp(marks, devices, stamp):
    assert report.hardware({"n": {"metadata": marks}}, {"n": [{"name": name} for name in devices]}) == stamp


def test_the_summary_names_each_cause_once_and_shows_waivers():
    results = {Check(f"a.{n}", "claim"): CheckResult(Outcome.UNTESTED, "no free GPU") for n in (1, 2)}
    spec = SimpleNamespace(mode="HamiCore", pins="2026-11", waive={"old-driver": "until May"})
    run = report.SuiteRun("prod", spec, Profile.SMOKE, "-k a", results=results)
    assert summary.render(json.loads(json.dumps(run.report()))).splitlines() == [
        "prod: INCOMPLETE (HamiCore; smoke profile; only -k a; 0 of 0 GPU nodes tested; enforcement not proved; "
        "waived: old-driver)",
        "  checks      2 untested",
        "  waived      old-driver: until May",
        "UNTESTED a.1, a.2",
        "  no free GPU",
    ]
