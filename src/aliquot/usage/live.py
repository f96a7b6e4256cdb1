"""Reads each node's exporters now, side by side and within a time limit."""

from collections.abc import Collection

from aliquot.cluster.memory_use.figures import MemoryFigures, NodeReading, Unread, UnreadCause
from aliquot.cluster.memory_use.scraping import ExporterScraper
from aliquot.kube import background
from aliquot.usage.bookings import BookedNode, BookingKind

NODES_AT_A_TIME = 16
"""As many as the client keeps connections."""


def read_live(
    scraper: ExporterScraper, nodes: Collection[BookedNode], seconds: float
) -> dict[str, NodeReading]:
    """Return a reading for each node. That of a node which is not read within `seconds` says so."""
    readings = {}
    for node in nodes:
        unread = Unread(UnreadCause.LATE if node.is_ready else UnreadCause.NODE_DOWN)
        readings[node.name] = NodeReading(unread, unread)
    # If time runs out, it is better that idle nodes go unread.
    ready = sorted((node for node in nodes if node.is_ready), key=lambda each: not each.pods)
    read = background.within(seconds, lambda node: (node.name, _read(scraper, node)), ready, NODES_AT_A_TIME)
    return readings | dict(read)


def _read(scraper: ExporterScraper, node: BookedNode) -> NodeReading:
    """Return a node's reading, from as few pages as its pods need."""
    if not node.has(BookingKind.FRACTION):
        return NodeReading(Unread(UnreadCause.NO_ENFORCER), scraper.read_cards(node.name))
    reading = scraper.read(node.name)
    is_from_enforcer = isinstance(reading.of_cards, MemoryFigures) and reading.of_cards is reading.of_pods
    if is_from_enforcer and node.has(BookingKind.WHOLE):
        named = scraper.read_cards(node.name)
        return reading._replace(of_cards=named) if isinstance(named, MemoryFigures) else reading
    return reading
