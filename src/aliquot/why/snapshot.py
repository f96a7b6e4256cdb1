"""A Snapshot holds the objects that a diagnosis reads, and records which lists are complete."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from aliquot.kube import kinds
from aliquot.kube.kinds import Kind
from aliquot.model.spec import ADMISSION_TAINT, Pool
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.why.field_shapes import parse_time

ANYWHERE = "*"
"""As the namespace of a Scope, this means all namespaces. Of pods it covers those that have a node."""
NOT_IN_FILES = "not in the files"
LOG = "the log of"
"""As the kind of a Scope, this means the log of a container. Its name is then POD/CONTAINER."""


class Scope(NamedTuple):
    """The objects that one request to the API server covers."""

    kind: str
    namespace: str = ""
    name: str = ""

    def __str__(self) -> str:
        if self.name and self.namespace == ANYWHERE:
            return f"{self.kind} {self.name}"
        if self.name:
            return f"{self.kind} {self.namespace}/{self.name}".replace(" /", " ")
        plural = re.sub("(?<!a)ys$", "ies", f"{self.kind}s").replace("Classs", "Classes")
        if self.namespace == ANYWHERE:
            return f"the {plural} of other namespaces"
        return f"the {plural}{self.namespace and ' in ' + self.namespace}"


class PodMemory(NamedTuple):
    """What the measurement of a running fraction showed. A field is empty where there is nothing to say."""

    over_limit: str = ""
    """What the pod holds and its limit, if it is over the limit."""
    card_excess: str = ""
    """What its card holds and what is booked there, if the card is over its bookings."""
    suspects: str = ""
    """The fractions that may hold that excess, each as namespace/name, with spaces between them."""
    unread: str = ""
    """Why the pod has no figure of its own."""
    seen_uncapped: str = ""
    """What the record of proofs has of this run of its container, if that was found uncapped."""
    record_unread: str = ""
    """Why the record of proofs, or a part of it, could not be read."""


class InventoryFacts(NamedTuple):
    """What an inventory adds to a diagnosis. A saved snapshot keeps it, to give the same answer without one."""

    pools: Sequence[Pool] = ()
    exempt: Collection[str] = ()
    """The namespaces whose pods may take GPUs without a request."""
    admission_taint: str = ADMISSION_TAINT


class NotInSnapshot(Exception):
    """A question cannot be answered from this snapshot. The text says what is lacking, and why."""


class Snapshot:
    """The objects that were seen, and the scopes in which an absent object is known not to exist."""

    def __init__(self, now: datetime | None = None) -> None:
        self.now = now
        """When it was taken. For kubectl's output, the latest time that any object mentions."""
        self.covered: set[Scope] = set()
        """The scopes that were read completely."""
        self.refused: dict[Scope, str] = {}
        self.logs: dict[str, str] = {}
        """The lines that a rule needs of some logs: by namespace/name for a reservation pod, and else by `log_key`."""
        self.inventory = InventoryFacts()
        self.memory: dict[str, PodMemory] = {}
        """The measurements of the target's running fractions, by namespace/name."""
        self.has_cap_fields = True
        """Whether the pods have the fields that show their caps. What version 0.1.0 saved lacks them."""
        self.is_from_kubectl = False
        """Such output does not say what was requested for, so it covers nothing."""
        self._objects: dict[Kind, dict[tuple[str, str], Tree]] = defaultdict(dict)
        self._events: dict[Scope, list[Tree]] | None = None

    def __iter__(self) -> Iterator[Tree]:
        return (item for held in self._objects.values() for item in held.values())

    def add(self, kind: Kind, item: Tree) -> None:
        self._objects[kind][objects.namespace(item), objects.name(item)] = item
        self._events = None

    def seen(self, kind: Kind, namespace: str = "") -> list[Tree]:
        """Return the objects of a kind that were seen. Others may exist."""
        return [item for (space, _), item in self._objects[kind].items() if namespace in ("", space)]

    def peek(self, kind: Kind, name: str, namespace: str = "") -> Tree | None:
        """Return an object if it was seen. None does not mean that it does not exist."""
        return self._objects[kind].get((namespace, name))

    def is_complete(self, kind: Kind, namespace: str = "") -> bool:
        return Scope(kind.kind, namespace) in self.covered

    def not_seen_error(self, kind: str, namespace: str = "", name: str = "") -> NotInSnapshot:
        """Return the error that says why the scope was not seen."""
        scope = Scope(kind, namespace, name)
        for requested in (Scope(kind, namespace), scope):
            if requested in self.refused:
                return NotInSnapshot(f"{requested}: {self.refused[requested]}")
        return NotInSnapshot(f"{scope}: {NOT_IN_FILES if self.is_from_kubectl else 'not read'}")

    def events(self, item: Tree, *reasons: str) -> list[Tree]:
        """Return the events about an object, the latest first, without those about an earlier one of its name."""
        if self._events is None:
            self._events = defaultdict(list)
            for event in sorted(self.seen(kinds.EVENT), key=last_seen, reverse=True):
                about = (dig(event, f"involvedObject.{key}", "") for key in Scope._fields)
                self._events[Scope(*about)].append(event)
        uid = item["metadata"].get("uid")
        return [
            event
            for event in self._events.get(
                Scope(item["kind"], objects.namespace(item), objects.name(item)), []
            )
            if (not reasons or event.get("reason") in reasons)
            and (uid is None or dig(event, "involvedObject.uid", uid) == uid)
        ]

    def log(self, pod: Tree, container: str) -> str:
        """Return what was kept of a container's log, or raise NotInSnapshot."""
        if (key := log_key(pod, container)) not in self.logs:
            raise self.not_seen_error(LOG, *key.split("/", 1))
        return self.logs[key]

    def since(self, time: str | datetime | None) -> timedelta:
        """Return how long ago a time was. For kubectl's output, this is a lower bound."""
        if not (time and self.now):
            return timedelta()
        return max(self.now - (parse_time(time) if isinstance(time, str) else time), timedelta())

    def age(self, item: Tree) -> timedelta:
        return self.since(item["metadata"].get("creationTimestamp"))

    def get(self, kind: Kind, name: str, namespace: str | None = None) -> Tree | None:
        """Return an object, or None if it is known not to exist. Otherwise raise NotInSnapshot."""
        scope = Scope(kind.kind, namespace or "", name)
        found = self.peek(kind, name, scope.namespace)
        if found is None and scope not in self.covered and not self.is_complete(kind, scope.namespace):
            raise self.not_seen_error(*scope)
        return found

    def list(self, kind: Kind, namespace: str = "", *, metadata_only: bool = False) -> list[Tree]:
        """Return a complete list, or raise NotInSnapshot. kubectl's output counts as complete if it has the kind."""
        found = self.seen(kind, namespace)
        if not (self.is_complete(kind, namespace) or (found and self.is_from_kubectl)):
            raise self.not_seen_error(kind.kind, namespace)
        return found


def log_key(pod: Tree, container: str) -> str:
    return f"{objects.full_name(pod)}/{container}"


def occurrences(event: Tree) -> int:
    """Return how many times an event has happened."""
    return int(dig(event, "series.count") or event.get("count") or 1)


def last_seen(event: Tree) -> datetime:
    paths = ("series.lastObservedTime", "lastTimestamp", "eventTime", "metadata.creationTimestamp")
    return parse_time(next(filter(None, (dig(event, path) for path in paths)), "1970-01-01"))
