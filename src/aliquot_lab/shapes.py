"""Describes the hardware and the machine image of a lab's nodes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from aliquot_lab.errors import LabError
from aliquot_lab.versions import parse_version

STOCK_SOCKET = "/run/containerd/containerd.sock"
_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?")
_TAINT = re.compile(r"([^=:]+)(?:=([^=:]*))?:(NoSchedule|PreferNoSchedule|NoExecute)")


@dataclass(frozen=True)
class NodeShape:
    """One node. Taints are written as for kubectl, ``key=value:Effect``.

    ``host_driver`` and ``host_toolkit`` are the versions that the machine image comes with, if any. A host
    toolkit is the default runtime, as on the clouds' GPU images.
    """

    name: str
    gpus: int = 0
    gpu_model: str = "NVIDIA A100-SXM4-40GB"
    gpu_memory_mib: int = 40960
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: Sequence[str] = ()
    os_id: str = "ubuntu"
    os_version: str = "24.04"
    host_driver: str | None = None
    host_toolkit: str | None = None
    runtime: str = "containerd://2.1.4"
    runtime_socket: str = STOCK_SOCKET
    cpus: int = 32
    memory_gib: int = 128

    def __post_init__(self) -> None:
        if not _NAME.fullmatch(self.name):
            raise LabError(f"{self.name!r} is not a node name: use up to 63 of a-z, 0-9, '-' and '.'.")
        for setting, least in (("gpus", 0), ("gpu_memory_mib", 1024), ("cpus", 1), ("memory_gib", 1)):
            if not isinstance(value := getattr(self, setting), int) or value < least:
                raise LabError(f"Node {self.name}: {setting} must be an integer from {least}, not {value!r}.")
        for setting in ("host_driver", "host_toolkit"):
            if (version := getattr(self, setting)) is not None and not parse_version(str(version)):
                raise LabError(f"Node {self.name}: {setting} {version!r} is not a version.")
        for taint in self.taints:
            if not _TAINT.fullmatch(taint):
                raise LabError(f"Node {self.name}: write the taint {taint!r} as key=value:NoSchedule.")

    def taint_objects(self) -> list[dict[str, str]]:
        matches = filter(None, map(_TAINT.fullmatch, self.taints))
        return [{"key": match[1], "value": match[2] or "", "effect": match[3]} for match in matches]


DEFAULT_NODES = (NodeShape("cpu-1"), NodeShape("gpu-1", gpus=2))
