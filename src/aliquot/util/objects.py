"""Reads the common fields of Kubernetes objects, and matches selectors and tolerations."""

from collections.abc import Iterable, Mapping

from aliquot.util.trees import Tree, dig


def name(item: Tree) -> str:
    return str(item["metadata"]["name"])


def namespace(item: Tree) -> str:
    return str(item["metadata"].get("namespace", ""))


def full_name(item: Tree) -> str:
    """Return `namespace/name`, or the name alone for a cluster-scoped object."""
    return f"{namespace(item)}/{name(item)}".lstrip("/")


def labels(item: Tree) -> dict[str, str]:
    return item["metadata"].get("labels") or {}


def annotations(item: Tree) -> dict[str, str]:
    return item["metadata"].get("annotations") or {}


def is_deleting(item: Tree) -> bool:
    return "deletionTimestamp" in item["metadata"]


def matches(item: Tree, selector: Mapping[str, str]) -> bool:
    """Return whether the object has all of these labels."""
    return selector.items() <= labels(item).items()


def selects(selector: Tree | None, item: Tree) -> bool:
    """Return whether a LabelSelector selects the object. An empty one selects everything, and a missing one nothing."""
    return (
        selector is not None
        and matches(item, selector.get("matchLabels") or {})
        and all(
            satisfies(labels(item).get(each["key"]), each) for each in selector.get("matchExpressions") or []
        )
    )


def satisfies(value: str | None, requirement: Tree) -> bool:
    """Return whether a label's value, or its absence, meets a requirement of a selector, affinity or NodePool."""
    operator, values = str(requirement["operator"]), requirement.get("values") or []
    if operator in ("In", "NotIn"):
        return (value in values) == (operator == "In")
    if operator in ("Exists", "DoesNotExist"):
        return (value is not None) == (operator == "Exists")
    try:
        gap = int(value or "") - int(values[0])
    except (ValueError, IndexError):
        return False
    return {"Gt": gap > 0, "Gte": gap >= 0, "Lt": gap < 0, "Lte": gap <= 0}.get(operator, False)


# Kubernetes' own condition types, such as Ready and PodScheduled, and the phases of a pod are part of its API.
# Source: kubernetes/api@v0.34.3 core/v1/types.go apps/v1/types.go batch/v1/types.go
def condition(item: Tree, kind: str) -> Tree:
    """Return the status condition of this type, or an empty mapping."""
    entries: list[Tree] = dig(item, "status.conditions", [])
    for entry in entries:
        if entry.get("type") == kind:
            return entry
    return {}


def holds(item: Tree, kind: str) -> bool:
    """Return whether the status condition of this type is True."""
    return condition(item, kind).get("status") == "True"


def containers(workload: Tree) -> list[Tree]:
    """Return the containers of a pod, or of a workload's pod template."""
    found: list[Tree] = dig(workload, "spec.template.spec.containers") or dig(workload, "spec.containers", [])
    return found


def image_tag(image: str) -> str | None:
    """Return the tag of an image reference, or None if it has none."""
    last = image.partition("@")[0].rpartition("/")[2]
    return last.partition(":")[2] or None


def tolerates(tolerations: Iterable[Mapping[str, str]], taint: Mapping[str, str]) -> bool:
    """Return whether any of the tolerations matches the taint."""
    return any(
        toleration.get("effect", "") in ("", taint["effect"])
        and toleration.get("key", "") in ("", taint["key"])
        and (toleration.get("operator") == "Exists" or toleration.get("value", "") == taint.get("value", ""))
        for toleration in tolerations
    )
