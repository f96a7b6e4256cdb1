"""Reads from Prometheus the peak of each pod and card over a window, whatever its setup has done to their labels."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple

from aliquot.cluster.memory_use.figures import MOST_BYTES, MemoryFigures, NodeReading, Unread, UnreadCause
from aliquot.kube import background
from aliquot.upstream import exporters
from aliquot.upstream.exporters import DCGM_EXPORTER, EXPORTED_PREFIX, Exporter, Gauge
from aliquot.usage.bookings import BookedNode
from aliquot.usage.prometheus import Prometheus, PrometheusError
from aliquot.util.quantity import MIB
from aliquot.util.wording import some

CLUSTER_LABELS = ("cluster", "cluster_name", "cluster_id", "k8s_cluster", "k8s_cluster_name")
"""The labels by which a Prometheus that holds several clusters usually tells them apart."""
ENOUGH_HISTORY = timedelta(days=1)
"""A workload gets a suggestion once it has been seen for this long, or for half of a shorter window."""

_MOST_CARDS_NAMED = 50
_POD_LABELS = (exporters.NAMESPACE_LABEL, exporters.POD_LABEL)


class SeriesKey(NamedTuple):
    """What a series is about, without the labels that say who scraped it."""

    pod: str
    """The namespace/name."""
    uid: str
    card: str


@dataclass
class PodHistory:
    """What Prometheus has of one pod on one card."""

    peak_mib: int = 0
    samples: int = 0
    is_old: bool = False
    """Whether it has a sample that is older than the history that a suggestion needs."""
    is_recent: bool = False
    """Whether it has a sample that is newer than that."""


@dataclass
class WindowFigures:
    """The peaks of a window, as a reading for each node and as the history of each pod, past pods included."""

    start: datetime
    readings: dict[str, NodeReading]
    of_fractions: dict[SeriesKey, PodHistory] = field(default_factory=dict)
    of_holders: dict[SeriesKey, PodHistory] = field(default_factory=dict)
    """That of each card under each pod that has had it whole."""


def needed_history(window: timedelta) -> timedelta:
    """Return how long ago a workload must first have been seen, to get a suggestion from this window."""
    return min(window / 2, ENOUGH_HISTORY)


def read_window(
    server: Prometheus, window: timedelta, at: float, nodes: Collection[BookedNode], enforcer: Exporter | None
) -> WindowFigures:
    """Return the peaks of the window that ends at a Unix time. If Prometheus fails, each reading says how."""
    of_pods = [enforcer.of_pods] if enforcer and enforcer.of_pods else []
    of_cards = [*DCGM_EXPORTER.of_cards, *(enforcer.of_cards if enforcer else ())]
    start = datetime.fromtimestamp(at, UTC) - window
    try:
        queries = _Queries(_narrowed(server, at, [*of_pods, *of_cards], nodes), window, at)
        asked = background.start(partial(queries.histories, of_pods))
        holders, current = queries.histories(of_cards), list(queries.current(of_cards))
        fractions = asked.result()
    except PrometheusError as error:
        failure = Unread(UnreadCause.NOT_QUERIED, detail=str(error))
        return WindowFigures(start, {node.name: NodeReading(failure, failure) for node in nodes})
    pod_figures, card_figures = _of_pods(nodes, fractions, enforcer), _of_cards(nodes, holders, current)
    readings = {node.name: NodeReading(pod_figures[node.name], card_figures[node.name]) for node in nodes}
    return WindowFigures(start, readings, fractions, holders)


def _narrowed(server: Prometheus, at: float, gauges: list[Gauge], nodes: Iterable[BookedNode]) -> Prometheus:
    """Return a client that selects only this cluster's series, which the UUIDs of its shared cards give away.

    Clusters share the names of their pods and often of their nodes, so another's series could pass for this one's.
    """

    def clusters_with(cards: Collection[str]) -> list[dict[str, str]]:
        pattern = json.dumps("|".join(card for card in cards if card.replace("-", "").isalnum()) or ".+")
        selectors = (server.selector(each.name, f"{each.card_label}=~{pattern}") for each in gauges)
        found = server.query(f"count by ({','.join(CLUSTER_LABELS)}) ({' or '.join(selectors)})", at)
        return [dict(each.labels) for each in found]

    known = sorted(uuid for node in nodes for uuid in node.reserved.values() if uuid)[:_MOST_CARDS_NAMED]
    if not (every := clusters_with(())):
        return server
    ours = clusters_with(known) if known else every
    if not ours:
        raise PrometheusError(
            f"{server.origin} has series of GPUs, but of none of this cluster's shared cards"
        )
    if not known and len(every) > 1:
        names = some(",".join(map("=".join, labels.items())) or "one with no label" for labels in every)
        raise PrometheusError(
            f"{server.origin} has several clusters: {names}; name one with --prometheus-label"
        )
    if len(ours) == len(every):
        return server
    # Exporters of one cluster can be scraped by different jobs, so only the labels on which they agree are used.
    # An empty value selects the series that lack the label, as a central Prometheus's own do.
    values = {name: {labels.get(name, "") for labels in ours} for name in CLUSTER_LABELS}
    common = {name: min(found) for name, found in values.items() if len(found) == 1}
    return replace(server, labels={**common, **server.labels})


@dataclass(frozen=True)
class _Queries:
    server: Prometheus
    window: timedelta
    at: float

    def histories(self, gauges: Iterable[Gauge]) -> dict[SeriesKey, PodHistory]:
        """Return the history of each series. One that changed its name within the window has a single history."""
        found: dict[SeriesKey, PodHistory] = defaultdict(PodHistory)
        whole, needed = int(self.window.total_seconds()), int(needed_history(self.window).total_seconds())
        for gauge in gauges:
            selector = self._selector(gauge)
            # The bound drops the number with which DCGM stands for a figure that it lacks.
            most = MOST_BYTES // gauge.unit_bytes
            peaks = list(self._by_series(gauge, f"max_over_time({selector}[{whole}s]) <= {most}"))
            for key, value, _ in peaks:
                found[key].peak_mib = max(found[key].peak_mib, int(value * gauge.unit_bytes) // MIB)
            if not peaks or gauge in exporters.ISOLATOR_EXPORTER.of_cards:
                continue
            earlier = self._counts(gauge, f"{selector}[{whole - needed}s] offset {needed}s")
            later = self._counts(gauge, f"{selector}[{needed}s]")
            for key, _, _ in peaks:
                history = found[key]
                history.samples = max(history.samples, earlier[key] + later[key])
                history.is_old |= key in earlier
                history.is_recent |= key in later
        return dict(found)

    def current(self, gauges: Iterable[Gauge]) -> Iterator[tuple[SeriesKey, Mapping[str, str]]]:
        """Yield the series that are being scraped now, with their labels. They say where each card is."""
        for gauge in gauges:
            for key, _, labels in self._by_series(gauge, self._selector(gauge), *exporters.NODE_LABELS):
                yield key, labels

    def _counts(self, gauge: Gauge, samples: str) -> Counter[SeriesKey]:
        counts = Counter[SeriesKey]()
        for key, value, _ in self._by_series(gauge, f"count_over_time({samples})"):
            counts[key] = max(counts[key], int(value))
        return counts

    def _selector(self, gauge: Gauge) -> str:
        return self.server.selector(
            gauge.name, f'{gauge.card_label}!=""', f'{exporters.MIG_INSTANCE_LABEL}=""'
        )

    def _by_series(
        self, gauge: Gauge, expression: str, *more: str
    ) -> Iterator[tuple[SeriesKey, float, Mapping[str, str]]]:
        """Yield the highest value of each series. Replicas of Prometheus and a second scrape job count once."""
        exported = (EXPORTED_PREFIX + name for name in _POD_LABELS)
        kept = filter(None, [*_POD_LABELS, *exported, gauge.card_label, gauge.uid_label, *more])
        for labels, value in self.server.query(f"max by ({','.join(kept)}) ({expression})", self.at):
            pod = "/".join(labels.get(EXPORTED_PREFIX + name) or labels.get(name, "") for name in _POD_LABELS)
            key = SeriesKey(pod, labels.get(gauge.uid_label or "", ""), labels.get(gauge.card_label, ""))
            yield key, value, labels


def _of_pods(
    nodes: Iterable[BookedNode], histories: Mapping[SeriesKey, PodHistory], enforcer: Exporter | None
) -> dict[str, MemoryFigures | Unread]:
    """Return the peaks of each node's fractions. A series counts only on the card that the pod has now."""
    if not (enforcer and histories):
        missing = Unread(UnreadCause.NOT_STORED, enforcer) if enforcer else Unread(UnreadCause.NO_ENFORCER)
        return {node.name: missing for node in nodes}
    peaks: dict[str, dict[str, int]] = defaultdict(dict)
    for key, history in histories.items():
        held = peaks[key.uid or key.pod]
        held[key.card] = max(history.peak_mib, held.get(key.card, 0))
    figures: dict[str, MemoryFigures | Unread] = {}
    for node in nodes:
        by_pod = {}
        for pod in node.pods:
            cards = {node.reserved.get(group) for group in pod.groups}
            named = {card: mib for card, mib in peaks.get(pod.full_name, {}).items() if card in cards}
            by_pod[pod.uid] = peaks.get(pod.uid) or named
        figures[node.name] = MemoryFigures(enforcer, by_pod, {})
    return figures


