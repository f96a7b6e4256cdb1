"""What a probe pod asks KAI for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from aliquot.upstream.pod_keys import FRACTION_ANNOTATION, NV_FRACTIONS_PREFIX
from aliquot.util.trees import Tree

PROBE = "probe"
"""The name of a probe pod's main container."""


@dataclass(frozen=True)
class ProbeSpec:
    name: str
    """How the pod's name begins."""
    annotations: Mapping[str, str] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    gpus: int = 0
    """Whole GPUs, for the main container."""
    containers: tuple[str, ...] = (PROBE,)
    """Each runs the probe, and has steps of its own."""
    edit: Callable[[Tree], None] | None = None
    """Changes the finished manifest in any other way."""


def fraction(share: float, name: str = "fraction") -> ProbeSpec:
    return ProbeSpec(name, {FRACTION_ANNOTATION: str(share)})


def container_key(suffix: str, container: str = PROBE) -> str:
    """One of the annotations of KAI v0.18, such as `gpu-memory.limit`."""
    return f"{NV_FRACTIONS_PREFIX}{container}.{suffix}"


HALF_GPU = fraction(0.5, "half")
WHOLE_GPU = ProbeSpec("whole", gpus=1)
NO_GPU = ProbeSpec("plain")
