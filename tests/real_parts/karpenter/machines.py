"""Puts one of the lab's simulated machines behind each Node that Karpenter's KWOK provider creates.

The provider only writes a Node object. With the lab's kubelet behind it, the installed GPU Operator brings it a
driver and a device plugin, the node's profile decides how many slices it offers, and pods run on its cards.
"""

import asyncio
import threading
from contextlib import AsyncExitStack, suppress
from functools import partial

import aiohttp
import yaml

from aliquot_lab.kube.client import ApiError, Client
from aliquot_lab.kube.kinds import NODE
from aliquot_lab.kube.objects import dig, labels_of, name_of
from aliquot_lab.kube.quantity import GPU
from aliquot_lab.kube.store import Store
from aliquot_lab.layout import LOOPBACK
from aliquot_lab.node.container import Cluster
from aliquot_lab.node.host import Host
from aliquot_lab.node.kubelet import SIMULATED_LABEL, Kubelet
from aliquot_lab.pki import Authority, KeyPair
from aliquot_lab.services import Services
from aliquot_lab.serving import serve
from aliquot_lab.shapes import NodeShape
from aliquot_lab.simulator import USER, WATCHED
from aliquot_lab.standins import images
from tests.real_parts.karpenter.corrections import correct_the_provider

GPU_COUNT_LABEL = "karpenter.kwok.sh/instance-family"
"""The provider sets it to the part of an instance type's name before the dash, which here is its number of GPUs."""
HOST_RESOURCES = {"cpu": "32", "memory": "128Gi", "pods": "110"}
_POLL_SECONDS = 0.2


def instance_type(gpus, price):
    """Return an entry of the provider's file of instance types."""
    place = {"karpenter.sh/capacity-type": "on-demand", "topology.kubernetes.io/zone": "lab-a"}
    requirements = [{"key": key, "operator": "In", "values": [value]} for key, value in place.items()]
    return {
        "name": f"{gpus}-gpu",
        "architecture": "amd64",
        "operatingSystems": ["linux"],
        "resources": HOST_RESOURCES | ({GPU: str(gpus)} if gpus else {}),
        "offerings": [{"Price": price, "Requirements": requirements}],
    }


INSTANCE_TYPES = [instance_type(0, 0.1), instance_type(1, 1.0), instance_type(4, 4.5)]


class Machines:
    def __init__(self, lab):
        self.may_boot = threading.Event()
        """While it is clear, a new Node stays without a kubelet, so that a test can look at the wait."""
        self._lab, self._store = lab, Store(WATCHED)
        self._ca = lab.state / "pki" / "ca.crt"
        self._identity = KeyPair(self._ca.with_name(f"{USER}.crt"), self._ca.with_name(f"{USER}.key"))

    async def run(self):
        lab = self._lab
        server = yaml.safe_load(lab.kubeconfig.read_text())["clusters"][0]["cluster"]["server"]
        mirror = yaml.safe_load(lab.inventory.read_text())["gpu_clusters"]["hosts"]["lab"]["aliquot_registry"]
        connector = aiohttp.TCPConnector(ssl=self._identity.client_context(self._ca), limit=0)
        async with aiohttp.ClientSession(connector=connector) as session, asyncio.TaskGroup() as group:
            api = Client(session, server, self._store.note_write)
            authority, pull = Authority(lab.state / "bought-pki"), partial(images.pull, mirror=mirror)
            cluster = Cluster(api, self._store, Services(self._store), authority, pull)
            group.create_task(self._store.run(api))
            group.create_task(correct_the_provider(api, self._identity, self._ca))
            machines = {}
            while True:
                bought = {
                    name_of(node): node for node in self._store.all(NODE) if dig(node, "spec", "providerID")
                }
                for name in bought.keys() - machines.keys():
                    machines[name] = group.create_task(self._run_machine(cluster, bought[name]))
                for name in machines.keys() - bought.keys():
                    machines.pop(name).cancel()
                await asyncio.sleep(_POLL_SECONDS)

    async def _run_machine(self, cluster, node):
        api = cluster.api
        async with AsyncExitStack() as stack:
            stack.enter_context(suppress(ApiError))  # a test may delete the Node at any time
            while not self.may_boot.is_set():
                await asyncio.sleep(_POLL_SECONDS)
            shape = NodeShape(name_of(node), gpus=int(labels_of(node)[GPU_COUNT_LABEL]))
            kubelet = Kubelet(cluster, Host(shape, self._lab.state / "nodes" / shape.name))
            port = await stack.enter_async_context(
                serve(kubelet.app, self._identity.server_context(self._ca))
            )
            await api.set_labels(node, {SIMULATED_LABEL: "true"})
            own = next(each for each in self._store.all(NODE) if not dig(each, "spec", "providerID"))
            status = {
                **dict.fromkeys(("capacity", "allocatable"), HOST_RESOURCES),
                "nodeInfo": own["status"]["nodeInfo"],
                "addresses": [{"type": "InternalIP", "address": LOOPBACK}],
                "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
            }
            await api.patch_status(node, status)
            await kubelet.run()
