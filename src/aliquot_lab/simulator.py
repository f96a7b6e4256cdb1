"""Runs a lab's registry, nodes and stand-ins on one event loop."""

import asyncio
import json
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from functools import cache, partial
from pathlib import Path

import aiohttp

from aliquot_lab.charts.packaging import package
from aliquot_lab.charts.releases import BAD_RELEASES, RELEASES
from aliquot_lab.control_plane import MASTERS, ControlPlane
from aliquot_lab.errors import LabError
from aliquot_lab.faults.injector import Injector
from aliquot_lab.kube import kinds
from aliquot_lab.kube.client import ApiError, Client
from aliquot_lab.kube.store import Store
from aliquot_lab.kube.wording import Wording
from aliquot_lab.layout import LOOPBACK, Layout
from aliquot_lab.node.container import Cluster
from aliquot_lab.node.host import Host
from aliquot_lab.node.kubelet import Kubelet
from aliquot_lab.pki import Authority
from aliquot_lab.registry import Registry
from aliquot_lab.services import Services
from aliquot_lab.serving import serve
from aliquot_lab.shapes import NodeShape
from aliquot_lab.standins import images

USER = "lab-simulator"
WATCHED = (
    kinds.POLICY_BINDING,
    kinds.POD,
    kinds.NODE,
    kinds.SERVICE,
    kinds.SERVICE_ACCOUNT,
    kinds.CONFIG_MAP,
    kinds.DEPLOYMENT,
    kinds.DAEMON_SET,
    kinds.RUNTIME_CLASS,
    kinds.PRIORITY_CLASS,
    kinds.MUTATING_WEBHOOKS,
    kinds.VALIDATING_WEBHOOKS,
    kinds.CLUSTER_POLICY,
    kinds.FRACTIONING_CONFIG,
    kinds.KAI_CONFIG,
    kinds.SHARD,
    kinds.QUEUE,
    kinds.POD_GROUP,
    kinds.BIND_REQUEST,
)


class Simulator:
    """Everything in a lab but its control plane."""

    def __init__(
        self,
        layout: Layout,
        plane: ControlPlane,
        shapes: Sequence[NodeShape],
        libvgpu: Path | None = None,
        *,
        reword: bool = False,
    ) -> None:
        self._wording = Wording(reword)
        self._layout, self._plane, self._libvgpu = layout, plane, libvgpu
        self._hosts = {shape.name: Host(shape, layout.state / "nodes" / shape.name) for shape in shapes}
        self._store = Store(WATCHED)
        self._kubelets: list[Kubelet] = []

    @asynccontextmanager
    async def running(self, webhook_proxy: socket.socket) -> AsyncIterator[str]:
        """Yield the registry's address once every node is registered. A failure in here cancels the block."""
        authority = self._plane.authority
        identity = authority.issue(USER, groups=MASTERS, hosts=[LOOPBACK])
        async with AsyncExitStack() as stack:
            port = await stack.enter_async_context(chart_registry().serve(identity))
            mirror, services = f"{LOOPBACK}:{port}", Services(self._store)
            connector = aiohttp.TCPConnector(ssl=identity.client_context(authority.cert), limit=0)
            session = await stack.enter_async_context(aiohttp.ClientSession(connector=connector))
            api = Client(session, self._plane.server, self._store.note_write, wording=self._wording)
            webhook_authority = Authority(self._layout.state / "webhook-pki", "aliquot-lab-webhooks")
            cluster = Cluster(
                api,
                self._store,
                services,
                webhook_authority,
                partial(images.pull, mirror=mirror),
                self._libvgpu,
            )
            version = (await api.request("GET", "/version"))["gitVersion"]
            for host in self._hosts.values():
                self._kubelets.append(kubelet := Kubelet(cluster, host))
                port = await stack.enter_async_context(
                    serve(kubelet.app, identity.server_context(authority.cert))
                )
                try:
                    await kubelet.register(port, version)
                except ApiError as error:
                    raise LabError(f"The API server refused node {host.name}: {error}") from error
            stack.callback((await asyncio.start_server(services.tunnel, sock=webhook_proxy)).close)
            address = stack.enter_context(self._layout.control_socket())
            injector = Injector(api, self._store, self._hosts.values(), webhook_authority)
            serve_request = partial(self._serve_request, injector, api)
            stack.callback((await asyncio.start_unix_server(serve_request, address)).close)
            async with asyncio.TaskGroup() as group:
                loops = [self._store.run(api), *(kubelet.run() for kubelet in self._kubelets)]
                tasks = [group.create_task(loop) for loop in loops]
                yield mirror
                for task in tasks:
                    task.cancel()

    async def _serve_request(
        self, injector: Injector, api: Client, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        with closing(writer):
            request = json.loads(await reader.readline())
            try:
                if request["do"] == "restart-api-server":
                    await self._restart_api_server(api, request["seconds"])
                elif request["do"] == "clear":
                    await injector.clear()
                else:
                    await injector.inject(request["fault"], request["node"])
                writer.write(b"{}")
            except (LabError, ApiError) as error:
                writer.write(json.dumps({"error": str(error)}).encode())

    async def _restart_api_server(self, api: Client, down_seconds: float) -> None:
        with self._plane.api_server_killed():
            await asyncio.sleep(down_seconds)
        while True:
            with suppress(ApiError):
                await api.request("GET", "/readyz")
                return
            await asyncio.sleep(0.1)


@cache
def chart_registry() -> Registry:
    """Return the registry, with every stand-in chart packaged."""
    registry = Registry()
    for release in (*RELEASES, *BAD_RELEASES):
        registry.add_chart(release.repository, package(release))
    return registry
