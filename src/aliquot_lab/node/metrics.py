"""Serves the per-fraction memory metric, as the two enforcers' exporters do."""

from collections.abc import Callable

from aliquot_lab.cuda import cards
from aliquot_lab.faults import Fault
from aliquot_lab.kube.signal import forever
from aliquot_lab.node.container import Container
from aliquot_lab.node.host import RunningContainer

Labels = Callable[[RunningContainer, str], dict[str, str] | None]
"""A sample's labels for a container and one of its GPUs, or None if the exporter misses that container."""


async def export(exporter: Container, port: int, metric: str, labels_of: Labels) -> None:
    """Serve until the pod is stopped. Each scrape reads the cards' accounts afresh."""
    host = exporter.host

    def page() -> str:
        lines = [f"# TYPE {metric} gauge"]
        for uuid in [] if Fault.METRICS_EMPTY in host.faults else host.gpus:
            used = cards.usage(host.cards_dir, uuid)
            for running in host.containers:
                if uuid in running.gpus.uuids and (labels := labels_of(running, uuid)):
                    pairs = ",".join(f'{key}="{value}"' for key, value in sorted(labels.items()))
                    lines.append(f"{metric}{{{pairs}}} {used.get(running.id, 0):.17g}")
        return "\n".join([*lines, ""])

    with exporter.cluster.services.publishing(exporter.pod, port, page):
        exporter.mark_ready()
        await forever()
