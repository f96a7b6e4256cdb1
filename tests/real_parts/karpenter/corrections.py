"""An admission webhook that corrects what the KWOK provider writes, where it differs from a cloud's provider.

It is a webhook so that Karpenter never sees the uncorrected object, on which it would act within seconds.
"""

import asyncio
import base64
import json

from aiohttp import web

from aliquot_lab.kube.kinds import MUTATING_WEBHOOKS
from aliquot_lab.kube.objects import dig, new
from aliquot_lab.kube.quantity import GPU
from aliquot_lab.layout import LOOPBACK
from aliquot_lab.serving import serve

_GPU_POINTER = GPU.replace("/", "~1")


def _without_gpus(node):
    """Return the JSON patch that takes a new Node's GPUs away. A real one has none until its device plugin runs."""
    keys = [key for key in ("capacity", "allocatable") if dig(node, "status", key, GPU)]
    return [{"op": "remove", "path": f"/status/{key}/{_GPU_POINTER}"} for key in keys]


def _with_slices(claim):
    """Return the JSON patch that raises a NodeClaim's allocatable GPUs to its capacity.

    Until a node offers GPUs, Karpenter counts on that figure, and buys more nodes for the pods that exceed it. The
    AWS and Azure providers apply overlays to it (pkg/cloudprovider/cloudprovider.go in aws/karpenter-provider-aws
    v1.14.1 and Azure/karpenter-provider-azure v1.14.2). The KWOK provider does not. Its capacity is the sum of the
    requests that Karpenter put on the claim, so without an overlay nothing changes here.
    """
    capacity, allocatable = (
        int(dig(claim, "status", key, GPU, default=0)) for key in ("capacity", "allocatable")
    )
    change = {"op": "add", "path": f"/status/allocatable/{_GPU_POINTER}", "value": str(capacity)}
    return [change] if capacity > allocatable else []


async def _review(http_request):
    review = await http_request.json()
    request = review.pop("request")
    changes = (_without_gpus if request["kind"]["kind"] == "Node" else _with_slices)(request["object"])
    patch = base64.b64encode(json.dumps(changes).encode()).decode()
    response = {"uid": request["uid"], "allowed": True, "patchType": "JSONPatch", "patch": patch}
    return web.json_response(review | {"response": response})


async def correct_the_provider(api, identity, ca):
    """Register the webhook, and serve it on loopback until cancelled."""
    app = web.Application()
    app.router.add_post("/", _review)
    rules = [
        {"apiGroups": [group], "apiVersions": ["v1"], "resources": [resource], "operations": [operation]}
        for group, resource, operation in [
            ("", "nodes", "CREATE"),
            ("karpenter.sh", "nodeclaims/status", "UPDATE"),
        ]
    ]
    async with serve(app, identity.server_context()) as port:
        target = {
            "url": f"https://{LOOPBACK}:{port}/",
            "caBundle": base64.b64encode(ca.read_bytes()).decode(),
        }
        webhook = {"name": "provider.example.dev", "clientConfig": target, "rules": rules}
        webhook |= {"sideEffects": "None", "admissionReviewVersions": ["v1"]}
        await api.create(new(MUTATING_WEBHOOKS, "kwok-provider", webhooks=[webhook]))
        await asyncio.Future()