def _of_cards(
    nodes: Collection[BookedNode],
    histories: Mapping[SeriesKey, PodHistory],
    current: Iterable[tuple[SeriesKey, Mapping[str, str]]],
) -> dict[str, MemoryFigures | Unread]:
    """Return the peaks of each node's cards, and for a whole card its peak under the pod that has it now."""
    peaks: dict[str, int] = defaultdict(int)
    for key, history in histories.items():
        peaks[key.card] = max(peaks[key.card], history.peak_mib)
    cards = {
        node.name: {uuid: peaks[uuid] for uuid in node.reserved.values() if uuid in peaks} for node in nodes
    }
    node_of = {pod.full_name: node.name for node in nodes for pod in node.pods}
    holders: dict[str, dict[str, dict[str, int]]] = defaultdict(dict)
    for key, labels in current:
        hosts = [labels[name] for name in exporters.NODE_LABELS if labels.get(name) in cards]
        if key in histories and (host := next(iter(hosts), node_of.get(key.pod))):
            cards[host][key.card] = peaks[key.card]
            holders[host].setdefault(key.pod, {})[key.card] = histories[key].peak_mib
    missing = Unread(UnreadCause.NOT_STORED, DCGM_EXPORTER)
    return {
        name: MemoryFigures(DCGM_EXPORTER, {}, by_card, holders[name]) if by_card else missing
        for name, by_card in cards.items()
    }
