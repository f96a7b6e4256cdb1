"""Serves an Api over HTTP on loopback, so that any client can reach it through a kubeconfig."""

import socket
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, unquote, urlsplit

import orjson

from tests.memory_cluster import protobuf
from tests.memory_cluster.api import NotServed, Request, Watch
from tests.memory_cluster.store import Refusal


class Server:
    """Answers one request at a time under `lock`, and calls `after_write` before it replies to a write."""

    def __init__(self, api, after_write):
        self.api, self.after_write = api, after_write
        self.lock = threading.Condition()
        self.is_open = True
        self.failures = []
        """The exceptions that this server's own code has raised."""
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=128)
        self._connections = set()
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        with self.lock:
            self.is_open = False
            self.lock.notify_all()
        for each in (self._listener, *self._connections):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=self._listener.accept(), daemon=True).start()

    def _serve(self, connection, address):
        self._connections.add(connection)
        with connection, suppress(OSError):
            _Handler(connection, address, self)
        self._connections.discard(connection)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def _handle(self):
        server, request = self.server, self._request()
        code = 201 if self.command == "POST" else 200
        try:
            with server.lock:
                version = server.api.store.version
                answer = server.api.answer(request)
                if server.api.store.version != version:
                    server.after_write(version)
                    server.lock.notify_all()
        except NotServed:
            code, answer = 404, "404 page not found\n"
        except Refusal as refusal:
            code, answer = refusal.code, _status(refusal)
        except Exception as error:
            server.failures.append(error)
            code, answer = 501, _status(Refusal(501, f"the in-memory cluster failed: {error!r}"))
        if isinstance(answer, Watch):
            self._stream(answer, time.monotonic() + float(request.query.get("timeoutSeconds", 600)))
            return
        is_text = isinstance(answer, str)
        body = answer.encode() if is_text else orjson.dumps(answer)
        self.send_response_only(code)
        self.send_header("Content-Type", "text/plain" if is_text else "application/json")
        self.send_header("Date", self.date_time_string())
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _handle

    def _request(self):
        if "chunked" in self.headers.get("Transfer-Encoding", ""):
            data = b""
            while size := int(self.rfile.readline(), 16):
                data += self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
        else:
            data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = protobuf.decode(data) if data.startswith(protobuf.MAGIC) else orjson.loads(data or b"null")
        target = urlsplit(self.path)
        headers = (self.headers.get(name, "") for name in ("Content-Type", "Accept"))
        return Request(self.command, unquote(target.path), dict(parse_qsl(target.query)), body, *headers)

    def _stream(self, watch, deadline):
        server, store = self.server, self.server.api.store
        self.send_response_only(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        events, since = watch.first, watch.since
        while True:
            for change, item in events:
                line = orjson.dumps({"type": change, "object": item}) + b"\n"
                self.wfile.write(b"%x\r\n%b\r\n" % (len(line), line))
            with server.lock:
                if store.version == since and server.is_open:
                    server.lock.wait(deadline - time.monotonic())
                if not server.is_open or time.monotonic() >= deadline:
                    break
                events = [
                    (change, item)
                    for _, change, resource, item in store.events_since(since)
                    if resource == watch.resource and watch.matches(item)
                ]
                since = store.version
        self.wfile.write(b"0\r\n\r\n")


def _status(refusal):
    details = {"message": str(refusal), "reason": refusal.reason, "code": refusal.code}
    return {"apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure"} | details
