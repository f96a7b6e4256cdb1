"""Reads and writes the record of proofs, which is a fixed set of ConfigMaps on the cluster.

A ConfigMap holds 1 MiB, so the nodes are spread over several. Their names are fixed, so that a Role can grant just
these. Each has one key for each Node's UID, and every write is conditional, so that writers need no lock.
"""

import json
import operator
import random
import time
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from aliquot.cluster import caps
from aliquot.cluster.memory_use.measurement import read_pods_on
from aliquot.cluster.proofs.coverage import FractionStart
from aliquot.cluster.proofs.entries import (
    CapFailure,
    NodeRecord,
    ProofRecord,
    StoredProof,
    UncappedSighting,
    UnprovedWindow,
)
from aliquot.errors import ClusterError
from aliquot.kube import ApiError, Cluster, kinds
from aliquot.model.finding import Finding
from aliquot.model.spec import SYSTEM_NAMESPACE
from aliquot.util import objects
from aliquot.util.trees import Tree

FORMAT_VERSION = "1"
SHARDS = tuple(f"aliquot-proofs-{number}" for number in range(16))
"""The names of the ConfigMaps. The chart gpu-conformance grants the same ones."""
LABEL = "aliquot.dev/proofs"
LONGEST_MESSAGE = 200
MOST_CONFLICTS = 12

_VERSION_KEY = "format_version"
_GRANT_RIGHTS = "Upgrade the chart gpu-conformance, and grant its rights to the kubeconfig's user."


class ProofRecordError(ClusterError):
    """A part of the record of proofs cannot be read or written."""

    def __init__(self, message: str, next_step: str) -> None:
        super().__init__(f"{message}. {next_step}")
        self.finding = Finding(f"{message}.", next_step)


@dataclass(frozen=True)
class EntryChange:
    """A change to one Node's entry. After a conflict, `apply` is called again with the newer entry."""

    uid: str
    node: str
    apply: Callable[[NodeRecord], NodeRecord | None]
    """Returns the entry to store, or None to drop it."""


def shard_of(node: str) -> str:
    """Return the name of the ConfigMap that has the entry of the node with this name."""
    return SHARDS[zlib.crc32(node.encode()) % len(SHARDS)]


def _stored_shards(cluster: Cluster, names: Iterable[str]) -> list[Tree]:
    """Return the record's ConfigMaps that exist. They are read by name, which needs no right to list."""
    return list(filter(None, (cluster.get(kinds.CONFIG_MAP, name, SYSTEM_NAMESPACE) for name in names)))


def read_proofs(cluster: Cluster, shard_names: Iterable[str] = SHARDS) -> ProofRecord:
    """Return the record, with a problem for each part of it that is forbidden, damaged or too new."""
    try:
        shards = _stored_shards(cluster, shard_names)
    except ApiError as error:
        return ProofRecord(problems=(_refusal("read", error).finding,))
    entries, problems = {}, []
    for shard in shards:
        try:
            texts = _texts(shard)
        except ProofRecordError as error:
            problems.append(error.finding)
            continue
        for uid, text in texts.items():
            try:
                entries[uid] = _decode(objects.name(shard), uid, text)
            except ProofRecordError as error:
                problems.append(error.finding)
    return ProofRecord(entries, tuple(problems))


def write_shard(cluster: Cluster, name: str, changes: Iterable[EntryChange]) -> None:
    """Make changes to entries of one ConfigMap in one write, or raise ProofRecordError and make none."""
    changes = list(changes)
    for attempt in range(MOST_CONFLICTS):
        try:
            _write_once(cluster, name, changes)
        except ApiError as error:
            if error.status != 409:
                raise _refusal("write", error) from None
            time.sleep(random.uniform(0, 0.05 * attempt))
        else:
            return
    raise ProofRecordError(f"{_place(name)} keeps changing, so it could not be written", "Run again.")


def drop_departed(cluster: Cluster, record: ProofRecord) -> None:
    """Drop the entries of Nodes that are gone. The Nodes are listed after the record was read, so none is missed."""
    alive = {node["metadata"]["uid"] for node in cluster.list(kinds.NODE, metadata_only=True)}
    gone = {uid: entry for uid, entry in record.entries.items() if uid not in alive}
    _change_each(cluster, gone, lambda _: None)


def drop_ended_sightings(cluster: Cluster, entries: Mapping[str, NodeRecord]) -> None:
    """Drop those of these entries' sightings whose containers have restarted or gone.

    The pods are listed after the entries were read, so a newer container's sighting is never taken for one.
    """
    there = read_pods_on(cluster, {entry.name for entry in entries.values() if entry.seen_uncapped})
    running = {FractionStart.of(pod).key for pod in there if caps.holds_share(pod)}
    ended = {each for entry in entries.values() for each in entry.seen_uncapped if each.key not in running}
    outdated = {uid: entry for uid, entry in entries.items() if entry.seen_uncapped & ended}
    _change_each(cluster, outdated, lambda entry: replace(entry, seen_uncapped=entry.seen_uncapped - ended))


def withdraw_proofs(cluster: Cluster) -> None:
    """Forget every node's proof, because the stack that it was about is going. Failures and windows stay."""
    _change_each(cluster, read_proofs(cluster).proved, lambda entry: replace(entry, proof=None))


