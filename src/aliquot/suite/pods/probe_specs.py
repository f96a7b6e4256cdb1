"""Describes the probe pods that checks ask for."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from aliquot.upstream.pod_keys import FRACTION_ANNOTATION, NV_FRACTIONS_PREFIX
from aliquot.util.trees import Tree

PROBE = "probe"
"""The name of a probe pod's main container."""


@dataclass(frozen=True)
class ProbeSpec:
    """A ProbeSpec says what one probe pod requests, and how it differs from the others."""

    name: str
    """The start of the pod's name."""
    annotations: Mapping[str, str] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    gpus: int = 0
    """The number of whole GPUs that the main container requests."""
    containers: tuple[str, ...] = (PROBE,)
    """The containers' names. Each runs the probe, and has steps of its own."""
    edit: Callable[[Tree], None] | None = None
    """A function that changes the finished manifest in any other way."""


def fraction(share: float, name: str = "fraction") -> ProbeSpec:
    """Return the spec of a pod that requests this part of a GPU."""
    return ProbeSpec(name, {FRACTION_ANNOTATION: str(share)})


def container_key(suffix: str, container: str = PROBE) -> str:
    """Return a per-container annotation of KAI v0.18, given its suffix, such as `gpu-memory.limit`."""
    return f"{NV_FRACTIONS_PREFIX}{container}.{suffix}"


HALF_GPU = fraction(0.5, "half")
WHOLE_GPU = ProbeSpec("whole", gpus=1)
NO_GPU = ProbeSpec("plain")
