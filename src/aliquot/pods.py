"""Questions about pods."""

from aliquot import objects
from aliquot.trees import Tree, dig

SCHEDULER_NAME = "kai-scheduler"
NV_FRACTIONS_PREFIX = "nvidia.com/container."

_FRACTION_KEYS = ("gpu-fraction", "gpu-memory")
_GPU_RESOURCES = ("nvidia.com/gpu", "nvidia.com/mig-")


def has_ended(pod: Tree) -> bool:
    return dig(pod, "status.phase") in ("Succeeded", "Failed")


def is_fraction(pod: Tree) -> bool:
    asks = any(
        key in _FRACTION_KEYS or (key.startswith(NV_FRACTIONS_PREFIX) and ".gpu-memory." in key)
        for key in objects.annotations(pod)
    )
    return asks and dig(pod, "spec.schedulerName") == SCHEDULER_NAME


def requests_gpus(pod: Tree) -> bool:
    """Whether it asks for whole devices, as KAI's reservation pods also do."""
    return any(
        resource.startswith(_GPU_RESOURCES) and str(amount) != "0"
        for container in [*dig(pod, "spec.initContainers", []), *objects.containers(pod)]
        for resource, amount in dig(container, "resources.limits", {}).items()
    )


def is_reservation(pod: Tree) -> bool:
    return objects.name(pod).startswith("gpu-reservation-") and "runai-gpu-group" in objects.labels(pod)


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
    statuses = [*dig(pod, "status.initContainerStatuses", []), *dig(pod, "status.containerStatuses", [])]
    return next(
        (each for each in statuses if not each.get("ready") and dig(each, "state.terminated.exitCode") != 0),
        None,
    )
