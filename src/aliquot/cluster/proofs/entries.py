"""Defines what a cluster remembers of the tries at one node's memory cap, and how each new result changes that.

Two clocks appear here. When a container started is on the node's clock, and is only compared with other such times.
When a result was seen is on the clock of whoever ran the suite, and only gives its age. Neither decides which of
two results is the later one: a pass clears just the failures that its writer had read before it started a probe.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Self

from aliquot.model.finding import Finding

MOST_WINDOWS = 6
MOST_SIGHTINGS = 12

Fingerprint = Mapping[str, str | None]
"""What a node's cap depends on, part by part. None stands for a part that could not be read."""


@dataclass(frozen=True)
class StoredProof:
    """The last time that an allocation was refused at its limit on a node, and what the node ran then."""

    at: datetime
    fingerprint: Fingerprint


@dataclass(frozen=True)
class CapFailure:
    """A failure of the proof on a node, or another check's finding that a container there passed its limit."""

    id: str
    """This is new each time the failure is seen, so that a pass that began earlier cannot clear it."""
    since: datetime
    message: str
    is_of_proof: bool = False
    """The check is the proof, so the cap may be missing altogether."""
    cause: str = ""
    """The id of the known cause, if one was found."""


@dataclass(frozen=True)
class UnprovedWindow:
    """The time from a node's last good probe to the probe that showed its repair, on the node's clock."""

    start: datetime | None
    """This is None if no good probe came before the failure."""
    end: datetime

    def includes(self, started: datetime | None) -> bool:
        """Return whether a container may have started in the window. Both ends count, as times are in seconds."""
        return started is None or ((self.start is None or self.start <= started) and started <= self.end)


@dataclass(frozen=True, order=True)
class UncappedSighting:
    """A check's finding that one run of a tenant's container has no cap. Nothing caps it until it restarts."""

    at: datetime
    check: str
    key: str
    """The key of that run of the container."""
    held_mib: int = 0
    """What it held, if it was measured over its limit."""

    def __str__(self) -> str:
        """Return the rest of a sentence that begins with the pod's name."""
        seen = (
            f"held {self.held_mib:,} MiB, more than its limit," if self.held_mib else "was seen with no cap"
        )
        return f"{seen} at {self.at.astimezone(UTC):%Y-%m-%d %H:%M %Z} ({self.check}), and has not restarted since"


@dataclass(frozen=True)
class PassedTry:
    """A check's try at the cap on one node, in which the cap held."""

    check: str
    first_start: datetime | None
    """When the first of its probes started, on the node's clock, if that is known."""
    last_start: datetime
    """A time on the node's clock by which all of its probes had started."""
    proof: StoredProof | None = None
    """This is set if the check is the proof, which vouches for the whole node."""
    replaces: Collection[str] = ()
    """The checks that no longer apply to the cluster, whose failures nothing else could clear."""


