"""An HTTPS proxy on loopback in front of a lab or an in-memory cluster, which fails the requests that a test names.

Clients log in to it with a token from an exec plugin. It passes their requests on as the cluster's own user.
"""

import json
import secrets
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from aliquot.kube import Cluster
from aliquot.kube.credentials import load_credentials
from aliquot_lab.pki import Authority
from tests.kube.api_faults.faults import Fault, after

LOOPBACK = "127.0.0.1"
_PASSED_ON = ("Accept", "Content-Type", "User-Agent")


class Exchange(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.upstream = self.server.connect()
        with suppress(OSError, HTTPException):  # either end has gone, and so the other is hung up on
            super().handle()
        self.upstream.close()

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if not self.headers.get("Authorization"):
            self.refuse(
                403, f'forbidden: User "system:anonymous" cannot get path "{urlsplit(self.path).path}"'
            )
        elif self.headers["Authorization"] != f"Bearer {self.server.token}":
            self.server.logins_refused += 1
            self.refuse(401, "Unauthorized")
        else:
            self.server.effect_on(f"{self.command} {self.path}", self.headers.get("User-Agent", ""))(self)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def log_message(self, *_):
        pass

    def forward(self):
        path = self.path.replace("limit=500", f"limit={self.server.page_size}")
        headers = {name: self.headers[name] for name in _PASSED_ON if name in self.headers}
        self.upstream.request(self.command, path, self.body or None, headers)
        return self.upstream.getresponse()

    def relay(self):
        response = self.forward()
        self.begin(response)
        while piece := response.read1():
            self.server.bytes_relayed += len(piece)
            self.send_piece(piece)
        response.close()
        self.wfile.write(b"0\r\n\r\n")

    def begin(self, response):
        passed_on = {name: response.headers[name] for name in ("Content-Type", "Retry-After")}
        self._head(response.status, passed_on | {"Transfer-Encoding": "chunked"})

    def send_piece(self, piece):
        if piece:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))

    def answer(self, code, body, headers=()):
        self._head(code, {"Content-Type": "application/json", "Content-Length": len(body), **dict(headers)})
        self.wfile.write(body)

    def refuse(self, code, message, headers=()):
        status = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "message": message, "code": code}
        self.answer(code, json.dumps(status).encode(), headers)

    def hang_up(self):
        self.close_connection = True

    def _head(self, code, headers):
        self.send_response_only(code)
        for name, value in headers.items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()


class Proxy(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, lab, folder):
        super().__init__((LOOPBACK, 0), Exchange)
        self.lab = lab
        self.kubeconfig, self._token_file = folder / "kubeconfig", folder / "token.json"
        self.page_size = 500
        self.requests, self.bytes_relayed, self.logins_refused = [], 0, 0
        self._faults, self._choosing = (), threading.Lock()

        authority = Authority(folder)
        self._tls = authority.issue("proxy", hosts=[LOOPBACK]).server_context()
        config = json.loads(lab.kubeconfig.read_text())
        self._upstream = urlsplit(config["clusters"][0]["cluster"]["server"])
        self._as_user = load_credentials("lab", lab.kubeconfig).tls
        config["clusters"][0]["cluster"] = {
            "server": f"https://{LOOPBACK}:{self.server_port}",
            "certificate-authority-data": authority.bundle,
        }
        plugin = {"apiVersion": "client.authentication.k8s.io/v1", "interactiveMode": "Never"}
        config["users"][0]["user"] = {"exec": plugin | {"command": "cat", "args": [str(self._token_file)]}}
        self.kubeconfig.write_text(json.dumps(config))
        self.renew_token()

    def server_bind(self):
        self.socket.bind(self.server_address)  # without the base class's look-up of a host name
        self.server_port = self.socket.getsockname()[1]

    def get_request(self):
        plain, address = super().get_request()
        return self._tls.wrap_socket(plain, server_side=True, do_handshake_on_connect=False), address

    def shutdown_request(self, request):
        with request, suppress(OSError):
            request.shutdown(socket.SHUT_RDWR)

    def connect(self):
        if self._upstream.scheme == "http":
            return HTTPConnection(self._upstream.hostname, self._upstream.port)
        return HTTPSConnection(self._upstream.hostname, self._upstream.port, context=self._as_user)

    def effect_on(self, line, agent):
        with self._choosing:
            self.requests.append(line)
            return next(
                (fault.effect for fault in self._faults if fault.fires_on(line, agent)), Exchange.relay
            )

    def client(self, retry_policy=None):
        return Cluster("lab", self.kubeconfig, retry_policy)

    def renew_token(self):
        """Expire the token in use. The plugin then gives one that works."""
        token = secrets.token_hex(8)
        credential = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential"}
        draft = self._token_file.with_suffix(".new")
        draft.write_text(json.dumps(credential | {"status": {"token": token}}))
        draft.replace(self._token_file)
        self.token = token

    def break_plugin(self):
        """Expire the token in use, and make the plugin fail until `renew_token`."""
        self._token_file.unlink()
        self.token = None

    @contextmanager
    def failing(self, *faults, page_size=500):
        """Inject these faults during a block, in which each must fire. A request gets the first that matches it."""
        self._faults, self.page_size = faults, page_size
        self.requests, self.bytes_relayed, self.logins_refused = [], 0, 0
        try:
            yield
        finally:
            self._faults, self.page_size = (), 500
            self.renew_token()
            print(*(f"fired: {line}" for fault in faults for line in fault.fired[:20]), sep="\n")
        assert not [fault for fault in faults if not fault.fired], "some faults never fired"

    @contextmanager
    def restarting(self, pattern, down_seconds, **when):
        """Yield a fault that kills a lab's API server at a request. The block ends only once the server is back."""
        restarts = []
        with ThreadPoolExecutor(1) as pool:
            restart = after(lambda: restarts.append(pool.submit(self.lab.restart_api_server, down_seconds)))
            yield Fault(restart, pattern, **when)
        for each in restarts:
            each.result()


@contextmanager
def proxy_for(lab, folder):
    with Proxy(lab, folder / "proxy") as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
