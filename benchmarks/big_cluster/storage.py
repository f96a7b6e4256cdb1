"""Reads and writes an API server's etcd, where fifty thousand pods take seconds instead of an hour."""

import json
import os
import socket
import ssl
import subprocess
from base64 import b64decode, b64encode
from collections.abc import Iterable
from contextlib import closing
from http.client import HTTPConnection, HTTPSConnection
from pathlib import Path
from urllib.parse import urlsplit

from aliquot.util.trees import Tree
from benchmarks.measuring import BenchmarkError

_MOST_READS, _MOST_WRITES, _MOST_BYTES = 50, 5000, 8_000_000
"""The limits of one request."""
ETCD_FLAGS = (f"--max-txn-ops={_MOST_WRITES}", f"--max-request-bytes={2 * _MOST_BYTES}")
"""What an etcd needs to take the writes."""


class Storage:
    """A client of the etcd behind an API server."""

    def __init__(self, parent: int) -> None:
        """Connect to the etcd of the API server which the process `parent` has started."""
        self._process, self._flags = _find_child(parent, "--etcd-servers")
        self._etcd, _ = _find_child(parent, "--listen-client-urls")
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
        """Store the entries. The API server need not run, but etcd must serve TLS and have ETCD_FLAGS."""
        batch, size = list[bytes](), 0
        for key, value in entries:
            # Source: etcd-io/etcd@v3.4.16 etcdserver/etcdserverpb/rpc.proto
            put_request = _field(1, key) + _field(2, value)
            batch.append(_field(2, _field(2, put_request)))  # TxnRequest.success, and RequestOp.request_put
            size += len(batch[-1])
            if len(batch) == _MOST_WRITES or size > _MOST_BYTES:
                self._commit(b"".join(batch))
                batch, size = [], 0
        self._commit(b"".join(batch))

    def cpu_seconds(self) -> float:
        """Return the CPU time that etcd and its API server have used so far."""
        # The fields after the program's name begin with the third. User and system time are the 14th and 15th.
        stats = [
            (each / "stat").read_text().rpartition(")")[2].split() for each in (self._process, self._etcd)
        ]
        return sum(int(fields[11]) + int(fields[12]) for fields in stats) / os.sysconf("SC_CLK_TCK")

    def _commit(self, transaction: bytes) -> None:
        """Send a TxnRequest over gRPC, with curl. etcd's gateway for JSON takes several times the CPU."""
        flags = self._flags
        command = ["curl", "--disable", "--silent", "--show-error", "--http2", "--noproxy", "*"]
        command += ["--cacert", flags["--etcd-cafile"], "--cert", flags["--etcd-certfile"]]
        command += ["--key", flags["--etcd-keyfile"], "--header", "Content-Type: application/grpc"]
        command += ["--data-binary", "@-", "--dump-header", "-", "--output", os.devnull]
        command += [f"{flags['--etcd-servers']}/etcdserverpb.KV/Txn"]
        message = b"\0" + len(transaction).to_bytes(4) + transaction
        try:
            sent = subprocess.run(command, input=message, capture_output=True, check=False)
        except FileNotFoundError:
            raise BenchmarkError("this benchmark fills etcd with curl. Install curl.") from None
        if b"grpc-status: 0" not in sent.stdout:
            raise BenchmarkError(f"etcd refused a write: {(sent.stdout + sent.stderr).decode()[-500:]}")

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


def _find_child(parent: int, flag: str) -> tuple[Path, dict[str, str]]:
    """Return the folder in /proc and the flags of the child process that has this flag."""
    for children in Path(f"/proc/{parent}/task").glob("*/children"):
        for process in (Path("/proc", pid) for pid in children.read_text().split()):
            if flag in (flags := _pairs(process / "cmdline")):
                return process, flags
    raise BenchmarkError(f"the process {parent} runs no program with the flag {flag}")


def _pairs(path: Path) -> dict[str, str]:
    return {name: value for name, _, value in (word.partition("=") for word in path.read_text().split("\0"))}


def _field(number: int, content: bytes) -> bytes:
    """Return a protobuf field of bytes, or of a nested message."""
    head, length = bytearray([number << 3 | 2]), len(content)
    while length > 0x7F:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*head, length]) + content


def _encoded(data: bytes) -> str:
    return b64encode(data).decode()
