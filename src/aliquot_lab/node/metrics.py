"""Serves figures of GPU memory, as the two enforcers' exporters and the DCGM exporter do."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from aliquot_lab.cuda import cards
from aliquot_lab.node.container import Container
from aliquot_lab.node.host import Host, RunningContainer


class Sample(NamedTuple):
    """One line of an exporter's page."""

    metric: str
    labels: dict[str, str]
    value: int


def held_by_containers(host: Host) -> Iterator[tuple[RunningContainer, str, int]]:
    """Yield each running container with each GPU that it has, and the bytes that it holds there now."""
    for uuid in host.gpus:
        used = cards.usage(host.cards_dir, uuid)
        for running in host.containers:
            if uuid in running.gpus.uuids:
                yield running, uuid, used.get(running.id, 0)


@contextmanager
def serving(exporter: Container, port: int, samples: Callable[[], Iterable[Sample]]) -> Iterator[None]:
    """Make the exporter Ready, and answer each scrape with the samples for the length of a block."""

    def page() -> str:
        lines: dict[str, list[str]] = {}
        for metric, labels, value in samples():
            pairs = ",".join(f'{key}="{text}"' for key, text in sorted(labels.items()))
            lines.setdefault(metric, [f"# TYPE {metric} gauge"]).append(f"{metric}{{{pairs}}} {value}")
        return "".join(f"{line}\n" for family in lines.values() for line in family)

    with exporter.cluster.services.publishing(exporter.pod, port, page):
        exporter.mark_ready()
        yield
