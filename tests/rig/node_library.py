"""Reaches HAMi-core's library on the rig's node."""

from collections.abc import Iterator
from contextlib import contextmanager

from tests.rig.isolator import CHART, NAMESPACE
from tests.rig.sites import Site

ON_NODE = "/host/usr/local/vgpu/libvgpu.so"


def on_node(site: Site, *command: str) -> str:
    """Run a command in libsync's pod, which has the node's files under /host."""
    return site.kubectl("exec", "-n", NAMESPACE, f"daemonset/{CHART}-libsync", "--", *command)


@contextmanager
def library_gone(site: Site) -> Iterator[None]:
    """Break the cap for every process that starts meanwhile. One that already runs keeps its cap."""
    on_node(site, "mv", ON_NODE, f"{ON_NODE}.away")
    try:
        yield
    finally:
        on_node(site, "mv", f"{ON_NODE}.away", ON_NODE)
