"""KAI's pod grouper: gives each pod a PodGroup, which carries its queue and priority."""

from aliquot_lab.faults import Fault
from aliquot_lab.kube import quantity
from aliquot_lab.kube.client import ApiError
from aliquot_lab.kube.kinds import BY_NAME, POD, POD_GROUP, PRIORITY_CLASS
from aliquot_lab.kube.objects import (
    Json,
    annotations_of,
    compact,
    is_deleting,
    labels_of,
    name_of,
    namespace_of,
    new,
    node_of,
    reference,
    uid_of,
)
from aliquot_lab.kube.store import for_each
from aliquot_lab.node.container import Container
from aliquot_lab.standins.kai import names


async def main(container: Container) -> None:
    await container.control(Grouper(container).reconcile, [POD, POD_GROUP, container.host.changed])


class Grouper:
    """Creates the PodGroup of each of KAI's pods."""

    def __init__(self, container: Container) -> None:
        self._self, self._api, self._store = container, container.api, container.store
        self._warned: set[str] = set()

    async def reconcile(self) -> None:
        await for_each(filter(self._needs_group, self._store.all(POD)), self._group)

    def _needs_group(self, pod: Json) -> bool:
        ours = pod["spec"]["schedulerName"] == self._self.flag("scheduler-name")
        grouped = names.POD_GROUP_NAME in annotations_of(pod)
        return ours and not (grouped or node_of(pod) or is_deleting(pod))

    async def _group(self, pod: Json) -> None:
        owners = await self._owners(pod)
        top, faults = owners[0], self._self.host.faults
        if top is not pod and Fault.OWNERS_UNREADABLE in faults:
            self._self.log(f"cannot get the owner of pod {name_of(pod)}: forbidden")
            return
        count = "" if Fault.GANG_IGNORED in faults else _min_member(top)
        # Up to v0.17 each pod of a Deployment is a group of its own.
        owner = pod if top["kind"] == "Deployment" and self._self.version < names.V18 else top
        labels = labels_of(pod) | labels_of(top)
        spec = {
            "minMember": int(count) if count.isdecimal() else 1,
            "queue": self._queue(pod, labels),
            "priorityClassName": self._priority_class(pod, top, labels),
            "preemptibility": labels.get("kai.scheduler/preemptibility"),
            "preemptionDelay": _preemption_delay(owners) if self._self.version >= names.V17 else None,
        }
        group = new(POD_GROUP, f"pg-{name_of(owner)}-{uid_of(owner)}", namespace_of(pod), spec=compact(spec))
        group["metadata"] |= compact({"ownerReferences": [reference(owner)], "labels": labels_of(top)})
        if not self._store.get(POD_GROUP, name_of(group), namespace_of(pod)):
            await self._create(group, pod)
        await self._api.patch(pod, {"metadata": {"annotations": {names.POD_GROUP_NAME: name_of(group)}}})

    def _queue(self, pod: Json, labels: dict[str, str]) -> str:
        if queue := labels.get(self._self.flag("queue-label-key")):
            return queue
        if not (project := labels.get("project")):
            return "default-queue"
        node_pool = labels_of(pod).get(self._self.flag("nodepool-label-key"))
        return project if node_pool is None else f"{project}-{node_pool}"

    async def _create(self, group: Json, pod: Json) -> None:
        """Create the group. A refusal, as by an admission policy, becomes an Event on the pod."""
        try:
            await self._api.create(group)
        except ApiError as error:
            if error.status == 403 and uid_of(pod) not in self._warned:
                self._warned.add(uid_of(pod))
                await self._api.record(pod, "PodGrouperWarning", str(error), warning=True)
            raise

    async def _owners(self, obj: Json) -> list[Json]:
        """Return the chain from an object's top owner down to the object itself."""
        for ref in obj["metadata"].get("ownerReferences", [])[:1]:
            kind = BY_NAME.get(ref["kind"])
            if kind and (owner := await self._api.get(kind, ref["name"], namespace_of(obj))):
                return [*await self._owners(owner), obj]
        return [obj]

    def _priority_class(self, pod: Json, top: Json, labels: dict[str, str]) -> str:
        asked = labels.get("priorityClassName") or pod["spec"].get("priorityClassName", "")
        if self._store.get(PRIORITY_CLASS, asked):
            return str(asked)
        return "inference" if top["kind"] == "Deployment" else "train"


def _min_member(top: Json) -> str:
    return annotations_of(top).get("kai.scheduler/batch-min-member", "") if top["kind"] != "Pod" else ""


def _preemption_delay(owners: list[Json]) -> str | None:
    """Return the first preemption delay that can be read. A bad value is ignored in silence."""
    texts = (annotations_of(owner).get("kai.scheduler/preemption-delay", "") for owner in owners)
    return next((text for text in texts if quantity.seconds(text) is not None), None)
