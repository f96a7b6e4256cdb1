"""The record keeps a bounded number of containers that were found uncapped, each for as long as it runs."""

from dataclasses import replace
from datetime import timedelta

import pytest

from aliquot.cluster.proofs.coverage import CoverageInputs, FractionStart, assess
from aliquot.cluster.proofs.entries import MOST_SIGHTINGS, ProofRecord, UncappedSighting
from aliquot.cluster.proofs.store import drop_ended_sightings, read_proofs, shard_of
from aliquot.kube import kinds
from aliquot.model.spec import SYSTEM_NAMESPACE
from tests.cluster.proofs.support import FINGERPRINT, after_failure, after_pass, at, proved, store_entries

USE, INSIDE = "audit.memory-use", "audit.inside"


def fraction(number):
    return FractionStart("team", f"pod-{number}", f"uid-{number}", "gpu-1", at(number))


def seen(entry, fractions, check=USE, hour=50):
    return entry.after_sightings(
        {UncappedSighting(at(hour), check, each.key): each.started for each in fractions}
    )


def coverage(entry, fractions, skipped=()):
    record = ProofRecord({"uid": entry}).excusing(lambda check: check in skipped)
    inputs = CoverageInputs({"gpu-1": "uid"}, {"uid": FINGERPRINT}, fractions)
    return assess(record, inputs, now=at(60), max_age=timedelta(days=7))


def test_the_first_sighting_stands_through_later_ones_and_through_a_repair():
    entry = seen(seen(proved("gpu-1"), [fraction(1)]), [fraction(1)], hour=51)

    (found,) = coverage(after_pass(after_failure(entry, 52), 53), [fraction(1), fraction(2)]).uncapped

    assert (found.fraction, found.sighting.at, len(entry.seen_uncapped)) == (fraction(1), at(50), 1)


@pytest.mark.parametrize(("skipped", "standing"), [((), [USE]), ((USE,), [INSIDE]), ((USE, INSIDE), [])])
def test_a_skip_excuses_only_what_that_check_saw(skipped, standing):
    entry = seen(seen(proved("gpu-1"), [fraction(1)]), [fraction(1)], INSIDE, hour=51)

    assert [each.sighting.check for each in coverage(entry, [fraction(1)], skipped).uncapped] == standing


def test_containers_past_the_bound_are_not_covered():
    many, later = [fraction(number) for number in range(40)], fraction(45)
    entry = seen(replace(proved("gpu-1"), seen_capped=frozenset(each.key for each in many)), many)

    found = coverage(entry, [*many, later])

    assert len(found.uncapped) == MOST_SIGHTINGS
    assert {each.fraction for each in (*found.uncapped, *found.uncovered)} == set(many)


def test_a_sighting_that_another_run_stores_meanwhile_is_not_dropped(memory):
    read = seen(proved("gpu-1"), [fraction(1)])
    store_entries(memory.cluster, {"uid": seen(read, [fraction(2)])})

    drop_ended_sightings(memory.cluster, {"uid": read})

    assert read_proofs(memory.cluster).entries == {"uid": seen(proved("gpu-1"), [fraction(2)])}


@pytest.mark.parametrize(
    "damage",
    ["null", "[]", '{"a":{"k":1}}', '{"a":{"k":["soon",1]}}', '{"a":{"k":["2026-01-01T00:00:00Z","1"]}}'],
)
def test_a_damaged_sighting_is_a_problem(memory, damage):
    store_entries(memory.cluster, {"uid": proved("gpu-1")})
    text = memory.cluster.get(kinds.CONFIG_MAP, shard_of("gpu-1"), SYSTEM_NAMESPACE)["data"]["uid"]
    damaged = text.replace('"seen_uncapped":{}', f'"seen_uncapped":{damage}')
    memory.edit(kinds.CONFIG_MAP, shard_of("gpu-1"), {"data": {"uid": damaged}}, SYSTEM_NAMESPACE)

    record = read_proofs(memory.cluster)

    assert (record.entries, len(record.problems)) == ({}, 1)
