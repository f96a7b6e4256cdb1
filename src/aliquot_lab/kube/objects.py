"""Reads and builds Kubernetes objects, which the lab keeps as plain dictionaries."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from aliquot_lab.kube.kinds import Kind

Json = dict[str, Any]


def dig(value: Any, *path: str, default: Any = None) -> Any:
    """Follow keys down nested mappings; ``default`` stands in for anything absent or null."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return default if value is None else value


def name_of(obj: Json) -> str:
    return str(obj["metadata"].get("name", ""))


def namespace_of(obj: Json) -> str:
    return str(obj["metadata"].get("namespace", ""))


def uid_of(obj: Json) -> str:
    return str(obj["metadata"]["uid"])


def labels_of(obj: Json) -> dict[str, str]:
    return obj["metadata"].get("labels") or {}


def annotations_of(obj: Json) -> dict[str, str]:
    return obj["metadata"].get("annotations") or {}


def is_deleting(obj: Json) -> bool:
    return "deletionTimestamp" in obj["metadata"]


def is_finished(pod: Json) -> bool:
    return dig(pod, "status", "phase") in ("Succeeded", "Failed")


def node_of(pod: Json) -> str:
    return str(pod["spec"].get("nodeName", ""))


def containers_of(pod: Json) -> list[Json]:
    return [*pod["spec"].get("initContainers", []), *pod["spec"]["containers"]]


def env_of(holder: Json) -> dict[str, str]:
    """Return the literal values in an ``env`` list."""
    return {entry["name"]: entry.get("value", "") for entry in holder.get("env") or []}


def find_condition(obj: Json, kind: str) -> Json:
    conditions: list[Json] = dig(obj, "status", "conditions", default=[])
    return next((entry for entry in conditions if entry["type"] == kind), {})


def holds(obj: Json, kind: str = "Ready") -> bool:
    return find_condition(obj, kind).get("status") == "True"


def condition(obj: Json, kind: str, true: bool, reason: str = "", message: str = "", **more: Any) -> Json:
    """Return a condition for ``obj``. It keeps its transition time for as long as its status is the same."""
    status, before = str(true), find_condition(obj, kind)
    since = before.get("lastTransitionTime") if before.get("status") == status else None
    fields = {"type": kind, "status": status, "reason": reason, "message": message}
    return fields | {"lastTransitionTime": since or now()} | more


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def age_seconds(timestamp: str) -> float:
    return (datetime.now(UTC) - datetime.fromisoformat(timestamp)).total_seconds()


def new(
    kind: Kind,
    name: str,
    namespace: str = "",
    *,
    owner: Json | None = None,
    labels: dict[str, str] | None = None,
    annotations: dict[str, str] | None = None,
    **body: Any,
) -> Json:
    metadata = {"name": name, "namespace": namespace, "labels": labels, "annotations": annotations}
    owners = {"ownerReferences": [reference(owner) | {"controller": True}] if owner else None}
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": compact(metadata | owners), **body}


def reference(obj: Json) -> Json:
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "name": name_of(obj), "uid": uid_of(obj)}


def compact(fields: Json) -> Json:
    """Return a mapping without its unset and empty values. False and 0 stay."""
    return {key: value for key, value in fields.items() if value not in (None, "", [], {})}


def named(entries: Iterable[Json], name: str) -> Json | None:
    return next((entry for entry in entries if entry["name"] == name), None)


def put_named(holder: Json, key: str, entry: Json) -> None:
    """Add to a list of named entries, such as ``env``, replacing an entry of the same name."""
    holder[key] = [*(old for old in holder.get(key, []) if old["name"] != entry["name"]), entry]


def covers(live: Any, wanted: Any) -> bool:
    """Return whether ``live`` has all of ``wanted``, given that the server adds defaults and drops blanks."""
    if live is None:
        return not wanted
    if isinstance(wanted, dict):
        return isinstance(live, dict) and all(covers(live.get(key), wanted[key]) for key in wanted)
    if isinstance(wanted, list):
        return isinstance(live, list) and len(live) == len(wanted) and all(map(covers, live, wanted))
    return bool(live == wanted)
