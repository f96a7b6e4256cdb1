"""Reads and writes an API server's etcd, where ten thousand pods take seconds instead of minutes."""

import json
import socket
import ssl
from base64 import b64decode, b64encode
from collections.abc import Iterable
from contextlib import closing
from http.client import HTTPConnection, HTTPSConnection
from pathlib import Path
from urllib.parse import urlsplit

from aliquot.util.trees import Tree
from benchmarks.measuring import BenchmarkError

_MOST_READS, _MOST_WRITES, _MOST_BYTES = 50, 128, 500_000
"""The limits of one request."""


class Storage:
    """A client of the etcd behind an API server."""

    def __init__(self, parent: int) -> None:
        """Connect to the etcd of the API server which the process `parent` has started."""
        self._process, self._flags = _find_api_server(parent)
        self.server_environment = _pairs(self._process / "environ")

    def read(self) -> dict[bytes, bytes]:
        """Return every object, as stored at one moment."""
        stored: dict[bytes, bytes] = {}
        query: Tree = {
            "key": _encoded(b"/registry/"),
            "range_end": _encoded(b"/registry0"),
            "limit": _MOST_READS,
        }
        while True:
            page = self._call("range", query)
            stored |= {b64decode(entry["key"]): b64decode(entry.get("value", "")) for entry in page["kvs"]}
            if not page.get("more"):
                return stored
            query["key"] = _encoded(next(reversed(stored)) + b"\0")
            query.setdefault("revision", page["header"]["revision"])

    def write(self, entries: Iterable[tuple[bytes, bytes]]) -> None:
        batch, size = list[Tree](), 0
        for key, value in entries:
            batch.append({"requestPut": {"key": _encoded(key), "value": _encoded(value)}})
            size += len(value)
            if len(batch) == _MOST_WRITES or size > _MOST_BYTES:
                self._call("txn", {"success": batch})
                batch, size = [], 0
        self._call("txn", {"success": batch})

    def _call(self, verb: str, body: Tree) -> Tree:
        with closing(self._connect()) as connection:
            connection.request("POST", f"/v3/kv/{verb}", json.dumps(body))
            response = connection.getresponse()
            if response.status != 200:
                raise BenchmarkError(f"etcd refused a {verb}: {response.status} {response.read()[:300]!r}")
            answer: Tree = json.load(response)
            return answer

    def _connect(self) -> HTTPConnection:
        """Reach etcd as the API server does: on a socket in its working directory, or over TLS."""
        url = urlsplit(self._flags["--etcd-servers"])
        if url.scheme == "unix":
            connection = HTTPConnection("localhost")
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.connect(str(self._process / "cwd" / url.netloc))
            return connection
        tls = ssl.create_default_context(cafile=self._flags["--etcd-cafile"])
        tls.load_cert_chain(self._flags["--etcd-certfile"], self._flags["--etcd-keyfile"])
        return HTTPSConnection(url.netloc, context=tls)


def _find_api_server(parent: int) -> tuple[Path, dict[str, str]]:
    for children in Path(f"/proc/{parent}/task").glob("*/children"):
        for process in (Path("/proc", pid) for pid in children.read_text().split()):
            if "--etcd-servers" in (flags := _pairs(process / "cmdline")):
                return process, flags
    raise BenchmarkError(f"the process {parent} runs no API server")


def _pairs(path: Path) -> dict[str, str]:
    return {name: value for name, _, value in (word.partition("=") for word in path.read_text().split("\0"))}


def _encoded(data: bytes) -> str:
    return b64encode(data).decode()
