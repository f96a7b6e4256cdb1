"""What a shared lab consists of, and the labs that many test files use."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from aliquot_lab import lifecycle
from aliquot_lab.kube import kinds
from aliquot_lab.kube.objects import holds
from aliquot_lab.lifecycle import Lab, NodeShape
from aliquot_lab.shapes import DEFAULT_NODES
from tests.lab.driver import Driver, eventually

# The GPU Operator, the driver and KAI of each pin set.
VERSIONS = {
    "2026-06": ("v26.3.3", "580.126.20", "v0.16.8"),
    "2026-08": ("v26.7.0", "595.91.07", "v0.17.0"),
    "2026-11": ("v26.7.2", "615.71.09", "v0.18.9"),
    "2026-12": ("v26.7.3", "620.70.06", "v0.18.9"),
}
ENFORCERS = {
    "NvFractions": ("gpu-fractioning", "v0.1.9"),
    "HamiCore": ("kai-resource-isolator", "1.1.0-chart"),
}


@dataclass(frozen=True, eq=False)
class LabSpec:
    """The nodes of a lab and what is installed in it. Tests share a lab if they name the same instance.

    With ``upstream``, the components of ``pins`` and ``mode`` are installed with plain Helm, as by someone else.
    ``prepare`` then does whatever else the lab needs. The lab is reset to the state in which it leaves it.
    """

    name: str
    mode: str = "NvFractions"
    pins: str = "2026-11"
    nodes: Sequence[NodeShape] = DEFAULT_NODES
    helm: int = 4
    upstream: bool = True
    operator_values: dict | None = None
    kai_values: dict | None = None
    prepare: Callable[[Lab], object] | None = None

    def __str__(self):
        return self.name

    @contextmanager
    def running(self, directory: Path) -> Iterator[Lab]:
        """Run a lab of this kind that is shared with nobody."""
        options = {"mode": self.mode, "pins": self.pins, "nodes": self.nodes, "helm": self.helm}
        with lifecycle.running(directory, **options) as lab:
            if self.upstream:
                self._install_upstream(Driver(lab))
            if self.prepare:
                self.prepare(lab)
            yield lab

    def _install_upstream(self, driver):
        operator, gpu_driver, kai = VERSIONS[self.pins]
        gpu_nodes = [node for node in self.nodes if node.gpus]
        driver.install(
            "gpu-operator", operator, {"driver": {"version": gpu_driver}} | (self.operator_values or {})
        )
        if self.mode in ENFORCERS:
            driver.install(*ENFORCERS[self.mode])
        for node in gpu_nodes:
            driver.await_gpus(node.name)
        by_mode = {"global": {"gpuSharingMode": self.mode}}
        driver.install("kai-scheduler", kai, by_mode if self.kai_values is None else self.kai_values)
        driver.await_kai()
        if self.mode == "NvFractions":
            names, ready = (
                [node.name for node in gpu_nodes if not node.host_driver],
                "gpu-fractioning.nvidia.com/Ready",
            )
            eventually(lambda: all(holds(driver.get(kinds.NODE, name), ready) for name in names))


EMPTY = LabSpec("empty", upstream=False)
NV_FRACTIONS = LabSpec("nv-fractions")
HAMI_CORE = LabSpec("hami-core", "HamiCore")
NON_MEMORY_ENFORCED = LabSpec("non-memory-enforced", "NonMemoryEnforced")
DISABLED = LabSpec("disabled", "Disabled")
