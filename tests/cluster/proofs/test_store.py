"""The ConfigMaps of the record of proofs, and the fingerprints of an installed stack, on an in-memory cluster."""

import json
from dataclasses import replace
from itertools import cycle
from uuid import UUID

import pytest

from aliquot.cluster import listing
from aliquot.cluster.proofs import store
from aliquot.cluster.proofs.coverage import CoverageInputs
from aliquot.cluster.proofs.entries import (
    MOST_WINDOWS,
    CapFailure,
    NodeRecord,
    StoredProof,
    UncappedSighting,
    UnprovedWindow,
)
from aliquot.cluster.proofs.store import EntryChange, ProofRecordError, read_proofs, shard_of, write_shard
from aliquot.kube import kinds
from aliquot.model.spec import SYSTEM_NAMESPACE
from tests.cluster.proofs.support import after_failure, after_pass, at, failed, proved, store_entries

CONFIG_MAP_LIMIT = 2**20


def eventful(name):
    """Return the entry of a node with a long past, and two failures that stand."""
    entry = proved(name)
    for hour in range(0, 10 * MOST_WINDOWS, 10):
        entry = after_pass(after_failure(after_pass(entry, hour), hour + 1), hour + 2)
    for number in range(15):
        entry = after_pass(entry, 99, f"memory.another-way-{number}")
    for check in ("memory.pool", "memory.vmm"):
        entry = after_failure(
            entry, 100, check, message="x" * store.LONGEST_MESSAGE, cause="kept-memory-uncounted"
        )
    checks = cycle(("audit.memory-use", "audit.inside"))
    sightings = [UncappedSighting(at(1), next(checks), f"{number:010}", 140_000) for number in range(80)]
    entry = entry.after_sightings(dict.fromkeys(sightings, at(0)))
    return replace(entry, seen_capped=frozenset(f"{number:010}" for number in range(16)))


def test_five_thousand_nodes_with_a_long_past_fit_and_are_read_back_whole(memory):
    entry = eventful("")
    entries = {
        str(UUID(int=number)): replace(
            entry, name=f"ip-10-0-{number // 250}-{number % 250}.eu-west-1.compute.internal"
        )
        for number in range(5000)
    }
    store_entries(memory.cluster, entries)
    before = len(memory.calls)

    assert read_proofs(memory.cluster).entries == entries
    assert len(memory.calls) - before == len(store.SHARDS)
    shards = memory.cluster.list(kinds.CONFIG_MAP, SYSTEM_NAMESPACE, labels=store.LABEL)
    sizes = [sum(map(len, (*each["data"], *each["data"].values()))) for each in shards]
    assert max(sizes) < CONFIG_MAP_LIMIT


def test_a_writer_that_loses_a_race_applies_its_change_to_the_winners_entry(memory):
    known, seen = proved("gpu-1"), []
    store_entries(memory.cluster, {"uid": known})

    def pass_while_another_run_fails(entry):
        if not seen:
            store_entries(memory.cluster, {"uid": after_failure(known, 1)})
        seen.append(entry)
        return after_pass(entry, 2, "memory.pool")

    write_shard(
        memory.cluster, shard_of("gpu-1"), [EntryChange("uid", "gpu-1", pass_while_another_run_fails)]
    )

    assert seen == [known, after_failure(known, 1)]
    assert read_proofs(memory.cluster).entries == {"uid": after_pass(seen[1], 2, "memory.pool")}


def test_an_unchanged_entry_is_not_written(memory):
    store_entries(memory.cluster, {"uid": proved("gpu-1")})

    with memory.writing_nothing():
        store_entries(memory.cluster, {"uid": proved("gpu-1")})


@pytest.mark.parametrize(
    "damage",
    [
        {"uid": "{"},
        {"uid": "[]"},
        {"uid": json.dumps({"name": "gpu-1", "proof": None})},
        {"format_version": None},
        {"format_version": "2"},
    ],
    ids=["not-json", "a-list", "fields-missing", "no-version", "newer"],
)
def test_what_cannot_be_read_is_reported_and_never_overwritten(memory, damage):
    store_entries(memory.cluster, {"uid": failed("gpu-1"), "other": proved("gpu-2")})
    memory.edit(kinds.CONFIG_MAP, shard_of("gpu-1"), {"data": damage}, SYSTEM_NAMESPACE)

    record = read_proofs(memory.cluster)

    (problem,) = record.problems
    assert (list(record.entries), shard_of("gpu-1") in problem.message) == (["other"], True)
    with memory.writing_nothing(), pytest.raises(ProofRecordError):
        store_entries(memory.cluster, {"uid": proved("gpu-1")})


def test_a_forbidden_record_names_the_chart(memory):
    memory.deny("get", "configmaps")

    (problem,) = read_proofs(memory.cluster).problems

    assert "gpu-conformance" in problem.next_step


@pytest.mark.parametrize(("mode", "daemon"), [("NvFractions", "fractiond"), ("HamiCore", "libsync")])
def test_each_part_of_a_fingerprint_is_read_and_follows_the_image_that_runs(memory, mode, daemon):
    cluster = memory.install(sharing_mode=mode).cluster
    spec, pods = memory.spec(), listing.read_pods(cluster)
    node, (policy,) = cluster.get(kinds.NODE, "gpu-1"), cluster.list(kinds.CLUSTER_POLICY)

    def fingerprint():
        (found,) = CoverageInputs.of(spec, [node], [], pods, policy).fingerprints.values()
        return found

    assert None not in fingerprint().values()
    words = {"driver": "driver", "toolkit": "toolkit", "device plugin": "device-plugin", "enforcer": daemon}
    for part, word in words.items():
        before = fingerprint()
        (pod,) = (
            each for each in pods if word in each["metadata"]["name"] and each["spec"]["nodeName"] == "gpu-1"
        )
        pod["spec"]["containers"][0]["image"] += "-patched"
        assert {name for name, value in fingerprint().items() if value != before[name]} == {part}


def test_an_entry_of_format_1_is_read_as_it_was_stored(memory):
    text = """{
        "name": "gpu-1",
        "proof": {"at": "2026-01-01T03:00:00Z", "fingerprint": {"boot id": "b", "driver": null}},
        "failures": {
            "memory.pool": {"id": "1f", "since": "2026-01-01T04:00:00Z", "message": "m", "is_of_proof": false}
        },
        "last_good": {"memory.past-share": "2026-01-01T02:00:00Z"},
        "windows": [[null, "2026-01-01T01:00:00Z"]],
        "seen_capped": ["0123456789"]
    }"""
    metadata = {"name": "aliquot-proofs-2", "namespace": SYSTEM_NAMESPACE}
    data = {"format_version": "1", "uid": text}
    memory.add({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})

    assert read_proofs(memory.cluster).entries["uid"] == NodeRecord(
        "gpu-1",
        StoredProof(at(3), {"boot id": "b", "driver": None}),
        {"memory.pool": CapFailure("1f", at(4), "m")},
        {"memory.past-share": at(2)},
        (UnprovedWindow(None, at(1)),),
        frozenset({"0123456789"}),
    )
    assert shard_of("gpu-1") == metadata["name"]
