"""Stand-ins for the programs in the HAMi isolator's images: `python3 -m tests.rig.operands.isolator COMMAND`."""

import base64
import json
import os
import shutil
import signal
import ssl
import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.error import HTTPError

from aliquot_lab.standins.isolator_mounts import UnknownContainer, mount_library
from tests.rig.operands import api

LIBRARY = Path("/opt/isolator/libvgpu.so")
CERTIFICATES = Path("/opt/isolator/tls")
_WEBHOOK_PORT = 8443


def libsync() -> None:
    """Copy the library and the preload file to the node, once, and then stay."""
    folder = os.environ["CONTAINER_VGPU_MOUNT"]
    on_node = Path("/host" + folder)
    on_node.mkdir(parents=True, exist_ok=True)
    shutil.copy(LIBRARY, on_node)
    (on_node / "ld.so.preload").write_text(f"{folder}/{LIBRARY.name}\n")
    signal.pause()


def webhook() -> None:
    """Serve admission reviews with the certificate that the chart mounts."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("/tls/tls.crt", "/tls/tls.key")
    server = ThreadingHTTPServer(("", _WEBHOOK_PORT), _Handler)
    server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    server.serve_forever()


def create() -> None:
    """Store the webhook's certificate in a Secret, unless an earlier install has."""
    data = {file.name: _encoded(file.read_bytes()) for file in CERTIFICATES.iterdir()}
    secret = {"metadata": {"name": _flag("secret-name")}, "data": data}
    try:
        api.call("POST", f"/api/v1/namespaces/{api.own_namespace()}/secrets", secret)
    except HTTPError as error:
        if error.code != HTTPStatus.CONFLICT:
            raise


def patch() -> None:
    """Put the certificate's CA into the webhook's configuration."""
    path = f"/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/{_flag('webhook-name')}"
    webhooks = api.call("GET", path)["webhooks"]
    for each in webhooks:
        each["clientConfig"]["caBundle"] = _encoded((CERTIFICATES / "ca.crt").read_bytes())
    api.call("PATCH", path, {"webhooks": webhooks})


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self._answer({})

    def do_POST(self) -> None:
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        try:
            mount_library(os.environ["CONTAINER_VGPU_MOUNT"], request["object"])
        except UnknownContainer as error:
            response = {"allowed": False, "status": {"message": str(error)}}
        else:
            changes = json.dumps([{"op": "replace", "path": "/spec", "value": request["object"]["spec"]}])
            response = {"allowed": True, "patchType": "JSONPatch", "patch": _encoded(changes.encode())}
        self._answer(review | {"response": response | {"uid": request["uid"]}})

    def _answer(self, document: dict[str, Any]) -> None:
        body = json.dumps(document).encode()
        self.send_response_only(HTTPStatus.OK)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def _flag(name: str) -> str:
    return next(word.partition("=")[2] for word in sys.argv if word.startswith(f"--{name}="))


def _encoded(content: bytes) -> str:
    return base64.b64encode(content).decode()


COMMANDS = {program.__name__: program for program in (libsync, webhook, create, patch)}

if __name__ == "__main__":
    # A container's first process ignores SIGTERM unless it has a handler.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    COMMANDS[sys.argv[1]]()
