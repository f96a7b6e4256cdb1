"""What a record is tied to, and how a bad one is refused."""

import json
from dataclasses import asdict

import pytest

from aliquot.errors import InputError
from aliquot.model.rehearsal_record import RehearsalVerdict, RehearsedStack, fingerprint, read_record
from tests.rehearsal.support import spec


def head(**changes):
    ends = {
        "origin": asdict(RehearsedStack.of(spec(pins="2026-10"))),
        "target": asdict(RehearsedStack.of(spec())),
    }
    return {"format_version": 1, "cluster": "a", "verdict": "passed", "hardware": "real"} | ends | changes


@pytest.mark.parametrize(
    "change",
    [
        {"pins": "2026-10"},
        {"sharing_mode": "HamiCore"},
        {"kai_scheduler_version": "v0.18.7"},
        {"driver_version": "620.70.06"},
        {"sm_sharing": False},
        {"gpu_fractioning_values": {"replicaCount": 2}},
    ],
)
def test_the_fingerprint_follows_the_stack(change):
    assert fingerprint(spec(**change)) != fingerprint(spec())


def test_the_fingerprint_does_not_follow_the_place():
    elsewhere = spec(
        "b",
        context="b",
        kubeconfig="b.conf",
        registry="mirror.example.com",
        rehearsal=True,
        hami_isolator_values={"monitor": {"enabled": True}},
    )

    assert fingerprint(elsewhere) == fingerprint(spec())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_record_is_read_from_its_folder(tmp_path, encoding):
    (tmp_path / "rehearsal.json").write_text(json.dumps(head()), encoding=encoding)

    record = read_record(tmp_path)

    assert (record.verdict, record.hardware, record.has_passed) == (RehearsalVerdict.PASSED, "real", True)
    assert record.target == RehearsedStack.of(spec())
    assert record.origin.versions["kai_scheduler"] == "v0.18.6"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (None, "cannot read"),
        ("<!doctype html>", "not JSON"),
        ("[]", "not a rehearsal record"),
        (json.dumps(head(format_version=2)), "newer aliquot"),
        (json.dumps(head(verdict="conformant")), "verdict: 'conformant' is not one of"),
        (json.dumps(head(target={"pins": "2026-11"})), "target: 'mode' is a required"),
    ],
    ids=["absent", "page", "list", "newer", "report", "partial"],
)
def test_a_bad_record_is_refused(tmp_path, text, complaint):
    if text:
        (tmp_path / "record.json").write_text(text)

    with pytest.raises(InputError, match=complaint):
        read_record(tmp_path / "record.json")
