"""Other software and policy that a healthy cluster may have: a service mesh, and a quota."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aliquot_lab.faults.context import FaultContext
from aliquot_lab.kube import kinds
from aliquot_lab.kube.objects import dig, named, namespace_of, new
from aliquot_lab.layout import LOOPBACK
from aliquot_lab.serving import serve
from aliquot_lab.standins import webhooks
from aliquot_lab.standins.kai import names

NAMESPACE_NAME_LABEL = "kubernetes.io/metadata.name"


@dataclass(frozen=True)
class Mesh:
    """A service mesh that puts its proxy first in a pod.

    The API server calls mutating webhooks in the order of their configurations' names.
    """

    configuration: str
    proxy: str

    def inject(self, review: webhooks.Review) -> None:
        containers = review.obj["spec"]["containers"]
        security = {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "runAsNonRoot": True,
            "runAsUser": 1337,
            "seccompProfile": {"type": "RuntimeDefault"},
        }
        if not named(containers, self.proxy):
            image = f"mesh.example.com/{self.proxy}:1.0"
            containers.insert(0, {"name": self.proxy, "image": image, "securityContext": security})


BEFORE_ISOLATOR = Mesh("istio-sidecar-injector", "istio-proxy")
AFTER_ISOLATOR = Mesh("linkerd-proxy-injector-webhook-config", "linkerd-proxy")


@asynccontextmanager
async def meshed(mesh: Mesh, context: FaultContext) -> AsyncIterator[None]:
    """Serve a mesh's injector for every namespace but those of the GPU stack."""
    workloads = [*context.store.all(kinds.DEPLOYMENT), *context.store.all(kinds.DAEMON_SET)]
    stack = {names.RESERVATION, "kube-system", *map(namespace_of, workloads)} - {"default"}
    app = webhooks.application({"/inject": mesh.inject}, context.api.wording, ended=asyncio.Event())
    identity = context.authority.issue(mesh.proxy, hosts=[LOOPBACK])
    async with serve(app, identity.server_context()) as port:
        webhook = {
            "name": f"{mesh.proxy}.mesh.example.com",
            "clientConfig": {
                "url": f"https://{LOOPBACK}:{port}/inject",
                "caBundle": context.authority.bundle,
            },
            "rules": [
                {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}
            ],
            "namespaceSelector": {
                "matchExpressions": [
                    {"key": NAMESPACE_NAME_LABEL, "operator": "NotIn", "values": sorted(stack)}
                ]
            },
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        async with context.created(new(kinds.MUTATING_WEBHOOKS, mesh.configuration, webhooks=[webhook])):
            await context.settle()
            yield
        await context.settle()  # The server must outlive the API server's cached copy of the configuration.


@asynccontextmanager
async def no_pods_in_default(context: FaultContext) -> AsyncIterator[None]:
    quota = new(kinds.RESOURCE_QUOTA, "no-pods", "default", spec={"hard": {"pods": "0"}})

    async def is_enforced() -> bool:
        return bool(dig(await context.api.get(kinds.RESOURCE_QUOTA, "no-pods", "default"), "status", "hard"))

    async with context.created(quota):
        await context.poll("the quota to get its status", is_enforced)
        yield
