"""Defines what a program in a simulated container can see and do."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from aliquot_lab.kube.client import Client
from aliquot_lab.kube.kinds import NODE, Kind
from aliquot_lab.kube.objects import Json, namespace_of
from aliquot_lab.kube.signal import Signal, until
from aliquot_lab.kube.store import Store
from aliquot_lab.node.host import Grant, Host
from aliquot_lab.pki import Authority
from aliquot_lab.services import Services
from aliquot_lab.versions import Version, parse_version


@dataclass(frozen=True)
class Image:
    """An image reference, split into registry, path and tag."""

    registry: str
    path: str
    tag: str

    @classmethod
    def parse(cls, reference: str) -> "Image":
        name, _, digest = reference.partition("@")
        folder, slash, last = name.rpartition("/")
        last, _, tag = last.partition(":")
        first, _, rest = (path := folder + slash + last).partition("/")
        if rest and ("." in first or ":" in first):
            return cls(first, rest, tag or digest)
        return cls("docker.io", path, tag or digest)

    @property
    def version(self) -> Version:
        return parse_version(self.tag)

    def is_a(self, name: str) -> bool:
        """Return whether the path ends in ``name``, under whatever prefix a mirror puts it."""
        return f"/{self.path}".endswith(f"/{name}")


Program = Callable[["Container"], Awaitable[int | None]]
"""What an image runs. It returns the exit code, None for 0, and is cancelled when its pod is stopped."""


@dataclass(frozen=True)
class Cluster:
    """The services that all nodes share. ``pull`` returns an image's program, or None if it has none."""

    api: Client
    store: Store
    services: Services
    webhook_authority: Authority
    pull: Callable[[Image], Program | None]
    libvgpu: Path | None = None
    """A real build of HAMi-core, for the isolator's image to hold in place of the stand-in."""


@dataclass
class Container:
    """One run of one container."""

    cluster: Cluster
    host: Host
    pod: Json
    image: Image
    id: str
    argv: list[str]
    env: dict[str, str]
    mounts: dict[str, Path]
    scratch: Path
    gpus: Grant
    log: Callable[[str], None]
    mark_ready: Callable[[], None]
    """Passes the readiness probe. A container that has no probe is ready without it."""
    relay: Callable[[str], None] | None = None
    """Writes a line of a real process to the log. Unlike a stand-in's line, it is never reworded."""
    terminate: Callable[[], None] | None = field(default=None, init=False)
    """Set by a program that wants SIGTERM and its grace period. Any other is stopped at once."""

    @property
    def api(self) -> Client:
        return self.cluster.api.acting_as(
            self.namespace, self.pod["spec"].get("serviceAccountName", "default")
        )

    @property
    def store(self) -> Store:
        return self.cluster.store

    @property
    def namespace(self) -> str:
        return namespace_of(self.pod)

    @property
    def version(self) -> Version:
        return self.image.version

    def flag(self, name: str, default: str = "") -> str:
        """Return the last ``--name=value`` or ``--name value`` in the arguments; a bare ``--name`` is true."""
        return self._flags.get(f"--{name}", default)

    @cached_property
    def _flags(self) -> dict[str, str]:
        flags = {}
        for argument, following in pairwise([*self.argv, "--"]):
            name, equals, value = argument.partition("=")
            flags[name] = value if equals else "true" if following.startswith("--") else following
        return flags

    async def node(self) -> Json:
        return await until(lambda: self.store.get(NODE, self.host.name), self.store.changes(NODE))

    async def control(
        self, reconcile: Callable[[], Awaitable[float | None]], causes: Iterable[Kind | Signal]
    ) -> None:
        """Become ready, and then reconcile after every change until the pod is stopped."""
        self.mark_ready()
        await self.store.control(reconcile, causes, self.log)
