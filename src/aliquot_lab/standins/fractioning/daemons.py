"""fractiond, which turns annotations into variables for the toolkit's hook; mpsd; and metricsd."""

import asyncio
from collections.abc import Callable, Iterator
from functools import partial

from aliquot_lab.faults import Fault
from aliquot_lab.kube import quantity
from aliquot_lab.kube.objects import annotations_of, name_of, namespace_of, uid_of
from aliquot_lab.kube.signal import forever
from aliquot_lab.node import gpus, metrics
from aliquot_lab.node.container import Container
from aliquot_lab.node.host import CannotCreate, Creation
from aliquot_lab.versions import parse_version

DRIVER_LABEL = "gpu-fractioning.kai.scheduler/nvidia-driver-version.major"
OLDEST_DRIVER = 615
PIPES = {"time-slicing": "/run/nvidia-mps", "sm-sharing": gpus.SM_SHARING_PIPES}
SIZES = ("gpu-memory.request", "gpu-memory.limit")
STATE = "/var/run/gpu-fractioning/map"
RESTART_SECONDS = 3
"""Other stand-ins start at once. This one's return takes time, as on a real node, since tenants are exposed."""


async def fractiond(container: Container) -> None:
    """Set the limit's variables in each new container. One created while fractiond is away gets none."""
    await serve_nri(container, adjust, audits=container.flag("retroactive-enforcement") == "true")


async def serve_nri(
    container: Container, plugin: Callable[[Container, Creation], None], audits: bool
) -> None:
    runtime, _, version = container.host.shape.runtime.partition("://")
    if runtime == "containerd" and parse_version(version) < (2, 0):
        container.log("failed to connect to NRI service: dial unix /var/run/nri/nri.sock: no such file")
        await forever()
    if (state := container.host.path(STATE)).exists():
        await asyncio.sleep(RESTART_SECONDS)
    state.mkdir(parents=True, exist_ok=True)
    with container.host.providing("nri_plugin", partial(plugin, container)):
        if audits:
            _stop_what_it_missed(container)
        container.mark_ready()
        await forever()


async def mpsd(container: Container) -> int | None:
    if not container.gpus.uuids:
        container.log("failed to initialize NVML: ERROR_LIBRARY_NOT_FOUND")
        return 1
    branch = parse_version(container.host.driver or "")[0]
    await container.api.set_labels(await container.node(), {DRIVER_LABEL: str(branch)})
    if branch < OLDEST_DRIVER:
        container.log(f"nvidia-cuda-mps-control exited: driver {container.host.driver} has no MPS v3")
        return 1
    with container.host.providing("runs_mps", True):
        container.mark_ready()
        await forever()
    return None


async def metricsd(container: Container) -> None:
    """Serve what the driver says that each fraction holds, whether or not it has a cap."""
    host = container.host

    def samples() -> Iterator[metrics.Sample]:
        for running, uuid, held in (
            [] if Fault.METRICS_EMPTY in host.faults else metrics.held_by_containers(host)
        ):
            if gpus.MEMORY_LIMIT in running.creation.env:
                pod = running.creation.pod
                labels = {"namespace": namespace_of(pod), "pod": name_of(pod), "pod_uuid": uid_of(pod)}
                labels |= {"gpu_uuid": uuid, "gpu": str(host.gpus.index(uuid))}
                yield metrics.Sample("gpu_fractioning_gpu_memory_used_bytes", labels, held)

    with metrics.serving(container, 2112, samples):
        await forever()


def _stop_what_it_missed(daemon: Container) -> None:
    """Stop the fractions that started without a limit. With a wrong CRI socket it only logs."""
    socket = daemon.flag("cri-socket")
    for running in daemon.host.containers:
        if (
            _asked(daemon, running.creation).keys() & set(SIZES)
            and gpus.MEMORY_LIMIT not in running.creation.env
        ):
            if socket == daemon.host.shape.runtime_socket:
                running.stopped.set()
            else:
                daemon.log(f"failed to stop container {running.id}: dial unix {socket}: no such file")


def _asked(daemon: Container, creation: Creation) -> dict[str, str]:
    prefix = f"{daemon.flag('annotation-prefix') or 'nvidia.com/container.'}{creation.spec['name']}."
    annotations = annotations_of(creation.pod)
    return {key.removeprefix(prefix): value for key, value in annotations.items() if key.startswith(prefix)}


def adjust(daemon: Container, creation: Creation) -> None:
    if Fault.WRONG_CRI_SOCKET in daemon.host.faults:
        return
    asked = _asked(daemon, creation)
    fails_open = daemon.flag("fail-open") == "true"
    try:
        sizes = [_mib(asked[key]) for key in SIZES if key in asked]
    except ValueError as error:
        if fails_open:
            return
        raise CannotCreate("CreateContainerError", f"NRI plugin gpu-fractioning failed: {error}") from error
    if not sizes:
        return
    mode = asked.get("gpu-compute.mode", "time-slicing")
    if mode not in PIPES or (mode == "sm-sharing" and daemon.env.get("SUPPORT_SM_SHARING") == "false"):
        if not fails_open:
            raise CannotCreate(
                "CreateContainerError", f"NRI plugin gpu-fractioning: invalid compute mode {mode}"
            )
        mode = "time-slicing"
    creation.env |= {gpus.MEMORY_REQUEST: str(sizes[0]), gpus.MEMORY_LIMIT: str(sizes[-1])}
    creation.env[gpus.MPS_PIPES] = PIPES[mode]
    if devices := asked.get("gpus.devices"):
        creation.env[gpus.VISIBLE] = devices
        if daemon.env.get("NRI_PLUGIN_ENABLED") == "true":
            creation.cdi_devices += devices.split(",")


def _mib(text: str) -> int:
    if quantity.parse(text) < quantity.MIB:
        raise ValueError(f"GPU memory {text!r} is less than 1 MiB")
    return quantity.to_mib(text)
