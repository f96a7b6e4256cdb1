"""Measures the fractions of a cluster, and reads again wherever a figure could be older than the pods."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from time import sleep

from aliquot.cluster import listing, pods
from aliquot.cluster.memory_use.comparison import NodeUse, compare
from aliquot.cluster.memory_use.figures import MemoryFigures, NodeReading, Unread, UnreadCause
from aliquot.cluster.memory_use.scraping import ExporterScraper
from aliquot.kube import Cluster
from aliquot.model.modes import Mode
from aliquot.util import objects
from aliquot.util.trees import Tree, dig

MARGIN_SECONDS = 3
"""What is added to an exporter's lag, for a late sample and for a process that outlives its pod by a moment."""
READINGS = 10
"""How often a doubtful node is read again. A tenant that allocates between two lines of a page can tear one page."""
MOST_SINGLE_LISTS = 20
"""The pods of more nodes than this are read in one list, since the API server may scan all pods for each node."""

_OF_A_LEAVING_NODE = (UnreadCause.ABSENT, UnreadCause.UNREACHABLE)
"""A node that is being removed loses its exporters together with its fractions."""


class _NodeMeasurement:
    """The readings of one node, and all the pods that were seen on it while they were taken."""

    def __init__(self, node: Tree, on_node: list[Tree], judged: list[Tree], mode: Mode | None) -> None:
        self._node, self._judged, self._mode = node, judged, mode
        self._booked = {pod["metadata"]["uid"]: pod for pod in on_node}
        self.use = self._compare(NodeReading(*[Unread(UnreadCause.NODE_DOWN)] * 2))

    def read(self, scraper: ExporterScraper) -> None:
        """Take a reading, unless the node is down."""
        if not objects.holds(self._node, "Ready"):
            return
        reading = scraper.read(self.use.name)
        if isinstance(earlier := self.use.reading.of_pods, MemoryFigures):
            # A limit never changes, so a pod that was once over it has no cap, whatever it holds later.
            latest = reading.of_pods if isinstance(reading.of_pods, MemoryFigures) else earlier
            reading = reading._replace(of_pods=latest.with_peaks_of(earlier))
        self.use = self._compare(reading)

    def update_pods(self, on_node: list[Tree]) -> None:
        """Hold the last reading against the pods that are on the node now, too."""
        current = {pod["metadata"]["uid"]: pod for pod in on_node}
        self._booked |= current
        # A pod that was already being deleted when it was chosen may run on for days, so it is still judged.
        self._judged = [
            found
            for pod in self._judged
            if (found := current.get(pod["metadata"]["uid"]))
            if objects.is_deleting(pod) or not objects.is_deleting(found)
        ]
        self.use = self._compare(self.use.reading)

    @property
    def seconds_to_settle(self) -> float:
        """How long after the first reading the figures in doubt will all have been sampled anew. It is 0 if none is."""
        of_pods, of_cards = self.use.reading
        lags = []
        if self.use.excesses and isinstance(of_cards, MemoryFigures):
            lags.append(of_cards.exporter.lag_seconds)
        if isinstance(of_pods, MemoryFigures) and of_pods.exporter.has_every_pod:
            lacking = Unread(UnreadCause.NO_SAMPLE, of_pods.exporter)
            lags += [of_pods.exporter.lag_seconds for each in self.use.fractions if each.unread == lacking]
        return max(lags) + MARGIN_SECONDS if lags else 0

    def give_up(self) -> None:
        """Withdraw the excesses, since their figures may be those of pods that have ended."""
        slow = Unread(UnreadCause.TOO_SLOW, self.use.reading.of_cards.exporter)
        if self.use.excesses:
            cards = tuple(replace(card, unread=card.unread or slow) for card in self.use.cards)
            self.use = replace(self.use, cards=cards, excesses=())

    @property
    def needs_current_pods(self) -> bool:
        """Whether the reading shows something that a pod's coming or going would explain."""
        use = self.use
        unread = [*(each.unread for each in use.fractions), *(each.unread for each in use.cards)]
        return bool(
            self.seconds_to_settle
            or any(each.is_over for each in use.fractions)
            or any(each and each.cause in _OF_A_LEAVING_NODE for each in unread)
            or any(not each.cards for each in use.fractions)
        )

    def _compare(self, reading: NodeReading) -> NodeUse:
        return compare(self._node, self._booked.values(), self._judged, reading, self._mode)


def measure(
    cluster: Cluster,
    mode: Mode | None,
    fractions: Iterable[Tree],
    nodes: Mapping[str, Tree],
    every_pod: Iterable[Tree],
    *,
    namespaces: Mapping[str, str] | None = None,
    parallel: int = 8,
    most_seconds: float = 60,
) -> list[NodeUse]:
    """Return the measured use on each of `nodes` that has one of the `fractions`.

    `every_pod` has at least the pods of those nodes, and may be some minutes old. A fraction that is found to have
    gone is left out. An excess is returned only if it lasts through its exporter's sampling interval, for which
    this waits at most `most_seconds`, however many nodes there are. `namespaces` is as for ExporterScraper.
    """
    judged, on_node = _by_node(fractions), _by_node(pod for pod in every_pod if not pods.has_ended(pod))
    measurements = [
        _NodeMeasurement(nodes[name], on_node[name], judged[name], mode)
        for name in sorted(judged.keys() & nodes.keys())
    ]
    if not measurements:
        return []
    scraper = ExporterScraper(cluster, mode, namespaces)
    doubtful, waited = measurements, 0.0
    with ThreadPoolExecutor(parallel) as workers:
        while True:
            list(workers.map(lambda each: each.read(scraper), doubtful))
            outdated = {each.use.name: each for each in doubtful if each.needs_current_pods}
            current = _by_node(read_pods_on(cluster, outdated))
            for name, each in outdated.items():
                each.update_pods(current[name])
            for each in doubtful:
                if each.seconds_to_settle > most_seconds:
                    each.give_up()
            doubtful = [each for each in doubtful if waited < each.seconds_to_settle <= most_seconds]
            if not doubtful:
                return [each.use for each in measurements]
            pause = min(each.seconds_to_settle for each in doubtful) / READINGS
            sleep(pause)
            waited = round(waited + pause, 6)


def read_pods_on(cluster: Cluster, nodes: Collection[str]) -> list[Tree]:
    """Return the pods of these nodes that have not ended."""
    if len(nodes) > MOST_SINGLE_LISTS:
        return listing.read_pods(
            cluster, fields=pods.UNFINISHED, only=lambda pod: dig(pod, "spec.nodeName") in nodes
        )
    return [
        pod
        for node in nodes
        for pod in listing.read_pods(cluster, fields=f"spec.nodeName={node},{pods.UNFINISHED}")
    ]


def _by_node(found: Iterable[Tree]) -> dict[str, list[Tree]]:
    by_node = defaultdict(list)
    for pod in found:
        by_node[dig(pod, "spec.nodeName", "")].append(pod)
    return by_node
