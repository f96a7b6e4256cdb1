"""The process that is a running lab. Every other process of the lab dies with it.

`lifecycle.up` starts it, and writes one line of JSON settings to its stdin. It answers on stdout in
JSON: `progress`, then `ready` or `error`. If stdin then closes without the line `detach`, the caller has
died, and the lab stops.
"""

import asyncio
import gc
import json
import logging
import os
import shutil
import signal
import socket
import sys
import threading
from contextlib import suppress
from pathlib import Path

import yaml

from aliquot_lab import binaries, tuning
from aliquot_lab.control_plane import ControlPlane
from aliquot_lab.cuda.build import library_dir
from aliquot_lab.errors import LabError
from aliquot_lab.kube.objects import Json
from aliquot_lab.layout import LOOPBACK, Layout
from aliquot_lab.pki import Authority
from aliquot_lab.shapes import NodeShape

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
HEALTH_CHECK_SECONDS = 2


def main() -> int:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    gc.set_threshold(tuning.PYTHON_GC_THRESHOLD)
    for number in STOP_SIGNALS:
        signal.signal(number, _unwind)
    layout = Layout(Path(sys.argv[1]))
    lifeline = os.fdopen(0, "rb", buffering=0, closefd=False)
    settings = json.loads(lifeline.readline())

    def stop_if_abandoned() -> None:
        if lifeline.readline() != b"detach\n":
            os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=stop_if_abandoned, daemon=True).start()
    try:
        _run(layout, settings)
    except LabError as error:
        logging.error("%s", error)
        _notify_caller(error=str(error))
        return 1
    finally:
        layout.discard_cluster()
    return 0


def _run(layout: Layout, settings: Json) -> None:
    programs = binaries.locate(settings["helm"], lambda message: _notify_caller(progress=message))
    _notify_caller(progress="Starting the control plane")
    layout.state.mkdir(mode=0o700)
    authority = Authority(layout.state / "pki", with_rsa=True)
    with socket.create_server((LOOPBACK, 0)) as webhook_proxy:
        proxy = dict.fromkeys(
            ("HTTP_PROXY", "HTTPS_PROXY"), f"http://{LOOPBACK}:{webhook_proxy.getsockname()[1]}"
        )
        plane = ControlPlane(
            layout.directory,
            programs,
            authority,
            extra_flags=tuning.FLAGS,
            apiserver_env=proxy,
            go_env=tuning.GO_ENV,
            etcd_on_socket=True,
            timer_slack_ms=tuning.TIMER_SLACK_MS,
            audit_reads=settings["audit_reads"],
        )
        plane.start(meanwhile=_prepare_simulator)
        try:
            _notify_caller(progress="Starting the simulated nodes and the chart registry")
            asyncio.run(_simulate(layout, plane, webhook_proxy, settings))
        finally:
            plane.stop()


def _prepare_simulator() -> None:
    """Do the slow part of the simulator's start, for which a second core is free while the API server starts."""
    from aliquot_lab.simulator import chart_registry

    chart_registry()
    library_dir()


async def _simulate(
    layout: Layout, plane: ControlPlane, webhook_proxy: socket.socket, settings: Json
) -> None:
    from aliquot_lab.simulator import Simulator

    stop = asyncio.Event()
    for number in STOP_SIGNALS:
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    shapes = [NodeShape(**fields) for fields in settings["nodes"]]
    libvgpu = Path(settings["libvgpu"]) if settings["libvgpu"] else None
    simulator = Simulator(layout, plane, shapes, libvgpu, reword=settings["reword"])
    async with simulator.running(webhook_proxy) as registry:
        _publish(layout, plane, registry, settings)
        _notify_caller(ready=True)
        # A lab whose directory has been deleted can no longer be found, so it stops by itself.
        while not stop.is_set() and layout.marker.exists():
            plane.check_alive()
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), HEALTH_CHECK_SECONDS)


def _publish(layout: Layout, plane: ControlPlane, registry: str, settings: Json) -> None:
    layout.bin.mkdir(exist_ok=True)
    (layout.bin / "helm").symlink_to(plane.binaries.helm)
    (layout.bin / "kubectl").symlink_to(plane.binaries.kubectl)
    shutil.copy(plane.authority.cert, layout.registry_ca)
    host = {
        "aliquot_context": "lab",
        "aliquot_kubeconfig": str(layout.kubeconfig),
        "aliquot_pins": settings["pins"],
        "aliquot_sharing_mode": settings["mode"],
        "aliquot_platform": "generic",
        "aliquot_rehearsal": True,
        "aliquot_registry": registry,
        "aliquot_registry_ca_file": str(layout.registry_ca),
        "aliquot_helm": str(layout.bin / "helm"),
        **settings["variables"],
    }
    document = yaml.safe_dump({"gpu_clusters": {"hosts": {"lab": host}}}, sort_keys=False)
    layout.inventory.write_text(f"# A lab with simulated GPUs. Written anew each time it starts.\n{document}")


def _notify_caller(**message: object) -> None:
    """Send a message to the process that started the lab, if that still listens."""
    with suppress(OSError):
        os.write(1, json.dumps(message).encode() + b"\n")


def _unwind(_number: int, _frame: object) -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise SystemExit(0)


if __name__ == "__main__":
    sys.exit(main())
