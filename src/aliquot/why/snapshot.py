"""The objects that were seen, and a record of where their absence means something."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from aliquot.kube import kinds
from aliquot.kube.kinds import Kind
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.why.kept_fields import moment

ANYWHERE = "*"
"""As a namespace: the pods that hold a place on any node."""
NOT_IN_FILES = "not in the files"


class Scope(NamedTuple):
    """What one request covers."""

    kind: str
    namespace: str = ""
    name: str = ""

    def __str__(self) -> str:
        if self.name and self.namespace == ANYWHERE:
            return f"{self.kind} {self.name}"
        if self.name:
            return f"{self.kind} {self.namespace}/{self.name}".replace(" /", " ")
        plural = f"{self.kind}s".replace("Policys", "Policies").replace("Classs", "Classes")
        if self.namespace == ANYWHERE:
            return f"the {plural} of other namespaces"
        return f"the {plural}{self.namespace and ' in ' + self.namespace}"


class NotInSnapshot(Exception):
    """A question cannot be answered from this snapshot. The text says what is lacking, and why."""


class Snapshot:
    def __init__(self, now: datetime | None = None) -> None:
        self.now = now
        """When it was taken. For kubectl's output, the latest time that any object mentions."""
        self.covered: set[Scope] = set()
        """Where an object that is absent does not exist."""
        self.refused: dict[Scope, str] = {}
        self.logs: dict[str, str] = {}
        """The last lines of some pods, by namespace/name."""
        self.is_from_kubectl = False
        """Such output does not say what was asked for, so it covers nothing."""
        self._objects: dict[Kind, dict[tuple[str, str], Tree]] = defaultdict(dict)
        self._events: dict[Scope, list[Tree]] | None = None

    def __iter__(self) -> Iterator[Tree]:
        return (item for held in self._objects.values() for item in held.values())

    def add(self, kind: Kind, item: Tree) -> None:
        self._objects[kind][objects.namespace(item), objects.name(item)] = item
        self._events = None

    def seen(self, kind: Kind, namespace: str = "") -> list[Tree]:
        """What happens to be here. Nothing follows from what is not."""
        return [item for (space, _), item in self._objects[kind].items() if namespace in ("", space)]

    def peek(self, kind: Kind, name: str, namespace: str = "") -> Tree | None:
        return self._objects[kind].get((namespace, name))

    def find(self, kind: Kind, name: str, namespace: str = "") -> Tree | None:
        """An object, or None if it is known not to exist."""
        scope = Scope(kind.kind, namespace, name)
        found = self.peek(kind, name, namespace)
        if found is None and scope not in self.covered and not self.is_whole(kind, namespace):
            raise self.lack(scope)
        return found

    def every(self, kind: Kind, namespace: str = "") -> list[Tree]:
        """A whole list. kubectl's output is taken for one if it has the kind at all: say so where that matters."""
        found = self.seen(kind, namespace)
        if not (self.is_whole(kind, namespace) or (found and self.is_from_kubectl)):
            raise self.lack(Scope(kind.kind, namespace))
        return found

    def is_whole(self, kind: Kind, namespace: str = "") -> bool:
        return Scope(kind.kind, namespace) in self.covered

    def lack(self, scope: Scope) -> NotInSnapshot:
        for asked in (scope._replace(name=""), scope):
            if asked in self.refused:
                return NotInSnapshot(f"{asked}: {self.refused[asked]}")
        return NotInSnapshot(f"{scope}: {NOT_IN_FILES if self.is_from_kubectl else 'not read'}")

    def events(self, item: Tree, *reasons: str) -> list[Tree]:
        """The events seen about an object and not about an earlier one of its name, the latest first."""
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

    def since(self, time: str | datetime | None) -> timedelta:
        """How long ago. For kubectl's output it is the least that this can be."""
        if not (time and self.now):
            return timedelta()
        return max(self.now - (moment(time) if isinstance(time, str) else time), timedelta())

    def age(self, item: Tree) -> timedelta:
        return self.since(item["metadata"].get("creationTimestamp"))


def last_seen(event: Tree) -> datetime:
    paths = ("series.lastObservedTime", "lastTimestamp", "eventTime", "metadata.creationTimestamp")
    return moment(next(filter(None, (dig(event, path) for path in paths)), "1970-01-01"))
