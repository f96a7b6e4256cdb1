"""The pod group controller and the queue controller: their webhooks, and the usage in each status."""

from collections import defaultdict
from collections.abc import Iterable
from fractions import Fraction

from aliquot_lab.kube import quantity
from aliquot_lab.kube.kinds import NODE, POD, POD_GROUP, QUEUE
from aliquot_lab.kube.objects import Json, annotations_of, dig, is_finished, name_of, node_of, uid_of
from aliquot_lab.kube.quantity import GPU
from aliquot_lab.kube.store import for_each
from aliquot_lab.node.container import Container
from aliquot_lab.standins import webhooks
from aliquot_lab.standins.kai import fractions, names
from aliquot_lab.standins.kai.queues import Queues
from aliquot_lab.standins.kai.snapshot import Task, task_of

VALIDATE_QUEUE = "/validate-scheduling-run-ai-v2-queue"
VALIDATE_POD_GROUP = "/validate-scheduling-run-ai-v2alpha2-podgroup"
TOTALS = ("allocated", "allocatedNonPreemptible", "requested")
Usage = dict[str, dict[str, str]]
"""For each of ``TOTALS``, a quantity for each resource."""


async def pod_group_controller(container: Container) -> None:
    async def reconcile() -> None:
        if not (groups := container.store.all(POD_GROUP)):
            return
        by_group = defaultdict(list)
        for pod in container.store.all(POD):
            if names.POD_GROUP_NAME not in annotations_of(pod) or is_finished(pod):
                continue
            if (task := task_of(container.store, container.version, pod)).group:
                by_group[uid_of(task.group)].append(_usage_of(container, task))

        async def report(group: Json) -> None:
            status = group.get("status", {}) | {"resourcesStatus": _sum(by_group[uid_of(group)])}
            await container.api.set_status(group, status)

        await for_each(groups, report)

    async with webhooks.serving(container, {VALIDATE_POD_GROUP: _validate_pod_group}):
        await container.control(reconcile, [POD, POD_GROUP])


async def queue_controller(container: Container) -> None:
    async def reconcile() -> None:
        queues, by_queue = Queues(container.store.all(QUEUE)), defaultdict(list)
        for group in container.store.all(POD_GROUP):
            for queue in queues.chain(dig(group, "spec", "queue", default="")):
                by_queue[name_of(queue)].append(dig(group, "status", "resourcesStatus", default={}))

        async def report(queue: Json) -> None:
            children = {"childQueues": queues.children(name_of(queue))}
            await container.api.set_status(queue, children | _sum(by_queue[name_of(queue)]))

        await for_each(container.store.all(QUEUE), report)

    async with webhooks.serving(container, {VALIDATE_QUEUE: _validate_queue}):
        await container.control(reconcile, [QUEUE, POD_GROUP])


def _validate_queue(review: webhooks.Review) -> None:
    """Check a Queue as upstream does, which accepts an unknown parent or a quota above the limit."""
    if dig(review.obj, "spec", "resources") is None:
        raise webhooks.Denied("resources must be specified")


def _validate_pod_group(_review: webhooks.Review) -> None:
    """Accept the PodGroup. Upstream checks its subgroups, which are not modelled."""


def _usage_of(container: Container, task: Task) -> Usage:
    asked, share = quantity.requests(task.pod), task.share
    held, node = dict(asked), container.store.get(NODE, node_of(task.pod))
    if share:
        card_mib = node and fractions.labelled_mib(node)
        part = Fraction(share.mib, card_mib) if share.mib and card_mib else Fraction(str(share.fraction))
        held[GPU] = round(part, 5) * share.devices
        if share.fraction:
            asked[GPU] = Fraction(str(share.fraction)) * share.devices
        else:
            asked["run.ai/gpu.memory"] = Fraction(share.mib * share.devices)
    allocated = _as_quantities(held) if node else {}
    return dict(
        zip(TOTALS, (allocated, {} if task.preemptible else allocated, _as_quantities(asked)), strict=True)
    )


def _sum(usages: Iterable[Usage]) -> Usage:
    sums: dict[str, dict[str, Fraction]] = defaultdict(lambda: defaultdict(Fraction))
    for usage in usages:
        for total, amounts in usage.items():
            for resource, text in amounts.items():
                sums[total][resource] += quantity.parse(text)
    return {total: _as_quantities(amounts) for total, amounts in sums.items()}


def _as_quantities(amounts: dict[str, Fraction]) -> dict[str, str]:
    return {
        resource: quantity.canonical(amount, binary=resource == "memory")
        for resource, amount in amounts.items()
    }
