"""The per-fraction memory metric, as the two enforcers' exporters serve it."""

from collections.abc import Callable

from aliquot_lab.cuda import cards
from aliquot_lab.faults import Fault
from aliquot_lab.kube.signal import forever
from aliquot_lab.node.container import Container
from aliquot_lab.node.host import Resident

Labels = Callable[[Resident, str], dict[str, str] | None]
"""A sample's labels for a container and one of its GPUs, or None if the exporter misses that container."""


async def export(exporter: Container, port: int, metric: str, labels_of: Labels) -> None:
    """Serve until the pod is stopped. Each scrape reads the cards' accounts afresh."""
    host = exporter.host

    def page() -> str:
        lines = [f"# TYPE {metric} gauge"]
        for uuid in [] if Fault.METRICS_EMPTY in host.faults else host.gpus:
            used = cards.usage(host.cards_dir, uuid)
            for resident in host.residents:
                if uuid in resident.gpus.uuids and (labels := labels_of(resident, uuid)):
                    pairs = ",".join(f'{key}="{value}"' for key, value in sorted(labels.items()))
                    lines.append(f"{metric}{{{pairs}}} {used.get(resident.id, 0):.17g}")
        return "\n".join([*lines, ""])

    with exporter.cluster.services.publishing(exporter.pod, port, page):
        exporter.mark_ready()
        await forever()
