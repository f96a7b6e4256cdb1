"""Releases that are bad on purpose, for showing that a rehearsal catches them. Upstream has no such versions.

A defect is in an image of one tag, so it comes and goes with that release.
"""

from collections.abc import Awaitable, Callable

from aliquot_lab.kube.kinds import POD, QUEUE
from aliquot_lab.kube.store import for_each
from aliquot_lab.node import gpus
from aliquot_lab.node.container import Container, Program
from aliquot_lab.node.host import Creation
from aliquot_lab.standins.fractioning import daemons

ENFORCEMENT_LOST = "v0.1.91"
CANARIES_KILLED = "v0.18.91"
SCHEDULER_NEVER_RETURNS = "v0.18.92"
HOOK_CANNOT_START = "v0.18.93"
"""This one's defect is in its chart, which names the hook image of v0.17."""
QUEUES_DROPPED = "v0.18.94"


async def _misspell_the_limit(_: Program, container: Container) -> int | None:
    """Run a fractiond that is Ready but misnames the limit's variable, so the hook misses it."""

    def adjust(daemon: Container, creation: Creation) -> None:
        daemons.adjust(daemon, creation)
        if limit := creation.env.pop(gpus.MEMORY_LIMIT, None):
            creation.env[f"{gpus.MEMORY_LIMIT}_MIB"] = limit

    await daemons.serve_nri(container, adjust, audits=False)
    return None


async def _sweep_reservations(binder: Program, container: Container) -> int | None:
    """Run a binder that deletes its predecessor's reservation pods, and so their fractions."""
    strays = container.store.all(POD, container.flag("resource-reservation-namespace"))
    await for_each(strays, lambda pod: container.api.delete(pod, immediately=True))
    return await binder(container)


async def _panic(_: Program, container: Container) -> int | None:
    container.log("panic: failed to load the scheduler's configuration: unknown plugin gpupack")
    return 2


async def _drop_queues(hook: Program, container: Container) -> int | None:
    """Delete every Queue, as happens when a CRD is replaced and not updated."""
    if container.argv == ["apply-crds"]:
        await for_each(container.store.all(QUEUE), container.api.delete)
    return await hook(container)


DEFECTS: dict[tuple[str, str], Callable[[Program, Container], Awaitable[int | None]]] = {
    ("gpu-fractioning/fractiond", ENFORCEMENT_LOST): _misspell_the_limit,
    ("kai-scheduler/binder", CANARIES_KILLED): _sweep_reservations,
    ("kai-scheduler/scheduler", SCHEDULER_NEVER_RETURNS): _panic,
    ("kai-scheduler/helm-hooks", QUEUES_DROPPED): _drop_queues,
}
"""By image and tag. Each takes the sound program, and runs in its place."""
