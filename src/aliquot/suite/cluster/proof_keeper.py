"""Keeps what one run proves in the cluster's record of proofs, and gives the coverage that follows from it."""

import secrets
import threading
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from aliquot.cluster.proofs import store
from aliquot.cluster.proofs.coverage import (
    CLOCK_SKEW,
    STARTED_BEFORE_REPAIR,
    CoverageInputs,
    FractionStart,
    ProofCoverage,
    assess,
)
from aliquot.cluster.proofs.entries import (
    CapFailure,
    Fingerprint,
    NodeRecord,
    PassedTry,
    ProofRecord,
    StoredProof,
    UncappedSighting,
)
from aliquot.cluster.proofs.store import EntryChange, ProofRecordError, shard_of
from aliquot.errors import AliquotError
from aliquot.kube import Cluster
from aliquot.model.finding import Finding
from aliquot.model.spec import Spec
from aliquot.suite.declaration import Check, Profile
from aliquot.suite.guarantees import CAPPING
from aliquot.suite.options import Options
from aliquot.suite.outcomes import finding_of
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.util.wording import some

MOST_UNSTORED = 200
"""Passes are stored together, since each write sends a whole ConfigMap back. This many wait at most."""


class ProofKeeper:
    """This is one run's access to the record of proofs. The threads that test nodes can share it.

    A result that cannot be stored still counts in this run, and `close` reports it.
    """

    def __init__(self, cluster: Cluster, spec: Spec, options: Options, nodes: Mapping[str, Tree]) -> None:
        self._cluster, self._spec, self._options, self._nodes = cluster, spec, options, nodes
        self.is_recording = spec.mode in CAPPING and options.profile is not Profile.READ_ONLY
        self.inapplicable: Collection[str] = ()
        """The ids of the checks that the declared stack rules out. A proof clears their old failures."""
        self.fingerprints: dict[str, Fingerprint] = {}
        """Each Node's fingerprint by its UID, taken just before its proof so that a later change makes it stale."""
        self.seen_capped: set[str] = set()
        """The keys of the containers that this run has seen capped from inside."""
        self._known: ProofRecord | None = None
        self._last_read = ProofRecord()
        self._just_proved: set[str] = set()
        self._unstored: list[EntryChange] = []
        self._passes = 0
        self._refusal = Finding("")
        self._writing = threading.RLock()

    @property
    def has_begun(self) -> bool:
        """Return whether a check that runs on nodes has begun."""
        return self._known is not None

    def begin(self) -> ProofRecord:
        """Return the record as it was before this run's first probe. Only the failures in it can be cleared."""
        with self._writing:
            if self._known is None:
                self._known = self._read() if self.is_recording else ProofRecord()
            return self._known

    def has_failed(self, check: Check, node: Tree) -> bool:
        """Return whether an earlier run's failure of this check stands on the node."""
        return check.id in self._known_of(node).failures

    def has_sighting(self, pod: Tree) -> bool:
        """Return whether the record has it that the pod's container, as it runs now, was found uncapped."""
        node = self._nodes.get(dig(pod, "spec.nodeName", ""))
        return node is not None and any(
            each.key == FractionStart.of(pod).key and not self._options.skip_reason(each.check)
            for each in self._known_of(node).seen_uncapped
        )

    def note_uncapped(self, check: Check, held_mib: Mapping[FractionStart, int]) -> None:
        """Store at once that these containers have no cap. In the read-only profile, only this run knows it."""
        by_node = defaultdict[str, dict[UncappedSighting, datetime]](dict)
        for fraction, mib in held_mib.items():
            if fraction.started and fraction.node in self._nodes:
                by_node[fraction.node][UncappedSighting(_now(), check.id, fraction.key, mib)] = (
                    fraction.started
                )
        with self._writing:
            for name, started in by_node.items():
                change = partial(NodeRecord.after_sightings, started=started)
                self._unstored.append(EntryChange(_uid(self._nodes[name]), name, change))
            if by_node and self.is_recording:
                with suppress(AliquotError):  # This only makes room, and `close` reports a lasting refusal.
                    self._drop_ended_sightings(self._read())
                self._store()

    def note_failure(self, check: Check, node: Tree, seen: Finding) -> None:
        """Store at once that the cap does not hold on a node, so that a killed run does not lose it.

        The finding's id is that of its cause.
        """
        failure = CapFailure(secrets.token_hex(4), _now(), seen.message, check.proves_enforcement, seen.id)
        change = partial(
            NodeRecord.after_failure, check=check.id, failure=failure, known=self._known_of(node)
        )
        with self._writing:
            self._unstored.append(EntryChange(_uid(node), objects.name(node), change))
            self._store(only=_uid(node))

    def note_pass(self, check: Check, node: Tree, probe_starts: Collection[datetime]) -> None:
        """Note that the cap held in a check whose probes started at these times, on the node's clock."""
        # Without such a time, the latest that the node's clock may show has to end the window of a failure.
        passed = PassedTry(
            check.id, min(probe_starts, default=None), max(probe_starts, default=_now() + CLOCK_SKEW)
        )
        if check.proves_enforcement:
            proof = StoredProof(_now(), self.fingerprints.get(_uid(node), {}))
            passed = replace(passed, proof=proof, replaces=self.inapplicable)
        change = partial(NodeRecord.after_pass, passed=passed, known=self._known_of(node))
        with self._writing:
            if check.proves_enforcement:
                self._just_proved.add(_uid(node))
            self._unstored.append(EntryChange(_uid(node), objects.name(node), change))
            self._passes += 1
            if self._passes % MOST_UNSTORED == 0:
                self._store()

    def flush(self) -> None:
        """Store the results that wait."""
        with self._writing:
            self._store()

    def coverage(self, inputs: CoverageInputs) -> ProofCoverage:
        """Read the record, and return the coverage with this run's results, whether or not they are stored.

        A fraction that only this run's look from inside covers is noted as such in the record.
        """
        with self._writing:
            stored = self._read()
            record = self._with_unstored(stored)
            found = self._assess(record, inputs)
            changes = []
            for name, node in found.nodes.items():
                doubted = {
                    each.fraction.key for each in node.uncovered if each.cause == STARTED_BEFORE_REPAIR
                }
                if seen := doubted & self.seen_capped:
                    uid, running = inputs.node_uids[name], {each.key for each in node.fractions}
                    change = partial(_with_seen_capped, seen, running, record.entries[uid])
                    changes.append(EntryChange(uid, name, change))
            self._unstored += changes
            return self._assess(self._with_unstored(stored), inputs) if changes else found

    def close(self) -> list[Finding]:
        """Store what waits, and drop what is about Nodes and containers that are gone. Return what went wrong."""
        if not self.is_recording:
            return []
        with self._writing:
            self._store()
            if lost := {each.node for each in self._unstored}:
                message = f"the results of {some(lost)} are not stored, so later runs will not know them"
                return [Finding(f"{message}: {self._refusal.message}", self._refusal.next_step)]
            known = self._known or ProofRecord()
            try:
                self._drop_ended_sightings(self._last_read)
                if known.entries.keys() - set(map(_uid, self._nodes.values())):
                    store.drop_departed(self._cluster, known)
            except AliquotError as error:
                return [_finding(error)]
        return []

    def _read(self) -> ProofRecord:
        self._last_read = store.read_proofs(self._cluster)
        return self._last_read

    def _drop_ended_sightings(self, record: ProofRecord) -> None:
        selected = {
            _uid(self._nodes[name]) for name in self._options.nodes or self._nodes if name in self._nodes
        }
        store.drop_ended_sightings(
            self._cluster, {uid: entry for uid, entry in record.entries.items() if uid in selected}
        )

    def _with_unstored(self, record: ProofRecord) -> ProofRecord:
        entries = dict(record.entries)
        for change in self._unstored:
            if entry := change.apply(entries.get(change.uid) or NodeRecord(change.node)):
                entries[change.uid] = entry
        return replace(record, entries=entries)

    def _assess(self, record: ProofRecord, inputs: CoverageInputs) -> ProofCoverage:
        return assess(
            record.excusing(self._options.skip_reason),
            inputs,
            now=_now(),
            max_age=self._spec.proof_max_age,
            just_proved=self._just_proved,
        )

    def _known_of(self, node: Tree) -> NodeRecord:
        return self.begin().entries.get(_uid(node)) or NodeRecord(objects.name(node))

    def _store(self, only: str | None = None) -> None:
        """Store the changes that wait, or only those of one UID, which another's damaged entry then cannot stop."""
        by_shard = defaultdict(list)
        for change in self._unstored:
            if only in (None, change.uid):
                by_shard[shard_of(change.node)].append(change)
        for name, changes in by_shard.items():
            try:
                store.write_shard(self._cluster, name, changes)
            except AliquotError as error:
                self._refusal = _finding(error)
            else:
                stored = {each.uid for each in changes}
                self._unstored = [each for each in self._unstored if each.uid not in stored]


def _with_seen_capped(
    seen: Iterable[str], running: set[str], read: NodeRecord, entry: NodeRecord
) -> NodeRecord:
    """Return the entry with these containers seen capped, unless the node has failed since the entry was read."""
    if (entry.failures, entry.windows) != (read.failures, read.windows):
        return entry
    return replace(entry, seen_capped=(entry.seen_capped & running).union(seen))


def _finding(error: AliquotError) -> Finding:
    return error.finding if isinstance(error, ProofRecordError) else finding_of(error)


def _uid(node: Tree) -> str:
    return str(node["metadata"]["uid"])


def _now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)
