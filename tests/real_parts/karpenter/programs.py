"""Runs upstream's controllers against a lab, each in a network namespace of its own.

Karpenter and KAI's programs serve metrics and health on every address, and have no flag to change that. In the
namespace there is only loopback, with one port that leads to the lab's API server. It needs no root.
"""

import asyncio
import json
import socket
import subprocess
import sys
import tarfile
from contextlib import closing, contextmanager, suppress
from urllib.parse import urlsplit

import yaml

from aliquot_lab.layout import LOOPBACK
from aliquot_lab.processes import die_with_parent, last_lines
from aliquot_lab.simulator import USER
from tests.real_parts.karpenter.background import in_background

# Runs in the new namespace. It hands a listening socket to the test, and then becomes the program.
_ENTER = """
import fcntl, os, socket, struct, sys
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
channel, port, *command = sys.argv[1:]
with socket.socket() as handle:
    fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
with socket.socket(fileno=int(channel)) as test, socket.create_server(("127.0.0.1", int(port))) as listener:
    socket.send_fds(test, [b"."], [listener.fileno()])
os.execv(command[0], command)
"""


@contextmanager
def running_program(lab, program, *arguments):
    """Run a program against the lab for the length of a block. Its log is in the lab's `logs/`."""
    config = yaml.safe_load(lab.kubeconfig.read_text())
    port = urlsplit(config["clusters"][0]["cluster"]["server"]).port
    # It acts as the simulator, since the tests take every write of the lab's administrator for the product's.
    identity = lab.state / "pki" / USER
    config["users"][0]["user"] = {"client-certificate": f"{identity}.crt", "client-key": f"{identity}.key"}
    kubeconfig = lab.state / f"{program.name}.kubeconfig"
    kubeconfig.write_text(yaml.safe_dump(config))
    log = lab.logs / f"{program.name}.log"
    ours, theirs = socket.socketpair()
    isolate = ["unshare", "--user", "--map-root-user", "--net", sys.executable, "-c", _ENTER]
    with ours, theirs, log.open("ab") as output:
        process = subprocess.Popen(
            [*isolate, str(theirs.fileno()), str(port), program, *arguments],
            env={"KUBECONFIG": str(kubeconfig), "PATH": "/usr/bin:/bin"},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=[theirs.fileno()],
            preexec_fn=die_with_parent(),
        )
        theirs.close()
        descriptors = socket.recv_fds(ours, 1, 1)[1]
    with process:
        try:
            assert descriptors, f"{program.name} got no network namespace:\n{last_lines(log)}"
            with in_background(_relay(socket.socket(fileno=descriptors[0]), port)):
                yield
                assert process.poll() is None, f"{program.name} ended by itself:\n{last_lines(log)}"
        finally:
            process.kill()


async def _relay(listener, port):
    async def copy(source, sink):
        with closing(sink):
            while chunk := await source.read(2**16):
                sink.write(chunk)
                await sink.drain()

    async def connect(reader, writer):
        with closing(writer), suppress(OSError, asyncio.CancelledError):
            api_reader, api_writer = await asyncio.open_connection(LOOPBACK, port)
            await asyncio.gather(copy(reader, api_writer), copy(api_reader, writer))

    with closing(await asyncio.start_server(connect, sock=listener)):
        await asyncio.Future()


def extract_entrypoint(archive, destination):
    """Copy the program that an OCI image archive runs to `destination`, and return that path."""
    with tarfile.open(archive) as image:
        members = {member.name.removeprefix("./"): member for member in image}

        def blob(descriptor):
            return image.extractfile(members["blobs/" + descriptor["digest"].replace(":", "/")])

        manifest = json.load(blob(json.load(image.extractfile(members["index.json"]))["manifests"][0]))
        path = json.load(blob(manifest["config"]))["config"]["Entrypoint"][0].lstrip("/")
        for descriptor in reversed(manifest["layers"]):
            with tarfile.open(fileobj=blob(descriptor)) as layer:
                if entry := next((each for each in layer if each.name.removeprefix("./") == path), None):
                    destination.write_bytes(layer.extractfile(entry).read())
                    destination.chmod(0o755)
                    return destination
    raise AssertionError(f"no layer of {archive} holds its entrypoint /{path}")
