"""Entries of the record of proofs, for tests."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta

from aliquot.cluster.proofs.entries import CapFailure, NodeRecord, PassedTry, StoredProof
from aliquot.cluster.proofs.store import EntryChange, shard_of, write_shard

PROOF = "memory.past-share"
FINGERPRINT = {
    "boot id": "0b6c3c1e-6a5e-4a0b-9d53-5f1f0f6c2d11",
    "sharing mode": "NvFractions",
    "driver": "615.71.09, 615.71.09-ubuntu24.04#5f3a09c1",
    "toolkit": "v1.20.1#0c1d2e3f",
    "device plugin": "v0.19.3#a1b2c3d4",
    "enforcer": "v0.1.9#11223344, v0.1.9#55667788",
}


def at(hours):
    return datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=hours)


def passing(hour, check=PROOF, **terms):
    proof = StoredProof(at(hour), FINGERPRINT) if check == PROOF else None
    return PassedTry(check, at(hour), at(hour), proof, **terms)


def failure(hour, check=PROOF, message="it allocated too much", cause=""):
    return CapFailure(f"{hour:08}", at(hour), message, check == PROOF, cause)


def after_pass(entry, hour, check=PROOF, **terms):
    return entry.after_pass(passing(hour, check, **terms), entry)


def after_failure(entry, hour, check=PROOF, **terms):
    return entry.after_failure(check, failure(hour, check, **terms), entry)


def proved(name, hour=0):
    return after_pass(NodeRecord(name), hour)


def failed(name, hour=0):
    return after_failure(NodeRecord(name), hour)


def store_entries(cluster, entries):
    """Store these entries, which are given by UID."""
    by_shard = defaultdict(list)
    for uid, entry in entries.items():
        by_shard[shard_of(entry.name)].append(EntryChange(uid, entry.name, lambda _, entry=entry: entry))
    for name, changes in by_shard.items():
        write_shard(cluster, name, changes)
