"""The HAMi isolator: its certificate hooks, the daemon that copies libvgpu.so, and its webhook."""

from collections.abc import Iterator
from functools import partial

from aliquot_lab.cuda import cards
from aliquot_lab.cuda.build import HAMI_LIBRARY, library_dir
from aliquot_lab.faults import Fault
from aliquot_lab.kube.kinds import MUTATING_WEBHOOKS
from aliquot_lab.kube.objects import dig, name_of, namespace_of
from aliquot_lab.kube.signal import forever
from aliquot_lab.node import metrics
from aliquot_lab.node.container import Container
from aliquot_lab.node.host import RunningContainer
from aliquot_lab.standins import webhooks
from aliquot_lab.standins.isolator_mounts import UnknownContainer, mount_library


async def main(container: Container) -> None:
    folder = container.env.get("CONTAINER_VGPU_MOUNT", "/usr/local/vgpu")
    if container.argv[0] == "webhook":
        async with webhooks.serving(container, {"/mutate": partial(inject, folder)}):
            await forever()
    if container.argv[0] == "monitor":
        with metrics.serving(container, 9394, partial(_monitor_samples, container)):
            await forever()
    if container.argv[0] == "libsync":
        on_host = container.host.path(folder)
        on_host.mkdir(parents=True, exist_ok=True)
        (on_host / HAMI_LIBRARY).unlink(missing_ok=True)
        (on_host / HAMI_LIBRARY).symlink_to(container.cluster.libvgpu or library_dir() / HAMI_LIBRARY)
        preload = on_host / "ld.so.preload"
        # As `cp` does, it copies the file into a directory of that name.
        (preload / preload.name if preload.is_dir() else preload).write_text(f"{folder}/{HAMI_LIBRARY}\n")
    await forever()


def _monitor_samples(monitor: Container) -> Iterator[metrics.Sample]:
    """Yield the library's account of each container, and NVML's figure of each card that the monitor has."""
    host = monitor.host
    if Fault.METRICS_EMPTY in host.faults:
        return
    label_mib = host.shape.gpu_memory_mib
    reserved = (label_mib - cards.offered_mib(label_mib)) * cards.MIB
    for uuid in monitor.gpus.uuids:
        used = reserved + cards.used_bytes(host.cards_dir, uuid)
        yield metrics.Sample("hami_host_gpu_memory_used_bytes", {"device_uuid": uuid}, used)
    for running, uuid, held in metrics.held_by_containers(host):
        if labels := _monitor_labels(running, uuid):
            yield metrics.Sample("hami_vgpu_memory_used_bytes", labels, held)


def _monitor_labels(running: RunningContainer, uuid: str) -> dict[str, str] | None:
    """Return a container's metric labels. The monitor misses the accounts of one that is not root."""
    pod, spec = running.creation.pod, running.creation.spec
    user = dig(spec, "securityContext", "runAsUser", default=dig(pod, "spec", "securityContext", "runAsUser"))
    if user or running.gpus.enforcer != "hami":
        return None
    return {
        "namespace": namespace_of(pod),
        "pod": name_of(pod),
        "container": spec["name"],
        "device_uuid": uuid,
    }


async def certgen(container: Container) -> int:
    """Run a certificate hook: ``create`` makes it before the install, and ``patch`` publishes its CA after."""
    secret, host = container.flag("secret-name"), container.flag("host")
    bundle = await webhooks.ensure_certificate(container, secret, container.namespace, host, ca_key="ca")
    if container.argv[0] == "patch":
        configuration = await container.api.get(MUTATING_WEBHOOKS, container.flag("webhook-name"))
        if not configuration:
            container.log(f"failed getting mutating webhook {container.flag('webhook-name')}")
            return 1
        for webhook in configuration["webhooks"]:
            webhook["clientConfig"]["caBundle"] = bundle
        await container.api.patch(configuration, {"webhooks": configuration["webhooks"]})
    return 0


def inject(folder: str, review: webhooks.Review) -> None:
    """Answer as the isolator's webhook does."""
    try:
        mount_library(folder, review.obj)
    except UnknownContainer as error:
        raise webhooks.Denied(str(error)) from None
