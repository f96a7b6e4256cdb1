"""Parses an exporter's page into figures of GPU memory, and names the reasons why there may be none."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple

from aliquot.upstream.exporters import MIG_INSTANCE_LABEL, NAMESPACE_LABEL, POD_LABEL, Exporter
from aliquot.util import objects
from aliquot.util.quantity import MIB
from aliquot.util.trees import Tree

MOST_BYTES = 2**44
"""No GPU has 16 TiB. NVML and DCGM stand for a figure that they lack with a number near 2**63 or above."""


class UnreadCause(StrEnum):
    """Why there is no figure. Each value is the end of a sentence, in which the exporter's title fills the braces."""

    NO_ENFORCER = "no exporter reports on single pods in this sharing mode"
    NOT_INSTALLED = "{} runs on no node"
    ABSENT = "{} does not run on the node"
    STARTING = "{} is still starting on the node"
    FORBIDDEN = "this user may not read {}"
    UNREACHABLE = "the API server could not fetch the metrics of {}"
    MALFORMED = "{} does not serve Prometheus's text format"
    NO_SAMPLE = "{} has no sample"
    TOO_SLOW = "a card is over its bookings, and {} samples too seldom to rule out a pod that has ended"
    NODE_DOWN = "the node is not Ready"
    NOT_RUNNING = "the container that has the fraction does not run now"
    UNKNOWN_LIMIT = "the pod and its node's labels do not give the limit"
    UNKNOWN_CARD = "no reservation pod names the card"
    DRAINED = "the pod is shutting down, and the reservation pod that named its card has gone"
    SLICED = "the node is time-sliced, so other pods are allowed on the card"
    NO_HOLDER = "{} does not say which pod has which card"
    NEW_POD = "a pod has only just started"
    LATE = "the time for reading the nodes ran out"
    NOT_STORED = "Prometheus lacks the series from {}"
    NOT_QUERIED = "Prometheus could not be queried"


PASSING_CAUSES = (UnreadCause.STARTING, UnreadCause.NODE_DOWN, UnreadCause.NOT_RUNNING, UnreadCause.DRAINED)
"""These come and go on a healthy cluster."""
EXPORTER_STEPS = {
    UnreadCause.NOT_INSTALLED: "Check its DaemonSet, or turn it off in the inventory's values",
    UnreadCause.ABSENT: "Check its DaemonSet, and that it tolerates the node's taints",
    UnreadCause.FORBIDDEN: "Grant `get` on pods/proxy in its namespace, as the chart gpu-conformance does in "
    "enforcerNamespace and gpuOperatorNamespace",
    UnreadCause.UNREACHABLE: "Check that its pod is Ready, and that the control plane may reach its port",
    UnreadCause.MALFORMED: "Check what its pod serves",
    UnreadCause.NO_SAMPLE: "Restart its pod, which may have started before the driver",
}
"""What to do about an exporter that gave no figure."""


@dataclass(frozen=True)
class Unread:
    """The reason why a figure could not be read, or could not be held against a limit."""

    cause: UnreadCause
    exporter: Exporter | None = None
    detail: str = field(default="", compare=False)

    def __str__(self) -> str:
        sentence = self.cause.format(self.exporter.title if self.exporter else "")
        return f"{sentence} ({self.detail})" if self.detail else sentence


@dataclass(frozen=True)
class MemoryFigures:
    """The figures on one page of one exporter, in MiB."""

    exporter: Exporter
    by_pod: Mapping[str, Mapping[str, int]]
    """What each pod holds on each card. The key is the pod's UID if the exporter gives it, or else namespace/name."""
    by_card: Mapping[str, int]
    by_holder: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    """The figure of each card under the namespace/name of the pod to which the kubelet gave it whole."""

    def of_pod(self, pod: Tree) -> Mapping[str, int]:
        """Return what the pod holds on each card, by UUID. It is empty if the page has no sample of the pod."""
        return self.by_pod.get(pod["metadata"].get("uid", "")) or self.by_pod.get(objects.full_name(pod), {})

    def with_peaks_of(self, earlier: "MemoryFigures") -> "MemoryFigures":
        """Return these figures, with each pod's raised to what an earlier page gave for it."""
        peaks = {key: dict(held) for key, held in earlier.by_pod.items()}
        for key, held in self.by_pod.items():
            for card, mib in held.items():
                peaks.setdefault(key, {})[card] = max(mib, peaks.get(key, {}).get(card, 0))
        return replace(self, by_pod=peaks)


class NodeReading(NamedTuple):
    """What one node's exporters gave for its pods and for its cards. Both may come from the same page."""

    of_pods: MemoryFigures | Unread
    of_cards: MemoryFigures | Unread


def parse_page(page: str, exporter: Exporter) -> MemoryFigures | Unread:
    """Return the figures on an exporter's page. A sample that is no possible amount of memory is left out."""
    # The package takes a noticeable time to import, which a command that reads no metrics should not pay.
    from prometheus_client.parser import text_string_to_metric_families

    gauges = {gauge.name: gauge for gauge in (exporter.of_pods, *exporter.of_cards) if gauge}
    # The parser is slow, and most of a page is about other things.
    wanted = "".join(f"{line}\n" for line in page.split("\n") if line.startswith(tuple(gauges)))
    try:
        samples = [each for family in text_string_to_metric_families(wanted) for each in family.samples]
    except (ValueError, IndexError):
        return Unread(UnreadCause.MALFORMED, exporter)

    by_pod: dict[str, dict[str, int]] = {}
    by_card: dict[str, int] = {}
    by_holder: dict[str, dict[str, int]] = {}
    for sample in samples:
        labels, gauge = sample.labels, gauges.get(sample.name)
        # When metricsd cannot ask the driver, it gives every pod 0 on a card with no UUID. That is no figure.
        if not (gauge and (card := labels.get(gauge.card_label))) or MIG_INSTANCE_LABEL in labels:
            continue
        if not 0 <= sample.value <= MOST_BYTES / gauge.unit_bytes:
            continue
        mib = int(sample.value * gauge.unit_bytes) // MIB
        name = f"{labels.get(NAMESPACE_LABEL)}/{labels.get(POD_LABEL)}"
        if gauge is exporter.of_pods:  # The isolator's monitor has a sample for each container.
            held = by_pod.setdefault(labels.get(gauge.uid_label or "") or name, {})
            held[card] = held.get(card, 0) + mib
        else:  # The DCGM exporter can repeat a card's figure for each pod that has the card.
            by_card[card] = max(mib, by_card.get(card, 0))
            if labels.get(POD_LABEL):
                by_holder.setdefault(name, {})[card] = by_card[card]
    return MemoryFigures(exporter, by_pod, by_card, by_holder)
