"""These functions answer questions about one pod, with no connection to a cluster."""

from collections.abc import Iterable

from aliquot.cluster.gpu_requests import is_size_key, read_gpu_request
from aliquot.upstream.pod_keys import (
    COMPUTE_MODE_SUFFIX,
    GROUP_LABEL,
    RESERVATION_POD_PREFIX,
    RESERVED_UUID,
    SCHEDULER_NAME,
    TIME_SLICING,
)
from aliquot.util import objects
from aliquot.util.trees import Tree, dig

UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
"""The field selector for the pods that have not ended."""
STATUS_LISTS = ("initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses")
"""The fields of a pod's status that list its containers."""
LONGEST_IGNORED_GRACE = 120
"""A deleted pod that may run on for more seconds than this still counts as a tenant."""


def has_ended(pod: Tree) -> bool:
    return dig(pod, "status.phase") in ("Succeeded", "Failed")


def is_leaving(pod: Tree) -> bool:
    """Return whether the pod is deleted and will soon stop. Its author chooses the grace period, which may be days."""
    grace: int = dig(pod, "metadata.deletionGracePeriodSeconds", 0)
    return objects.is_deleting(pod) and grace <= LONGEST_IGNORED_GRACE


def every_container(pod: Tree) -> list[Tree]:
    """Return the pod's containers, init containers first."""
    return [*dig(pod, "spec.initContainers", []), *objects.containers(pod)]


def statuses(pod: Tree) -> list[Tree]:
    """Return the statuses of the pod's containers, init containers first."""
    return [*dig(pod, "status.initContainerStatuses", []), *dig(pod, "status.containerStatuses", [])]


def has_restarted(pod: Tree, container: str | None) -> bool:
    """Return whether the kubelet has restarted this container of the pod."""
    return any(each["name"] == container and each.get("restartCount") for each in statuses(pod))


def every_status(pod: Tree) -> list[Tree]:
    """Return the statuses of the pod's containers, with those of the ephemeral ones that debugging added."""
    return [each for key in STATUS_LISTS for each in dig(pod, f"status.{key}", [])]


def asks_for_fraction(pod: Tree) -> bool:
    """Return whether the pod has a GPU-fraction annotation, whatever its scheduler."""
    # This is `GpuRequest.has_fraction_annotation`, without the cost of parsing the values.
    return any(map(is_size_key, dig(pod, "metadata.annotations", {})))


def is_fraction(pod: Tree) -> bool:
    """Return whether the pod requests a fraction from KAI. Other schedulers ignore the annotations."""
    # KAI can be given another name. Its label then shows that it has booked the fraction.
    return asks_for_fraction(pod) and (
        dig(pod, "spec.schedulerName") == SCHEDULER_NAME or bool(groups_of(pod))
    )


def requests_gpus(pod: Tree) -> bool:
    """Return whether the pod requests whole GPUs, slices or MIG devices, as KAI's reservation pods also do."""
    return read_gpu_request(pod).has_gpu_devices


def is_reservation(pod: Tree) -> bool:
    """Return whether this is the pod with which KAI holds a shared GPU for its fractions."""
    has_marks = objects.name(pod).startswith(RESERVATION_POD_PREFIX) and GROUP_LABEL in objects.labels(pod)
    # A fraction gets that label too, and its author chooses its name.
    return has_marks and not asks_for_fraction(pod)


def groups_of(pod: Tree) -> list[str]:
    """Return KAI's ids of the shared GPUs that the pod is on. For several, each has a label `runai-gpu-group/ID`."""
    return [
        value
        for key, value in objects.labels(pod).items()
        if GROUP_LABEL in key and key.partition("/")[0] == GROUP_LABEL  # the first test is much the faster
    ]


def compute_mode(pod: Tree) -> str:
    """Return a fraction's compute mode. KAI never puts pods of two modes on one GPU."""
    asked = (
        value for key, value in objects.annotations(pod).items() if key.endswith(f".{COMPUTE_MODE_SUFFIX}")
    )
    return next(asked, TIME_SLICING)


def reserved_uuids(pods: Iterable[Tree]) -> dict[str, str]:
    """Return the UUID of each shared GPU by KAI's id. It is empty until the reservation pod has reported it."""
    return {
        groups_of(pod)[0]: objects.annotations(pod).get(RESERVED_UUID, "")
        for pod in filter(is_reservation, pods)
    }


def controller(pod: Tree) -> Tree | None:
    """Return the owner reference of the pod's controller, or None for a bare pod."""
    return next(
        (owner for owner in dig(pod, "metadata.ownerReferences", []) if owner.get("controller")), None
    )


def trouble(pod: Tree) -> str | None:
    """Return in a few words why the pod is not Ready, or None if it is."""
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
    """Return the status of the first container, init containers first, that keeps the pod from being Ready."""
    return next(
        (
            each
            for each in statuses(pod)
            if not each.get("ready") and dig(each, "state.terminated.exitCode") != 0
        ),
        None,
    )
