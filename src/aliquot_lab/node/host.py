"""Holds what is installed and running on one machine. A container's GPUs and cap follow from this alone."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from uuid import uuid4

from aliquot_lab.cuda import runtime
from aliquot_lab.cuda.cards import create_card
from aliquot_lab.faults import Fault
from aliquot_lab.kube.objects import Json
from aliquot_lab.kube.signal import Signal
from aliquot_lab.node import host_files
from aliquot_lab.shapes import NodeShape
from aliquot_lab.versions import Version, parse_version


class CannotCreate(Exception):
    """The container cannot be created yet. The kubelet shows ``reason`` and tries again."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


@dataclass(frozen=True)
class Toolkit:
    """The NVIDIA container toolkit, as the container runtime has been configured with it."""

    version: Version
    handlers: tuple[str, ...] = ("nvidia",)
    is_default_runtime: bool = False
    is_nri_plugin: bool = False
    trusts_variable: bool = True


@dataclass
class DevicePlugin:
    """NVIDIA's device plugin, as it runs on a host."""

    version: Version
    uses_cdi: bool
    devices_per_gpu: int = 1
    disabled_hooks: frozenset[str] = frozenset()


@dataclass
class Creation:
    """A container that the runtime is about to create, and that an NRI plugin may still adjust."""

    pod: Json
    spec: Json
    env: dict[str, str]
    cdi_devices: list[str] = field(default_factory=list)
    is_restart: bool = False


@dataclass
class Grant:
    """The GPUs inside a container. ``loader_output`` is what the dynamic loader prints as it starts."""

    uuids: list[str] = field(default_factory=list)
    is_fraction: bool = False
    request_mib: int | None = None
    limit_mib: int | None = None
    enforcer: runtime.Enforcer = "driver"
    sm_sharing: bool = False
    fault: runtime.Fault | None = None
    loader_output: str = ""
    libvgpu: Path | None = None
    """The build of HAMi-core that the loader preloads."""

    def environment(self, host: "Host", container_id: str, scratch: Path | None = None) -> dict[str, str]:
        """Return the variables that make the stand-in CUDA library apply this grant."""
        return runtime.environment(
            host.cards_dir,
            self.uuids,
            container_id,
            limit_mib=self.limit_mib,
            request_mib=self.request_mib,
            enforcer=self.enforcer,
            sm_sharing=self.sm_sharing,
            reclaims=host.runs_mps and Fault.MPSD_HUNG not in host.faults,
            fault=self.fault,
            libvgpu=self.libvgpu,
            scratch=scratch,
        )


@dataclass(eq=False)
class RunningContainer:
    """A running container, as a daemon on its host sees it. Setting ``stopped`` kills it."""

    id: str
    creation: Creation
    gpus: Grant
    stopped: asyncio.Event = field(default_factory=asyncio.Event)


class Host:
    """One simulated machine: its cards, its GPU software, its running containers and its faults."""

    def __init__(self, shape: NodeShape, directory: Path) -> None:
        self.shape = shape
        self.directory = directory
        self.cards_dir = directory / "cards"
        self.gpus = [f"GPU-{uuid4()}" for _ in range(shape.gpus)]
        for uuid in self.gpus:
            create_card(self.cards_dir, uuid, shape.gpu_model, shape.gpu_memory_mib)
        self.driver = shape.host_driver
        self.toolkit: Toolkit | None = None
        if shape.host_toolkit:
            self.toolkit = Toolkit(parse_version(shape.host_toolkit), is_default_runtime=True)
        self.device_plugin: DevicePlugin | None = None
        self.nri_plugin: Callable[[Creation], None] | None = None
        self.runs_mps = False
        self.containers: list[RunningContainer] = []
        self.faults: set[Fault] = set()
        self.changed = Signal()
        self._provided: dict[str, dict[object, object]] = {}
        self.announce_change()

    @property
    def name(self) -> str:
        return self.shape.name

    @property
    def devices(self) -> list[str]:
        """The devices that the device plugin offers the kubelet. A shared GPU is listed several times."""
        return self.gpus * self.device_plugin.devices_per_gpu if self.device_plugin else []

    def path(self, on_host: str) -> Path:
        """Return the folder that stands for a path on this machine. The API server refuses any with ``..``."""
        return self.directory / "root" / on_host.lstrip("/")

    def announce_change(self) -> None:
        """Bring the host's files up to date, and wake whatever waits for a change of its software or its faults."""
        if self.gpus:
            host_files.refresh(self)
        self.changed.fire()

    def has_handler(self, handler: str) -> bool:
        return handler in ("", "runc") or (self.toolkit is not None and handler in self.toolkit.handlers)

    @contextmanager
    def providing(self, part: str, value: object) -> Iterator[None]:
        """Set one of this host's attributes for as long as the daemon that provides it runs.

        A new daemon may start before the old one has stopped, so the newest that still runs counts.
        """
        values, ticket = self._provided.setdefault(part, {"machine image": getattr(self, part)}), object()

        def take_effect() -> None:
            setattr(self, part, next(reversed(values.values())))
            self.announce_change()

        values[ticket] = value
        take_effect()
        try:
            yield
        finally:
            del values[ticket]
            take_effect()