def _change_each(
    cluster: Cluster, entries: Mapping[str, NodeRecord], apply: Callable[[NodeRecord], NodeRecord | None]
) -> None:
    by_shard = defaultdict(list)
    for uid, entry in entries.items():
        by_shard[shard_of(entry.name)].append(EntryChange(uid, entry.name, apply))
    for name, changes in by_shard.items():
        write_shard(cluster, name, changes)


def _write_once(cluster: Cluster, name: str, changes: list[EntryChange]) -> None:
    shard = cluster.get(kinds.CONFIG_MAP, name, SYSTEM_NAMESPACE) or _create(cluster, name)
    texts, edits = _texts(shard), dict[str, str | None]()
    for change in changes:
        text = edits.get(change.uid, texts.get(change.uid))
        entry = change.apply(NodeRecord(change.node) if text is None else _decode(name, change.uid, text))
        edits[change.uid] = _encode(entry) if entry else None
    if edits := {uid: text for uid, text in edits.items() if text != texts.get(uid)}:
        condition = {"resourceVersion": shard["metadata"]["resourceVersion"]}
        patch = {"metadata": condition, "data": {_VERSION_KEY: FORMAT_VERSION, **edits}}
        cluster.patch(kinds.CONFIG_MAP, name, patch, SYSTEM_NAMESPACE)


def _create(cluster: Cluster, name: str) -> Tree:
    """Return a new, empty ConfigMap, or the one that another writer has just made."""
    metadata = {"name": name, "namespace": SYSTEM_NAMESPACE, "labels": {LABEL: "true"}}
    # A Role can limit `create` to certain names only for a server-side apply.
    manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}
    try:
        return cluster.apply(manifest)
    except ApiError as error:
        if error.status != 404:
            raise
    # On a stack that someone else installed, nothing has made the namespace.
    cluster.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": SYSTEM_NAMESPACE}})
    return cluster.apply(manifest)


def _texts(shard: Tree) -> dict[str, str]:
    """Return a ConfigMap's entries as text, by UID."""
    texts, place = dict(shard.get("data") or {}), _place(objects.name(shard))
    version = texts.pop(_VERSION_KEY, "" if texts else FORMAT_VERSION)
    if version == FORMAT_VERSION:
        return texts
    if version.isdecimal() and int(version) > int(FORMAT_VERSION):
        raise ProofRecordError(
            f"{place} has format {version}, written by a newer aliquot", "Upgrade aliquot."
        )
    raise ProofRecordError(
        f"{place} is damaged: it has no valid {_VERSION_KEY}",
        "Restore it, or delete it, which forgets its nodes' proofs and failures.",
    )


def _encode(entry: NodeRecord) -> str:
    sightings = defaultdict[str, Tree](dict)
    for seen in entry.seen_uncapped:
        sightings[seen.check][seen.key] = seen.at, seen.held_mib
    fields = {
        "name": entry.name,
        "proof": entry.proof and {"at": entry.proof.at, "fingerprint": dict(entry.proof.fingerprint)},
        "failures": {
            check: vars(each) | {"message": each.message[:LONGEST_MESSAGE]}
            for check, each in entry.failures.items()
        },
        "last_good": dict(entry.last_good),
        "windows": [(each.start, each.end) for each in entry.windows],
        "seen_capped": sorted(entry.seen_capped),
        "seen_uncapped": sightings,
    }
    return json.dumps(fields, separators=(",", ":"), sort_keys=True, default=_time_text)


def _decode(shard: str, uid: str, text: str) -> NodeRecord:
    try:
        fields = json.loads(text)
        proof = fields["proof"]
        return NodeRecord(
            _text(fields["name"]),
            None if proof is None else StoredProof(_time(proof["at"]), dict(proof["fingerprint"].items())),
            {
                check: CapFailure(
                    _text(each["id"]),
                    _time(each["since"]),
                    _text(each["message"]),
                    each["is_of_proof"] is True,
                    _text(each.get("cause", "")),
                )
                for check, each in fields["failures"].items()
            },
            {check: _time(each) for check, each in fields["last_good"].items()},
            tuple(
                UnprovedWindow(None if start is None else _time(start), _time(end))
                for start, end in fields["windows"]
            ),
            frozenset(map(_text, fields["seen_capped"])),
            frozenset(
                UncappedSighting(_time(at), check, key, operator.index(held_mib))
                for check, by_key in fields.get("seen_uncapped", {}).items()
                for key, (at, held_mib) in by_key.items()
            ),
        )
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError, RecursionError):
        raise ProofRecordError(
            f"{_place(shard)} is damaged: its entry {uid} cannot be read",
            "Restore that key, or remove it, which forgets the proofs and failures of the Node with that UID.",
        ) from None


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(value)
    return value


def _time(text: str) -> datetime:
    if (parsed := datetime.fromisoformat(text)).tzinfo is None:
        raise ValueError(text)
    return parsed


def _time_text(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _place(shard: str) -> str:
    return f"the ConfigMap {SYSTEM_NAMESPACE}/{shard} of the record of proofs"


def _refusal(verb: str, error: ApiError) -> ProofRecordError:
    next_step = _GRANT_RIGHTS if error.status == 403 else "Run again."
    return ProofRecordError(f"cannot {verb} the record of proofs: {str(error).removesuffix('.')}", next_step)
