"""Questions about pods."""

from aliquot.upstream.node_labels import GPU_RESOURCE, MIG_PREFIX
from aliquot.upstream.pod_keys import (
    FRACTION_ANNOTATION,
    GROUP_LABEL,
    MEMORY_ANNOTATION,
    NV_FRACTIONS_PREFIX,
    SCHEDULER_NAME,
)
from aliquot.util import objects
from aliquot.util.trees import Tree, dig

UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
"""A field selector."""

_FRACTION_KEYS = (FRACTION_ANNOTATION, MEMORY_ANNOTATION)
_GPU_RESOURCES = (GPU_RESOURCE, MIG_PREFIX)


def has_ended(pod: Tree) -> bool:
    return dig(pod, "status.phase") in ("Succeeded", "Failed")


def every_container(pod: Tree) -> list[Tree]:
    return [*dig(pod, "spec.initContainers", []), *objects.containers(pod)]


def statuses(pod: Tree) -> list[Tree]:
    """Of its containers, init containers first."""
    return [*dig(pod, "status.initContainerStatuses", []), *dig(pod, "status.containerStatuses", [])]


def asks_for_fraction(pod: Tree) -> bool:
    """Only KAI listens."""
    return any(
        key in _FRACTION_KEYS or (key.startswith(NV_FRACTIONS_PREFIX) and ".gpu-memory." in key)
        for key in objects.annotations(pod)
    )


def is_fraction(pod: Tree) -> bool:
    """KAI can be given another name. Its label then shows that it has booked the fraction."""
    return asks_for_fraction(pod) and (
        dig(pod, "spec.schedulerName") == SCHEDULER_NAME or bool(groups_of(pod))
    )


def requests_gpus(pod: Tree) -> bool:
    """Whether it asks for whole devices, as KAI's reservation pods also do."""
    return any(
        resource.startswith(_GPU_RESOURCES) and str(amount) != "0"
        for container in every_container(pod)
        for resource, amount in dig(container, "resources.limits", {}).items()
    )


def is_reservation(pod: Tree) -> bool:
    # Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/binder/binding/resourcereservation/resource_reservation.go
    return objects.name(pod).startswith("gpu-reservation-") and GROUP_LABEL in objects.labels(pod)


def groups_of(pod: Tree) -> list[str]:
    """The shared GPUs that it is on. For several, KAI writes a label `runai-gpu-group/ID` for each."""
    return [value for key, value in objects.labels(pod).items() if key.partition("/")[0] == GROUP_LABEL]


def controller(pod: Tree) -> Tree | None:
    return next(
        (owner for owner in dig(pod, "metadata.ownerReferences", []) if owner.get("controller")), None
    )


def trouble(pod: Tree) -> str | None:
    """Why the pod is not Ready, in a few words; None if it is."""
    if objects.is_deleting(pod):
        return "terminating"
    if objects.holds(pod, "Ready"):
        return None
    if objects.condition(pod, "PodScheduled").get("status") == "False":
        return "unschedulable"
    if status := stuck_container(pod):
        state = status.get("state", {})
        reason = dig(state, "waiting.reason") or dig(state, "terminated.reason") or "running, not ready"
        return f"{status['name']}: {reason}"
    return str(dig(pod, "status.phase", "Pending"))


def stuck_container(pod: Tree) -> Tree | None:
    """The status of the first container, init containers first, that holds the pod back."""
    return next(
        (
            each
            for each in statuses(pod)
            if not each.get("ready") and dig(each, "state.terminated.exitCode") != 0
        ),
        None,
    )
