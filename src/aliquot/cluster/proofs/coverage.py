"""Works out from the record of proofs which nodes count as proved, and which running fractions that covers.

Nothing here talks to a cluster.
"""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Self

from aliquot.cluster import pods
from aliquot.cluster.causes import KnownCause
from aliquot.cluster.gpu_requests import container_name
from aliquot.cluster.nodes import pool_of
from aliquot.cluster.proofs.entries import CapFailure, Fingerprint, NodeRecord, ProofRecord, UncappedSighting
from aliquot.cluster.proofs.fingerprint import mismatch, take_fingerprints
from aliquot.model.finding import Finding
from aliquot.model.spec import PoolKind, Spec
from aliquot.util import objects
from aliquot.util.trees import Tree, dig

CLOCK_SKEW = timedelta(minutes=5)
"""How far two machines' clocks are taken to differ at most."""
STARTED_BEFORE_REPAIR = "started_before_repair"
"""The cause for a fraction that its node's proof does not cover. Every other cause is the node's state."""


class ProofState(StrEnum):
    """What is known about the memory cap of a node."""

    PROVED = "proved"
    FAILED = "failed"
    STALE = "stale"
    NEVER_TESTED = "never"


@dataclass(frozen=True)
class FractionStart:
    """A fraction that holds a GPU, and when its container started."""

    namespace: str
    name: str
    uid: str
    node: str
    started: datetime | None
    """This is on the node's clock, and None if the pod's status does not say."""
    is_between_runs: bool = False
    """The container has ended or waits to restart. It holds no memory, and gets a new cap when it starts."""

    @classmethod
    def of(cls, pod: Tree) -> Self:
        """Return the start of the container that has the fraction, in a pod that is bound to a node."""
        name = container_name(pod)
        state: Tree = next((each.get("state", {}) for each in pods.statuses(pod) if each["name"] == name), {})
        started = dig(state, "running.startedAt")
        return cls(
            objects.namespace(pod),
            objects.name(pod),
            pod["metadata"]["uid"],
            pod["spec"]["nodeName"],
            datetime.fromisoformat(started) if started else None,
            is_between_runs=bool(state) and "running" not in state,
        )

    @property
    def full_name(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def key(self) -> str:
        """Return a short name for this very run of the container."""
        return hashlib.sha256(f"{self.uid} {self.started and self.started.timestamp()}".encode()).hexdigest()[
            :10
        ]


@dataclass(frozen=True)
class CoverageInputs:
    """What the coverage is worked out from, besides the record."""

    node_uids: Mapping[str, str]
    """The UID of each node that needs a proof, by its name."""
    fingerprints: Mapping[str, Fingerprint]
    """Each of those nodes' fingerprint, by its UID."""
    fractions: Collection[FractionStart]

    @classmethod
    def of(
        cls,
        spec: Spec,
        gpu_nodes: Iterable[Tree],
        running_fractions: Iterable[Tree],
        cluster_pods: Iterable[Tree],
        cluster_policy: Tree | None,
    ) -> Self:
        """Return the inputs for these GPU nodes. One in a pool of whole GPUs counts only if a fraction runs on it.

        `cluster_pods` must include the pods of the nodes' DaemonSets, which give the fingerprints.
        """
        fractions = list(map(FractionStart.of, running_fractions))
        return cls.of_starts(spec, gpu_nodes, fractions, cluster_pods, cluster_policy)

    @classmethod
    def of_starts(
        cls,
        spec: Spec,
        gpu_nodes: Iterable[Tree],
        fractions: Collection[FractionStart],
        cluster_pods: Iterable[Tree],
        cluster_policy: Tree | None,
    ) -> Self:
        """Return the same as `of`, for a caller that has not kept the fractions' pods."""
        occupied = {each.node for each in fractions}
        nodes = [
            node
            for node in gpu_nodes
            if objects.name(node) in occupied
            or (pool := pool_of(node, spec.pools)) is None
            or pool.kind is PoolKind.FRACTIONAL
        ]
        return cls(
            {objects.name(node): node["metadata"]["uid"] for node in nodes},
            take_fingerprints(nodes, cluster_pods, spec.mode, cluster_policy),
            fractions,
        )


@dataclass(frozen=True)
class UncoveredFraction:
    """A running fraction for which no proof vouches."""

    fraction: FractionStart
    cause: str
    reason: str


@dataclass(frozen=True)
class SightedFraction:
    """A running fraction whose container has not restarted since a check found it uncapped."""

    fraction: FractionStart
    sighting: UncappedSighting

    def __str__(self) -> str:
        return f"{self.fraction.full_name} on {self.fraction.node} {self.sighting}"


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
    uncapped: tuple[SightedFraction, ...] = ()
    last_good: Mapping[str, datetime] = field(default_factory=dict)
    """When the probe of each check's last pass started, on the node's clock."""


@dataclass(frozen=True)
class ProofCoverage:
    """How many of a cluster's running fractions are on proved nodes."""

    nodes: Mapping[str, NodeCoverage]
    problems: tuple[Finding, ...] = ()
    """Why a part of the record could not be read. That part may hold a proof or a failure."""

    @property
    def fractions(self) -> int:
        return sum(len(node.fractions) for node in self.nodes.values())

    @property
    def uncovered(self) -> list[UncoveredFraction]:
        return [each for node in self.nodes.values() for each in node.uncovered]

    @property
    def uncapped(self) -> list[SightedFraction]:
        return [each for node in self.nodes.values() for each in node.uncapped]

    @property
    def covered(self) -> int:
        return self.fractions - len(self.uncovered)

    @property
    def percent(self) -> float:
        """Return the covered part in percent. It is rounded down, so that 100 means every fraction."""
        return self.covered * 10_000 // self.fractions / 100 if self.fractions else 100.0

    def reaches(self, percent: float) -> bool:
        return self.covered * 100 >= percent * self.fractions

    def having(self, state: ProofState) -> list[str]:
        """Return the names of the nodes that are in a state."""
        return [name for name, node in self.nodes.items() if node.state is state]


def assess(
    record: ProofRecord,
    inputs: CoverageInputs,
    *,
    now: datetime,
    max_age: timedelta,
    just_proved: Collection[str] = (),
) -> ProofCoverage:
    """Return the state of each node of the inputs, and of any other on which one of their fractions runs.

    `just_proved` has the UIDs of the Nodes that the caller has itself proved. Such a proof has no age, and counts
    even if a part of the fingerprint could not be read.
    """
    on_node = defaultdict(list)
    for fraction in sorted(inputs.fractions, key=lambda each: (each.namespace, each.name)):
        on_node[fraction.node].append(fraction)
    uids = dict.fromkeys(on_node, "") | dict(inputs.node_uids)
    found = {}
    for name, uid in sorted(uids.items()):
        entry = record.entries.get(uid) or NodeRecord(name)
        state, since, reason = _state(
            entry, inputs.fingerprints.get(uid, {}), now, None if uid in just_proved else max_age
        )
        uncovered = filter(None, (_uncovered(each, entry, state, reason) for each in on_node[name]))
        uncapped = tuple(sighted(entry, on_node[name]))
        found[name] = NodeCoverage(
            state,
            since,
            reason,
            entry.failures,
            tuple(on_node[name]),
            tuple(uncovered),
            uncapped=uncapped,
            last_good=entry.last_good,
        )
    return ProofCoverage(found, record.problems)


def sighted(entry: NodeRecord, fractions: Iterable[FractionStart]) -> list[SightedFraction]:
    """Return those of a node's fractions of which its entry has a sighting."""
    if not entry.seen_uncapped:
        return []
    return [SightedFraction(each, seen) for each in fractions if (seen := entry.sighting_of(each.key))]


def _state(
    entry: NodeRecord, fingerprint: Fingerprint, now: datetime, max_age: timedelta | None
) -> tuple[ProofState, datetime | None, str]:
    if entry.failures:
        since = min(each.since for each in entry.failures.values())
        causes = {each.cause for each in entry.failures.values()}
        because = next((f": {cause.title}" for cause in KnownCause if cause.id in causes), "")
        return ProofState.FAILED, since, f"it failed {', '.join(sorted(entry.failures))}{because}"
    if (proof := entry.proof) is None:
        return ProofState.NEVER_TESTED, None, "its cap has never been proved"
    reason = mismatch(proof.fingerprint, fingerprint, is_strict=max_age is not None)
    if not reason and max_age is not None:
        if now - proof.at > max_age:
            reason = f"its proof of {proof.at:%Y-%m-%d %H:%M %Z} is older than aliquot_proof_max_age"
        elif proof.at - now > CLOCK_SKEW:
            reason = (
                f"its proof is dated {proof.at:%Y-%m-%d %H:%M %Z}, in the future, so its age is not known"
            )
    return ProofState.STALE if reason else ProofState.PROVED, proof.at, reason or ""


def _uncovered(
    fraction: FractionStart, entry: NodeRecord, state: ProofState, reason: str
) -> UncoveredFraction | None:
    if state is not ProofState.PROVED:
        return UncoveredFraction(fraction, state.value, f"its node is not proved: {reason}")
    if fraction.is_between_runs or fraction.key in entry.seen_capped:
        return None
    if any(each.includes(fraction.started) for each in entry.windows):
        return UncoveredFraction(
            fraction, STARTED_BEFORE_REPAIR, "it started while the cap of its node may have been broken"
        )
    return None
