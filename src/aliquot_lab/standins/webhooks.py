"""Serves admission webhooks from a stand-in's container."""

import asyncio
import base64
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass

import orjson
from aiohttp import web

from aliquot_lab.kube.kinds import SECRET
from aliquot_lab.kube.objects import Json, new
from aliquot_lab.kube.wording import Wording
from aliquot_lab.node.container import Container
from aliquot_lab.pki import KeyPair
from aliquot_lab.serving import serve

CERT_DIR = "/tls"


class Denied(Exception):
    """The request is refused, and the user is told this message."""


@dataclass(frozen=True)
class Review:
    """A request for admission. A mutating webhook changes ``obj`` in place."""

    obj: Json
    old: Json | None
    namespace: str
    user: str


Webhook = Callable[[Review], None]


@asynccontextmanager
async def serving(container: Container, routes: Mapping[str, Webhook]) -> AsyncIterator[None]:
    """Answer for the pod's Service, with the certificate that is mounted at ``CERT_DIR``."""
    ended = asyncio.Event()
    app = application(routes, container.api.wording, ended)
    folder = container.mounts[CERT_DIR]
    async with serve(app, KeyPair(folder / "tls.crt", folder / "tls.key").server_context()) as port:
        with container.cluster.services.exposing(container.pod, port):
            container.mark_ready()
            try:
                yield
            finally:
                ended.set()


def application(routes: Mapping[str, Webhook], wording: Wording, ended: asyncio.Event) -> web.Application:
    """Return a server that has a webhook at each path, and that drops every call once ``ended`` is set."""
    app = web.Application(client_max_size=2**23)
    for path, webhook in routes.items():
        app.router.add_post(path, _handler(webhook, ended, wording))
    return app


async def ensure_certificate(
    container: Container,
    name: str,
    namespace: str,
    host: str,
    owner: Json | None = None,
    ca_key: str = "ca.crt",
) -> str:
    """Make the Secret with a Service's certificate unless it exists, and return its CA bundle."""
    secret = await container.api.get(SECRET, name, namespace)
    if not secret:
        authority = container.cluster.webhook_authority
        pair = authority.issue(host[:64], hosts=[host])
        files = {ca_key: authority.cert, "tls.crt": pair.cert, "tls.key": pair.key}
        data = {key: base64.b64encode(path.read_bytes()).decode() for key, path in files.items()}
        secret = await container.api.create(new(SECRET, name, namespace, owner=owner, data=data))
    return str(secret["data"][ca_key])


def _handler(
    webhook: Webhook, ended: asyncio.Event, wording: Wording
) -> Callable[[web.Request], Awaitable[web.Response]]:
    async def handle(http_request: web.Request) -> web.Response:
        request = (await http_request.json(loads=orjson.loads))["request"]
        if ended.is_set() and http_request.transport:
            http_request.transport.abort()  # a connection can outlive our server, but not a container
            return web.Response(status=503)
        # A copy through JSON takes a fraction of the time of copy.deepcopy.
        obj, user = orjson.loads(orjson.dumps(request["object"])), request["userInfo"]["username"]
        response: Json = {"uid": request["uid"], "allowed": True}
        try:
            webhook(Review(obj, request.get("oldObject"), request.get("namespace", ""), user))
        except Denied as denial:
            status = {"code": 403, "reason": "Forbidden", "message": wording.of_text(str(denial))}
            response |= {"allowed": False, "status": status}
        else:
            changed = [key for key in obj if obj[key] != request["object"].get(key)]
            if patch := [{"op": "add", "path": f"/{key}", "value": obj[key]} for key in changed]:
                encoded = base64.b64encode(orjson.dumps(patch)).decode()
                response |= {"patchType": "JSONPatch", "patch": encoded}
        review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
        return web.json_response(review)

    return handle