@dataclass(frozen=True)
class NodeRecord:
    """One Node's entry in the record of proofs."""

    name: str
    proof: StoredProof | None = None
    failures: Mapping[str, CapFailure] = field(default_factory=dict)
    """The failures that stand, by the id of the check."""
    last_good: Mapping[str, datetime] = field(default_factory=dict)
    """When the probe of each check's last pass started, on the node's clock."""
    windows: tuple[UnprovedWindow, ...] = ()
    seen_capped: frozenset[str] = frozenset()
    """The keys of the containers that started in a window, and were then seen capped from inside."""
    seen_uncapped: frozenset[UncappedSighting] = frozenset()
    """The first sighting of each container by each check. No pass clears one."""

    def sighting_of(self, key: str) -> UncappedSighting | None:
        """Return the earliest sighting of a run of a container, if there is one."""
        return min((each for each in self.seen_uncapped if each.key == key), default=None)

    def after_sightings(self, started: Mapping[UncappedSighting, datetime]) -> Self:
        """Return the entry with these sightings, each of which is given with its container's start.

        Past MOST_SIGHTINGS, one window over the starts stands for the rest, so that no proof covers them.
        """
        known = {(each.check, each.key) for each in self.seen_uncapped}
        new = sorted(each for each in started if (each.check, each.key) not in known)
        kept = self.seen_uncapped.union(new[: max(0, MOST_SIGHTINGS - len(self.seen_uncapped))])
        rest = {each.key: started[each] for each in new if all(each.key != other.key for other in kept)}
        opened = [UnprovedWindow(min(rest.values()), max(rest.values()))] if rest else []
        return replace(
            self,
            windows=_merged([*self.windows, *opened]),
            seen_capped=self.seen_capped.difference(rest),
            seen_uncapped=kept,
        )

    def after_failure(self, check: str, failure: CapFailure, known: "NodeRecord") -> Self:
        """Return the entry with a failure that stands. `known` is the entry as read before the probes started."""
        failures = dict(self.failures)
        # With no cap at all, every way to allocate passes the limit. That says nothing about those ways, so the
        # proof alone has to pass again: a full node may never have the idle card that the other checks need.
        if failure.is_of_proof:
            failures = {
                name: each for name, each in failures.items() if each.is_of_proof or name in known.failures
            }
        elif any(each.is_of_proof and each != known.failures.get(name) for name, each in failures.items()):
            return self
        failures[check] = replace(failure, since=failures.get(check, failure).since)
        # A pass that another writer has stored meanwhile may be later than this failure.
        last_good = {name: time for name, time in self.last_good.items() if name != check}
        if check in self.last_good and check in known.last_good:
            last_good[check] = min(self.last_good[check], known.last_good[check])
        return replace(
            self,
            proof=None if failure.is_of_proof else self.proof,
            failures=failures,
            last_good=last_good,
            seen_capped=frozenset(),
        )

    def after_pass(self, passed: PassedTry, known: "NodeRecord") -> Self:
        """Return the entry after a pass. `known` is the entry as read before the probes started."""
        cleared = {
            name
            for name in (passed.check, *passed.replaces)
            if name in self.failures and self.failures[name] == known.failures.get(name)
        }
        if passed.check in self.failures.keys() - cleared:
            return self
        opened = [_window(self.last_good.get(name), passed.last_start) for name in cleared]
        return replace(
            self,
            proof=passed.proof or self.proof,
            failures={name: each for name, each in self.failures.items() if name not in cleared},
            last_good={
                **self.last_good,
                **({passed.check: passed.first_start} if passed.first_start else {}),
            },
            windows=_merged([*self.windows, *opened]),
        )


@dataclass(frozen=True)
class ProofRecord:
    """The record of proofs of one cluster, as far as it could be read."""

    entries: Mapping[str, NodeRecord] = field(default_factory=dict)
    """The entries by the Node's UID, so that a new Node inherits nothing from an earlier one of its name."""
    problems: tuple[Finding, ...] = ()
    """Why a part of the record is missing here. That part may hold a failure."""

    @property
    def proved(self) -> dict[str, NodeRecord]:
        """Return the entries that have a proof, however old it is."""
        return {uid: entry for uid, entry in self.entries.items() if entry.proof}

    def excusing(self, is_skipped: Callable[[str], object]) -> Self:
        """Return the record without what skipped checks have found. A failure of the proof is never excused."""

        def excused(entry: NodeRecord) -> NodeRecord:
            kept = {
                name: each
                for name, each in entry.failures.items()
                if each.is_of_proof or not is_skipped(name)
            }
            sightings = frozenset(each for each in entry.seen_uncapped if not is_skipped(each.check))
            return replace(entry, failures=kept, seen_uncapped=sightings)

        return replace(self, entries={uid: excused(entry) for uid, entry in self.entries.items()})


def _window(last_good: datetime | None, repair: datetime) -> UnprovedWindow:
    """Return the window of one failure. If the node's clock has been set back, it has no known start."""
    if last_good and last_good > repair:
        return UnprovedWindow(None, last_good)
    return UnprovedWindow(last_good, repair)


def _merged(windows: list[UnprovedWindow]) -> tuple[UnprovedWindow, ...]:
    """Return the windows in order, with those that overlap joined. Past MOST_WINDOWS, the closest are joined too."""
    kept = sorted(windows, key=lambda each: (each.start is not None, each.start or each.end))

    def gap(index: int) -> float:
        start = kept[index + 1].start
        return (start - kept[index].end).total_seconds() if start else 0

    while len(kept) > 1:
        index = min(range(len(kept) - 1), key=gap)
        if gap(index) > 0 and len(kept) <= MOST_WINDOWS:
            break
        first, second = kept[index : index + 2]
        kept[index : index + 2] = [UnprovedWindow(first.start, max(first.end, second.end))]
    return tuple(kept)
