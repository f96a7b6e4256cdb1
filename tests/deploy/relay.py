"""A TCP relay in front of a lab's API server, which a test can cut."""

import socket
import threading
from contextlib import contextmanager, suppress

import yaml


def pump(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


@contextmanager
def relay(site):
    """Yields a kubeconfig that goes through the relay, and the function that cuts it."""
    config = yaml.safe_load(site.lab.kubeconfig.read_text())
    cluster = config["clusters"][0]["cluster"]
    target = ("127.0.0.1", int(cluster["server"].rpartition(":")[2]))
    listener = socket.create_server(("127.0.0.1", 0))
    sockets = [listener]

    def serve():
        with suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection(target)
                sockets.extend(ends)
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=pump, args=pair, daemon=True).start()

    def cut():
        for each in sockets:
            with each, suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        sockets.clear()

    cluster["server"] = f"https://127.0.0.1:{listener.getsockname()[1]}"
    path = site.lab.directory / "relayed.kubeconfig"
    path.write_text(yaml.safe_dump(config))
    threading.Thread(target=serve, daemon=True).start()
    try:
        yield str(path), cut
    finally:
        cut()
