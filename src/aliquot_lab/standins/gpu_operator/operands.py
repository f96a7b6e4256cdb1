"""The programs in the operand DaemonSets. Each changes its host, and only for as long as it runs."""

import asyncio
import time

from aliquot_lab.faults import Fault
from aliquot_lab.kube.kinds import CONFIG_MAP, NODE, POD
from aliquot_lab.kube.objects import dig, new, node_of
from aliquot_lab.kube.quantity import GPU
from aliquot_lab.kube.selectors import has_labels
from aliquot_lab.kube.signal import forever, until
from aliquot_lab.node.container import Container
from aliquot_lab.node.host import DevicePlugin, Host, Toolkit
from aliquot_lab.shapes import STOCK_SOCKET
from aliquot_lab.standins.gpu_operator.sharing import Sharing, sharing_of

DEPLOY = "nvidia.com/gpu.deploy."
DRIVER_BUILD_SECONDS, RELABEL_SECONDS = 1.5, 60
MIG_CAPABLE = ("A100", "H100", "H200")


async def driver_manager(container: Container) -> None:
    """Relabel a node that has a host driver, which takes the driver's pod off it."""
    if container.host.shape.host_driver:
        container.log(
            "NVIDIA GPU driver is already pre-installed on the node, disabling the driver container"
        )
        await container.api.set_labels(await container.node(), {DEPLOY + "driver": "pre-installed"})
        await forever()


async def driver(container: Container) -> None:
    version = container.image.tag.partition("-")[0]
    container.log(f"Starting installation of NVIDIA driver version {version}")
    await asyncio.sleep(DRIVER_BUILD_SECONDS)
    with container.host.providing("driver", version):
        container.mark_ready()
        await forever()


async def toolkit(container: Container) -> int | None:
    env = container.env
    socket = env.get("CONTAINERD_SOCKET") or env.get("RUNTIME_SOCKET", STOCK_SOCKET)
    is_nri_plugin = env.get("ENABLE_NRI_PLUGIN") == "true"
    if not is_nri_plugin and socket != container.host.shape.runtime_socket:
        container.log(f"unable to signal containerd: dial unix {socket}: connect: no such file or directory")
        return 1
    cdi_handlers = ("nvidia-cdi", "nvidia-legacy") if env.get("CDI_ENABLED") == "true" else ()
    installed = Toolkit(
        container.version,
        handlers=() if is_nri_plugin else (env["NVIDIA_RUNTIME_NAME"], *cdi_handlers),
        is_default_runtime=env.get("NVIDIA_RUNTIME_SET_AS_DEFAULT") == "true",
        is_nri_plugin=is_nri_plugin,
        trusts_variable=env.get("ACCEPT_NVIDIA_VISIBLE_DEVICES_ENVVAR_WHEN_UNPRIVILEGED") != "false",
    )
    with container.host.providing("toolkit", installed):
        await forever()
    return None


async def device_plugin_or_discovery(container: Container) -> None:
    """Run the device plugin or GFD, which share an image."""
    host = container.host
    if container.argv[0] == "gpu-feature-discovery":
        await _discover(container)
        return
    uses_cdi = "cdi" in container.env.get("DEVICE_LIST_STRATEGY", "envvar")
    disabled_hooks = frozenset(map(str.strip, container.env.get("CDI_DISABLE_HOOKS", "").split(",")))
    plugin = DevicePlugin(container.version, uses_cdi, sharing_of(container).devices_per_gpu, disabled_hooks)

    async def follow_profile() -> None:
        if (count := sharing_of(container).devices_per_gpu) != plugin.devices_per_gpu:
            plugin.devices_per_gpu = count
            host.changed.fire()

    with host.providing("device_plugin", plugin):
        await container.control(follow_profile, [NODE, CONFIG_MAP, host.changed])


async def validate(container: Container) -> None:
    """Wait for one layer of the stack, as an init container, so the one that is stuck names what is broken."""
    host, store = container.host, container.store

    def offers_gpus() -> bool:
        return bool(dig(store.get(NODE, host.name), "status", "allocatable", GPU, default="0") != "0")

    layer = container.env["COMPONENT"]
    container.log(f"waiting for {layer} validation")
    await until(
        lambda: host.driver and (layer == "driver" or host.toolkit) and (layer != "plugin" or offers_gpus()),
        host.changed,
        store.changes(NODE),
    )
    if layer == "cuda":
        await _run_cuda_sample(container)


async def _run_cuda_sample(validator: Container) -> None:
    """Leave a Completed pod in the operator's namespace, as upstream does."""
    labels, own = {"app": "nvidia-cuda-validator"}, validator.pod["spec"]
    for pod in validator.store.all(POD, validator.namespace):
        if has_labels(pod, labels) and node_of(pod) == validator.host.name:
            await validator.api.delete(pod)
    sample = {
        "name": "nvidia-cuda-validator",
        "image": own["containers"][0]["image"],
        "command": ["vectorAdd"],
    }
    spec = {key: own[key] for key in ("nodeName", "tolerations", "imagePullSecrets") if key in own}
    spec |= {"restartPolicy": "OnFailure", "containers": [sample]}
    name = f"nvidia-cuda-validator-{validator.id[:5]}"
    await validator.api.create(
        new(POD, name, validator.namespace, owner=validator.pod, labels=labels, spec=spec)
    )


async def _discover(container: Container) -> None:
    """Label the node once a minute, as GFD does, so a label that someone removes stays away for a while."""
    host, due = container.host, 0.0
    written: dict[str, str | None] = {}

    async def publish() -> float | None:
        nonlocal written, due
        if not host.driver:
            return None
        labels = _gpu_labels(host, container.env.get("MIG_STRATEGY", "single"), sharing_of(container))
        if labels != written or time.monotonic() >= due:
            await container.api.set_labels(await container.node(), labels)
            written, due = labels, time.monotonic() + RELABEL_SECONDS
        return due - time.monotonic()

    await container.control(publish, [NODE, CONFIG_MAP, host.changed])


def _gpu_labels(host: Host, mig_strategy: str, sharing: Sharing) -> dict[str, str | None]:
    shape = host.shape
    product, mib = shape.gpu_model.replace(" ", "-"), shape.gpu_memory_mib
    if sharing.mig_devices:
        mib //= sharing.mig_devices + 1
        product += f"-MIG-1g.{round(mib / 1024)}gb"
    labels = {
        "gpu.product": product + ("-SHARED" if sharing.replicas > 1 else ""),
        "gpu.memory": None if Fault.MEMORY_LABEL_MISSING in host.faults else str(mib),
        "gpu.count": str(shape.gpus * (sharing.mig_devices or 1)),
        "gpu.replicas": str(sharing.replicas),
        "gpu.sharing-strategy": "time-slicing" if sharing.replicas > 1 else "none",
        "mig.capable": str(any(model in shape.gpu_model for model in MIG_CAPABLE)).lower(),
        "mig.strategy": mig_strategy,
        "cuda.driver-version.full": host.driver,
    }
    return {f"nvidia.com/{key}": value for key, value in labels.items()}
