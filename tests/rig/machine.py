"""The first process in the rig's namespaces. It starts everything, and everything dies with it."""

import contextlib
import os
import sys
import time
from pathlib import Path

from aliquot.upstream import pins
from aliquot_lab import binaries
from aliquot_lab.control_plane import ControlPlane, Network
from aliquot_lab.errors import LabError
from aliquot_lab.pki import Authority
from aliquot_lab.registry import Registry
from tests.rig.errors import RigError
from tests.rig.isolation import isolate
from tests.rig.node import Node
from tests.rig.settings import NODE_ADDRESS, REGISTRY_PORT, SERVICE_CIDR, Files, Settings
from tests.rig.upstream import Image, Upstream


def main(files: Files) -> None:
    settings = Settings.load(files.settings)
    upstream, isolator = Upstream.read(Path(settings.upstream)), Upstream.read(files.isolator)
    isolate(files.logs)

    node = Node(files, settings)
    node.start_runtime()
    node.load_images([*_images_to_load(upstream, settings), *isolator.images])

    authority = Authority(files.pki, "aliquot-rig")
    network = Network(bind=NODE_ADDRESS, advertise=NODE_ADDRESS, port=6443, service_cidr=SERVICE_CIDR)
    control_plane = ControlPlane(files.directory, binaries.locate(settings.helm_major), authority, network)
    control_plane.start()
    node.join(control_plane)

    registry = Registry()
    for chart in (*upstream.charts, *isolator.charts):
        registry.add_chart(chart.repository, chart.package.read_bytes())
    with registry.serve_in_thread(authority.issue("registry", hosts=["127.0.0.1"]), port=REGISTRY_PORT):
        files.ready.touch()
        while True:
            control_plane.check_alive()
            node.check_alive()
            _reap_orphans()
            time.sleep(1)


def _images_to_load(upstream: Upstream, settings: Settings) -> list[Image]:
    """Leave out what only the pin sets that this rig will not install need. Each image takes time and memory."""
    needed, unneeded = set[str](), set[str]()
    for name, pin_set in pins.shipped().items():
        versions = {part: pin_set.charts[part] for part in ("gpu_operator", "kai_scheduler")}
        group = needed if name in (settings.pins, settings.upgrade_to) else unneeded
        group.update(upstream.needed_images(**versions))
    return [image for image in upstream.images if image.reference not in unneeded - needed]


def _reap_orphans() -> None:
    """containerd's shims detach, which makes them this process's children."""
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


if __name__ == "__main__":
    try:
        main(Files(Path(sys.argv[1])))
    except (RigError, LabError) as error:
        sys.exit(str(error))
