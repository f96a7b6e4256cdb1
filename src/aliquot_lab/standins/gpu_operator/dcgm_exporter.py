"""The DCGM exporter's figures of the memory that is used and free on each card."""

import asyncio
from collections.abc import Iterator

from aliquot_lab.cuda import cards
from aliquot_lab.kube.objects import dig, name_of, namespace_of
from aliquot_lab.kube.quantity import GPU
from aliquot_lab.node import metrics
from aliquot_lab.node.container import Container
from aliquot_lab.node.host import Host
from aliquot_lab.versions import Version, parse_version

INTERVAL, LISTEN = "DCGM_EXPORTER_INTERVAL", "DCGM_EXPORTER_LISTEN"
LAB_SETTINGS = {LISTEN: ":9400", INTERVAL: "1000"}
"""What the stand-in operator sets. The real one leaves the interval at the exporter's own 30 s."""
IN_BYTES_FROM, LOWER_CASE_FROM = (4, 9), (4, 8, 3)


async def main(container: Container) -> None:
    """Sample the cards at each interval, and serve the last sample, however much has changed since."""
    latest = list[metrics.Sample]()
    # The image's tag has DCGM's version first, and then the exporter's.
    version = parse_version(container.image.tag.partition("-")[2])
    with metrics.serving(container, int(container.env[LISTEN].rpartition(":")[2]), lambda: latest):
        while True:
            latest[:] = _samples(container.host, version) if container.host.driver else ()
            await asyncio.sleep(int(container.env[INTERVAL]) / 1000)


def _samples(host: Host, version: Version) -> Iterator[metrics.Sample]:
    suffix, unit = ("_BYTES", 1) if version >= IN_BYTES_FROM else ("", cards.MIB)
    node_label = "hostname" if version >= LOWER_CASE_FROM else "Hostname"
    offered = cards.offered_mib(host.shape.gpu_memory_mib) * cards.MIB
    for index, uuid in enumerate(host.gpus):
        labels = {"gpu": str(index), "UUID": uuid, "modelName": host.shape.gpu_model, node_label: host.name}
        labels |= _holder(host, uuid)
        used = cards.used_bytes(host.cards_dir, uuid)
        yield metrics.Sample(f"DCGM_FI_DEV_FB_USED{suffix}", labels, used // unit)
        yield metrics.Sample(f"DCGM_FI_DEV_FB_FREE{suffix}", labels, max(0, offered - used) // unit)


def _holder(host: Host, uuid: str) -> dict[str, str]:
    """Return the labels of the container to which the kubelet gave the card. For a shared one it is KAI's."""
    for running in host.containers:
        pod, spec = running.creation.pod, running.creation.spec
        if uuid in running.gpus.uuids and dig(spec, "resources", "limits", GPU):
            return {"namespace": namespace_of(pod), "pod": name_of(pod), "container": spec["name"]}
    return {}
