"""The DCGM exporter's figure of the memory in use on each card."""

import asyncio

from aliquot_lab.cuda import cards
from aliquot_lab.node import metrics
from aliquot_lab.node.container import Container
from aliquot_lab.versions import parse_version

INTERVAL, LISTEN = "DCGM_EXPORTER_INTERVAL", "DCGM_EXPORTER_LISTEN"
LAB_SETTINGS = {LISTEN: ":9400", INTERVAL: "1000"}
"""What the stand-in operator sets. The real one leaves the interval at the exporter's own 30 s."""
IN_BYTES_FROM = (4, 9)


async def main(container: Container) -> None:
    """Sample the cards at each interval, and serve the last sample, however much has changed since."""
    host, latest = container.host, list[metrics.Sample]()
    # The image's tag has DCGM's version first, and then the exporter's.
    is_in_bytes = parse_version(container.image.tag.partition("-")[2]) >= IN_BYTES_FROM
    metric, unit = ("DCGM_FI_DEV_FB_USED_BYTES", 1) if is_in_bytes else ("DCGM_FI_DEV_FB_USED", cards.MIB)
    with metrics.serving(container, int(container.env[LISTEN].rpartition(":")[2]), lambda: latest):
        while True:
            latest[:] = [
                metrics.Sample(
                    metric,
                    {"gpu": str(index), "UUID": uuid, "modelName": host.shape.gpu_model},
                    cards.used_bytes(host.cards_dir, uuid) // unit,
                )
                for index, uuid in enumerate(host.gpus if host.driver else [])
            ]
            await asyncio.sleep(int(container.env[INTERVAL]) / 1000)
