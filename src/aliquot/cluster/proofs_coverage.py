"""Works out from the record of proofs which nodes count as proved, and which running fractions that covers.

Nothing here talks to a cluster.
"""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum

from aliquot.cluster.proofs import CapFailure, Fingerprint, NodeRecord, ProofRecord
from aliquot.cluster.proofs_fingerprint import mismatch
from aliquot.util import objects
from aliquot.util.trees import Tree

CLOCK_SKEW = timedelta(minutes=5)
"""How far two machines' clocks are taken to differ at most."""
STARTED_BEFORE_REPAIR = "started_before_repair"
"""The cause for a fraction that its node's proof does not cover. Every other cause is the node's state."""


class ProofState(StrEnum):
    """What is known about the memory cap of a node."""

    PROVED = "proved"
    FAILED = "failed"
    STALE = "stale"
    NEVER_TESTED = "never_tested"


@dataclass(frozen=True)
class FractionStart:
    """A fraction that holds a GPU, and when its container started."""

    namespace: str
    name: str
    uid: str
    node: str
    started: datetime | None
    """This is on the node's clock, and None if the pod's status does not say."""

    @property
    def key(self) -> str:
        """Return a short name for this very run of the container."""
        return hashlib.sha256(f"{self.uid} {self.started and self.started.timestamp()}".encode()).hexdigest()[:10]


@dataclass(frozen=True)
class UncoveredFraction:
    """A running fraction for which no proof vouches."""

    fraction: FractionStart
    cause: str
    reason: str


@dataclass(frozen=True)
class NodeCoverage:
    """The state of one node, and the fractions that run on it."""

    state: ProofState
    since: datetime | None = None
    """When the oldest failure that stands was first seen, or else when the node was last proved."""
    reason: str = ""
    """Why the node does not count as proved."""
    failures: Mapping[str, CapFailure] = field(default_factory=dict)
    fractions: tuple[FractionStart, ...] = ()
    uncovered: tuple[UncoveredFraction, ...] = ()


@dataclass(frozen=True)
class ProofCoverage:
    """How many of a cluster's running fractions are on proved nodes."""

    nodes: Mapping[str, NodeCoverage]

    @property
    def fractions(self) -> int:
        return sum(len(node.fractions) for node in self.nodes.values())

    @property
    def uncovered(self) -> list[UncoveredFraction]:
        return [each for node in self.nodes.values() for each in node.uncovered]

    @property
    def covered(self) -> int:
        return self.fractions - len(self.uncovered)

    def reaches(self, percent: float) -> bool:
        return self.covered * 100 >= percent * self.fractions

    def having(self, state: ProofState) -> list[str]:
        """Return the names of the nodes that are in a state."""
        return [name for name, node in self.nodes.items() if node.state is state]


def assess(
    record: ProofRecord,
    nodes: Iterable[Tree],
    fingerprints: Mapping[str, Fingerprint],
    fractions: Iterable[FractionStart],
    *,
    now: datetime,
    max_age: timedelta,
    just_proved: Collection[str] = (),
) -> ProofCoverage:
    """Return the state of each of these nodes, and of any other on which one of the fractions runs.

    `fingerprints` is by the Node's UID. `just_proved` has the UIDs of the Nodes that the caller has itself proved:
    such a proof has no age, and counts even if a part of the fingerprint could not be read.
    """
    on_node = defaultdict(list)
    for fraction in sorted(fractions, key=lambda each: (each.namespace, each.name)):
        on_node[fraction.node].append(fraction)
    uids = dict.fromkeys(on_node, "") | {objects.name(node): node["metadata"]["uid"] for node in nodes}
    found = {}
    for name, uid in sorted(uids.items()):
        entry = record.entries.get(uid) or NodeRecord(name)
        state, since, reason = _state(
            entry, fingerprints.get(uid, {}), now, None if uid in just_proved else max_age
        )
        uncovered = filter(None, (_uncovered(each, entry, state, reason) for each in on_node[name]))
        found[name] = NodeCoverage(state, since, reason, entry.failures, tuple(on_node[name]), tuple(uncovered))
    return ProofCoverage(found)


def _state(
    entry: NodeRecord, fingerprint: Fingerprint, now: datetime, max_age: timedelta | None
) -> tuple[ProofState, datetime | None, str]:
    if entry.failures:
        since = min(each.since for each in entry.failures.values())
        return ProofState.FAILED, since, f"it failed {', '.join(sorted(entry.failures))}"
    if (proof := entry.proof) is None:
        return ProofState.NEVER_TESTED, None, "its cap has never been proved"
    reason = mismatch(proof.fingerprint, fingerprint, is_strict=max_age is not None)
    if not reason and max_age is not None:
        if now - proof.at > max_age:
            reason = f"its proof of {proof.at:%Y-%m-%d %H:%M %Z} is older than aliquot_proof_max_age"
        elif proof.at - now > CLOCK_SKEW:
            reason = f"its proof is dated {proof.at:%Y-%m-%d %H:%M %Z}, in the future, so its age is not known"
    return ProofState.STALE if reason else ProofState.PROVED, proof.at, reason or ""


def _uncovered(
    fraction: FractionStart, entry: NodeRecord, state: ProofState, reason: str
) -> UncoveredFraction | None:
    if state is not ProofState.PROVED:
        return UncoveredFraction(fraction, state.value, f"its node is not proved: {reason}")
    if any(each.includes(fraction.started) for each in entry.windows) and fraction.key not in entry.seen_capped:
        return UncoveredFraction(
            fraction, STARTED_BEFORE_REPAIR, "it started while the cap of its node may have been broken"
        )
    return None
