"""A GpuRequest is what one pod requests of NVIDIA's GPUs. `aliquot.cluster.gpu_requests` reads it from a pod."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from fractions import Fraction
from typing import NamedTuple

from aliquot.util.quantity import MIB
from aliquot.util.wording import count


class DeviceKind(Enum):
    """What one unit of a resource of NVIDIA's is."""

    GPU = auto()
    """A whole GPU. A time-sliced node offers its slices under the same name, which only the node shows."""
    SLICE = auto()
    """A part of a GPU under a name of its own, such as `nvidia.com/gpu.shared`."""
    MIG = auto()
    OTHER = auto()
    """A device that the GPU driver does not serve, such as a network card or a virtual machine's GPU."""


class DeviceRequest(NamedTuple):
    """A number of devices that a pod requests by the name of a resource."""

    resource: str
    amount: int
    kind: DeviceKind


class ShortLimit(NamedTuple):
    """A limit in an annotation that names no container. It counts from KAI v0.19, and only under NvFractions.

    Once KAI has bound such a pod, the limit is also in its container's key, and so in `GpuRequest.limit_mib`.
    """

    key: str
    share: Fraction | None = None
    mib: Fraction | None = None
    fault: str | None = None
    """The reason for which KAI v0.19 refuses the pod."""

    def on_card(self, card_mib: int) -> int | None:
        """Return the limit in whole MiB on a GPU of that size, or None if it is invalid."""
        return int(self.share * card_mib if self.share else self.mib or 0) or None


@dataclass(frozen=True)
class GpuRequest:
    """The devices, DRA claims and fraction that a pod requests, whatever its scheduler."""

    devices: tuple[DeviceRequest, ...] = ()
    """What the pod as a whole is charged, with init containers and sidecars counted as Kubernetes counts them."""
    claims: int = 0
    """The number of DRA claims. A pod does not show whether they are for GPUs."""
    has_fraction_annotation: bool = False
    """Whether an annotation requests a fraction. Its value may be invalid."""
    annotations: Mapping[str, str] = field(default_factory=dict, hash=False)
    """The annotations that give the fraction's size and number of GPUs, as written."""
    container: str | None = None
    """The name of the container that gets the fraction. The pod may lack a container of that name."""
    fraction: Fraction | None = None
    """The value of `gpu-fraction`. Like the three below, it is None if absent or invalid."""
    memory_mib: Fraction | None = None
    """The value of `gpu-memory`."""
    container_request_mib: Fraction | None = None
    """The container's `gpu-memory.request`, which KAI also writes itself from the two above."""
    limit_mib: Fraction | None = None
    """The container's `gpu-memory.limit`."""
    device_count: int = 1
    """The number of GPUs on each of which the pod gets its fraction."""
    faults: tuple[str, ...] = ()
    """The reasons for which KAI's admission refuses the request."""

    @property
    def gpus(self) -> int:
        """The number of `nvidia.com/gpu`."""
        return sum(each.amount for each in self.devices if each.kind is DeviceKind.GPU)

    @property
    def has_gpu_devices(self) -> bool:
        """Whether the pod requests whole GPUs, slices or MIG devices, as KAI's reservation pods also do."""
        return any(each.kind is not DeviceKind.OTHER for each in self.devices)

    @property
    def mib(self) -> Fraction | None:
        """The memory requested on each GPU. A limit that stands alone is the request too."""
        # Where the first two differ, KAI is older than v0.18 and ignores the second.
        return self.memory_mib or self.container_request_mib or self.limit_mib

    @property
    def is_fraction(self) -> bool:
        """Whether the pod requests a part of a GPU with a valid size."""
        return bool(self.fraction or self.mib)

    @property
    def is_by_memory(self) -> bool:
        """Whether its author gave that size as memory. What KAI adds to a `gpu-fraction` does not count."""
        return bool(self.mib and not self.fraction)

    @property
    def wants_gpu(self) -> bool:
        """Whether the pod is known to need a GPU or a part of one."""
        return self.is_fraction or self.has_gpu_devices

    def share_of(self, card_mib: int | None) -> Fraction:
        """Return the part of each GPU that the fraction takes, or 0 if that cannot be worked out."""
        return self.fraction or (self.mib / card_mib if self.mib and card_mib else Fraction(0))

    def booked_mib(self, card_mib: int) -> int | None:
        """Return the whole MiB that the fraction takes of each GPU of that size, or None if it is no fraction."""
        if self.fraction:
            return int(self.fraction * card_mib)
        return math.ceil(self.mib) if self.mib else None

    def __str__(self) -> str:
        parts = [
            count(each.amount, "GPU") if each.kind is DeviceKind.GPU else f"{each.amount} {each.resource}"
            for each in self.devices
        ]
        if self.is_fraction:
            size = f"{float(self.fraction):g}" if self.fraction else in_mib(self.mib or Fraction(0))
            cards = "a GPU" if self.device_count == 1 else f"each of {self.device_count} GPUs"
            limit = f" with a limit of {in_mib(self.limit_mib)}" if self.limit_mib else ""
            parts.append(f"{size} of {cards}{limit}")
        if self.claims:
            parts.append(count(self.claims, "resource claim"))
        return " and ".join(parts) or "no GPU"


def in_mib(mib: Fraction) -> str:
    """Return an amount of memory as text: in MiB, or in bytes if it is less than one MiB."""
    return f"{int(mib):,} MiB" if mib >= 1 else f"{float(mib * MIB):g} bytes"
