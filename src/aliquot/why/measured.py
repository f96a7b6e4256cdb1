"""Measures the GPU memory of the running fractions that a diagnosis is about, as the audit does."""

from collections.abc import Iterator

from aliquot.cluster import caps
from aliquot.cluster.memory_use.comparison import FractionUse, NodeUse, is_share_in_use
from aliquot.cluster.memory_use.measurement import measure, read_pods_on
from aliquot.cluster.proofs.coverage import FractionStart, sighted
from aliquot.cluster.proofs.store import read_proofs, shard_of
from aliquot.kube import ApiError, Cluster, kinds
from aliquot.model.modes import Mode
from aliquot.upstream.exporters import EXPORTER_OF_MODE
from aliquot.util import objects
from aliquot.util.trees import Tree, dig
from aliquot.why.snapshot import PodMemory, Snapshot

MOST_NODES = 20
"""A workload's pods are measured on this many nodes at most, since each node costs up to four requests."""


def has_memory_to_measure(pod: Tree, mode: Mode | None) -> bool:
    """Return whether the pod runs with a fraction, in a mode that gives it a limit."""
    is_running = bool(dig(pod, "spec.nodeName")) and is_share_in_use(pod) and not objects.is_deleting(pod)
    return mode in EXPORTER_OF_MODE and caps.holds_share(pod) and is_running


def read_memory(cluster: Cluster, snapshot: Snapshot, subjects: list[Tree], mode: Mode | None) -> None:
    """Add to the snapshot what the subjects hold or why that could not be read, and any stored sighting."""
    running = [pod for pod in subjects if has_memory_to_measure(pod, mode)]
    nodes = {
        name: node
        for name in sorted({pod["spec"]["nodeName"] for pod in running})[:MOST_NODES]
        if (node := snapshot.peek(kinds.NODE, name))
    }
    try:
        there = read_pods_on(cluster, nodes)
        # The neighbours are measured too, since one of them may be why a card is over its bookings.
        uses = measure(
            cluster, mode, [pod for pod in there if has_memory_to_measure(pod, mode)], nodes, there
        )
        found = {name: memory for use in uses for name, memory in _by_pod(use)}
        lack = (
            f"only {MOST_NODES} nodes are measured"
            if len(nodes) == MOST_NODES
            else "it or its node was not seen"
        )
    except ApiError as error:
        found, lack = {}, "forbidden" if error.status == 403 else f"HTTP {error.status}"
    for name in map(objects.full_name, running):
        snapshot.memory[name] = found.get(name, PodMemory(unread=lack))
    _add_sightings(cluster, snapshot.memory, list(map(FractionStart.of, running)))


def _add_sightings(cluster: Cluster, memory: dict[str, PodMemory], fractions: list[FractionStart]) -> None:
    """Add what the record of proofs has of these fractions. Only the ConfigMaps of their nodes are read."""
    record = read_proofs(cluster, sorted({shard_of(each.node) for each in fractions}))
    sightings = {
        found.fraction: str(found)
        for entry in record.entries.values()
        for found in sighted(entry, (each for each in fractions if each.node == entry.name))
    }
    unread = record.problems[0].message.removesuffix(".") if record.problems else ""
    for each in fractions:
        memory[each.full_name] = memory[each.full_name]._replace(
            seen_uncapped=sightings.get(each, ""), record_unread=unread
        )


def _by_pod(use: NodeUse) -> Iterator[tuple[str, PodMemory]]:
    for fraction in use.fractions:
        excess = next((each for each in use.excesses if set(each.cards) & set(fraction.cards)), None)
        suspects = excess.suspects if excess else ()
        yield (
            fraction.name,
            PodMemory(
                over_limit=str(fraction) if fraction.is_over else "",
                card_excess=excess.message if excess else "",
                suspects=" ".join(suspects),
                unread=_unread(fraction, use),
            ),
        )


def _unread(fraction: FractionUse, use: NodeUse) -> str:
    """Return why the pod has no figure of its own, and what became of its card's."""
    if not fraction.unread:
        return ""
    of_cards = [card.unread for card in use.cards if card.uuid in fraction.cards]
    if of_cards and not any(of_cards):
        return f"{fraction.unread}, so only its card's total was held against the bookings"
    return ", and ".join(dict.fromkeys(map(str, filter(None, [fraction.unread, *of_cards]))))
