"""Node Feature Discovery: labels each node that a worker reaches with its OS and its PCI vendors."""

import asyncio

from aliquot_lab.kube.kinds import NODE, POD
from aliquot_lab.kube.objects import containers_of, holds, labels_of
from aliquot_lab.kube.signal import forever
from aliquot_lab.node.container import Container
from aliquot_lab.node.kubelet import KERNEL

PREFIX = "feature.node.kubernetes.io/"
NVIDIA_PCI = PREFIX + "pci-10de.present"
OS_ID, OS_VERSION = PREFIX + "system-os_release.ID", PREFIX + "system-os_release.VERSION_ID"
SCAN_SECONDS = 1.0
"""Long enough for the operator to call itself ready first, as it does on a real cluster."""


async def main(container: Container) -> None:
    if container.argv[0] == "nfd-worker":
        await _work(container)
    elif "-prune" in container.argv:
        for node in container.store.all(NODE):
            await container.api.set_labels(
                node, {key: None for key in labels_of(node) if key.startswith(PREFIX)}
            )
    else:
        await forever()


async def _work(worker: Container) -> None:
    shape = worker.host.shape
    features = {OS_ID: shape.os_id, OS_VERSION: shape.os_version, PREFIX + "kernel-version.full": KERNEL}
    if shape.gpus:
        features[NVIDIA_PCI] = "true"

    async def publish() -> None:
        ready = filter(holds, worker.store.all(POD, worker.namespace))
        if any(spec.get("command") == ["nfd-master"] for pod in ready for spec in containers_of(pod)):
            await worker.api.set_labels(await worker.node(), features)

    await asyncio.sleep(SCAN_SECONDS)
    await worker.control(publish, [NODE, worker.store.changes(POD, worker.namespace)])
