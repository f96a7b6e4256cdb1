"""Other software and policy that a healthy cluster may have: a service mesh, and a quota."""

import base64
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiohttp import web

from aliquot_lab.faults.context import FaultContext
from aliquot_lab.kube import kinds
from aliquot_lab.kube.objects import Json, dig, named, namespace_of, new
from aliquot_lab.serving import LOOPBACK, serve
from aliquot_lab.standins.kai import names

NAMESPACE_NAME_LABEL = "kubernetes.io/metadata.name"


@dataclass(frozen=True)
class Mesh:
    """A service mesh that puts its proxy first in a pod.

    The API server calls mutating webhooks in the order of their configurations' names.
    """

    configuration: str
    proxy: str

    def container(self) -> Json:
        security = {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "runAsNonRoot": True,
            "runAsUser": 1337,
            "seccompProfile": {"type": "RuntimeDefault"},
        }
        return {
            "name": self.proxy,
            "image": f"mesh.example.com/{self.proxy}:1.0",
            "securityContext": security,
        }

    async def inject(self, http_request: web.Request) -> web.Response:
        request = (await http_request.json())["request"]
        response: Json = {"uid": request["uid"], "allowed": True}
        if not named(request["object"]["spec"]["containers"], self.proxy):
            patch = [{"op": "add", "path": "/spec/containers/0", "value": self.container()}]
            response |= {
                "patchType": "JSONPatch",
                "patch": base64.b64encode(json.dumps(patch).encode()).decode(),
            }
        review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
        return web.json_response(review)


BEFORE_ISOLATOR = Mesh("istio-sidecar-injector", "istio-proxy")
AFTER_ISOLATOR = Mesh("linkerd-proxy-injector-webhook-config", "linkerd-proxy")


@asynccontextmanager
async def meshed(mesh: Mesh, context: FaultContext) -> AsyncIterator[None]:
    """Serve a mesh's injector for every namespace but those of the GPU stack."""
    workloads = [*context.store.all(kinds.DEPLOYMENT), *context.store.all(kinds.DAEMON_SET)]
    stack = {names.RESERVATION, "kube-system", *map(namespace_of, workloads)} - {"default"}
    app = web.Application(client_max_size=2**23)
    app.router.add_post("/inject", mesh.inject)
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
