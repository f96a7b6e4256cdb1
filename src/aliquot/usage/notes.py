"""Says why figures are missing or may mislead, and what to do about it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from aliquot.cluster.memory_use.comparison import CONTEXT_MIB, DRIVER_MIB
from aliquot.cluster.memory_use.figures import EXPORTER_STEPS, PASSING_CAUSES, Unread, UnreadCause
from aliquot.upstream.exporters import Exporter
from aliquot.usage.bookings import ClusterBookings
from aliquot.usage.cards import CardLayout
from aliquot.util.trees import Tree
from aliquot.util.wording import count, some

_NEXT_STEPS = EXPORTER_STEPS | {
    UnreadCause.NO_HOLDER: "Check that its mapping of cards to Kubernetes pods is on",
    UnreadCause.LATE: "Raise --timeout, or use --prometheus",
    UnreadCause.NOT_STORED: "Have Prometheus scrape it, and check any --prometheus-label",
    UnreadCause.NOT_QUERIED: "Check the URL, the login and any --prometheus-label",
}
_NOBODYS_FAULT = (
    *PASSING_CAUSES,
    UnreadCause.NEW_POD,
    UnreadCause.NO_ENFORCER,
    UnreadCause.SLICED,
    UnreadCause.UNKNOWN_CARD,
)
_OF_A_SILENT_EXPORTER = (UnreadCause.NOT_INSTALLED, UnreadCause.NOT_STORED)


def note(cause: str, message: str, next_step: str = "", *, is_problem: bool = False) -> Tree:
    """Return a note. One that is a problem says that a figure is missing which the cluster should have given."""
    return {"cause": cause, "message": message, "next_step": next_step, "is_problem": is_problem}


@dataclass(frozen=True)
class UnreadExplainer:
    """Puts into words why a figure is missing, knowing which exporters are meant to run."""

    is_turned_off: Callable[[Exporter], bool]
    is_from_prometheus: bool

    def explain(self, reason: Unread) -> str:
        """Return the reason as the end of a sentence."""
        if reason.exporter and self._is_off(reason):
            return f"{reason.exporter.title} is off"
        return str(self._as_seen(reason))

    def notes(self, cards: Iterable[CardLayout]) -> Iterator[Tree]:
        """Yield one note for each reason, with the pods and the nodes whose cards it applies to."""
        pods, nodes = defaultdict[Unread, set[str]](set), defaultdict[Unread, set[str]](set)
        for card in cards:
            for share in card.shares:
                if isinstance(share.used, Unread):
                    pods[self._as_seen(share.used)].add(share.pod.full_name)
            if isinstance(card.used, Unread):
                nodes[self._as_seen(card.used)].add(card.node.name)
        for reason in dict.fromkeys([*pods, *nodes]):
            subjects = [
                f"{prefix}{count(len(names), noun)} ({some(names, 3)})"
                for prefix, noun, names in (("", "pod", pods[reason]), ("cards on ", "node", nodes[reason]))
                if names
            ]
            message = f"Use is not known for {' and '.join(subjects)}: {self.explain(reason)}."
            step, is_problem = self._remedy(reason)
            yield note(reason.cause.name.lower(), message, step and f"{step}.", is_problem=is_problem)

    def _as_seen(self, reason: Unread) -> Unread:
        """Return the reason without a guess: Prometheus does not show whether the exporter or the scrape failed."""
        is_unknown = self.is_from_prometheus and reason.cause is UnreadCause.NO_SAMPLE
        return (
            Unread(UnreadCause.NOT_STORED, reason.exporter)
            if is_unknown and not _skips_pods(reason)
            else reason
        )

    def _is_off(self, reason: Unread) -> bool:
        return bool(
            reason.exporter and reason.cause in _OF_A_SILENT_EXPORTER and self.is_turned_off(reason.exporter)
        )

    def _remedy(self, reason: Unread) -> tuple[str, bool]:
        """Return the next step, and whether the cluster should have had the figure."""
        if reason.exporter and self._is_off(reason):
            return f"Set {reason.exporter.switch} in aliquot_{reason.exporter.installed_by}_values", False
        if reason.cause is UnreadCause.NO_SAMPLE and _skips_pods(reason):
            return "It misses a pod that has not used its GPU, does not run as root, or has no cap", False
        return _NEXT_STEPS.get(reason.cause, ""), reason.cause not in _NOBODYS_FAULT


def _skips_pods(reason: Unread) -> bool:
    return bool(reason.exporter and reason.exporter.of_pods and not reason.exporter.has_every_pod)


def on_what_is_not_counted(bookings: ClusterBookings) -> Iterator[Tree]:
    """Yield a note on the nodes and pods that are in no figure, and on pods that may be in the wrong queue's."""
    if bookings.has_guessed_queues:
        yield note(
            "queue_guessed",
            "Pods with no queue label are shown in the queue of their label `project`, or else in KAI's default queue, "
            "although their workloads may name another.",
            "Grant `list` on podgroups.scheduling.run.ai.",
        )
    nodes = defaultdict(list)
    for name, reason in bookings.left_out.items():
        nodes[reason].append(name)
    for noun, groups in (("node", nodes), ("pod", bookings.uncounted)):
        for reason, names in groups.items():
            subject = f"{count(len(names), noun)} ({some(names, 3)})"
            yield note(f"{noun}_left_out", f"The figures leave out {subject}: {reason}.")


def on_cards(cards: Sequence[CardLayout], *, is_live: bool) -> Iterator[Tree]:
    """Yield a note on cards that are booked past their size, and on those with memory in use that is no pod's."""
    if overbooked := {card.node.name for card in cards if card.booked_mib > card.capacity_mib}:
        message = f"More is booked than the cards have on {some(overbooked, 3)}."
        yield note(
            "overbooked",
            message,
            "Unless a pod was just replaced, run `aliquot conform --profile read-only`.",
        )
    unowned = {
        card.node.name
        for card in cards
        if isinstance(card.driver, int) and isinstance(card.used, int)
        if card.driver > card.used + DRIVER_MIB + CONTEXT_MIB * (1 + len(card.shares))
    }
    if unowned and is_live:  # Over a window, a card's peak may be that of a pod that has gone.
        message = f"On {some(unowned, 3)} the driver counts memory that is in no pod's figure."
        yield note(
            "unowned_memory",
            message,
            "Unless a pod has just ended, run `aliquot conform --profile read-only`.",
        )
