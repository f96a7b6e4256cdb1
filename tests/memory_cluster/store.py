"""The objects of a cluster, and the API server's rules for changing them."""

import secrets
import uuid
from collections import defaultdict
from functools import cache

import orjson

from aliquot.kube import kinds
from aliquot.kube.kinds import Kind
from aliquot.util.trees import dig
from aliquot_lab.kube.objects import name_of, namespace_of, now, uid_of
from tests.memory_cluster import patches

_RBAC = "rbac.authorization.k8s.io/v1"
BUILT_IN = (
    *(kind for kind in kinds.KNOWN.values() if "." not in kind.group or kind.group.endswith(".k8s.io")),
    Kind("v1", "Service", "services", True),
    Kind("v1", "LimitRange", "limitranges", True),
    Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims", True),
    Kind("v1", "PersistentVolume", "persistentvolumes", False),
    Kind("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies", True),
    Kind("resource.k8s.io/v1", "ResourceClaimTemplate", "resourceclaimtemplates", True),
    Kind(_RBAC, "Role", "roles", True),
    Kind(_RBAC, "RoleBinding", "rolebindings", True),
    Kind(_RBAC, "ClusterRole", "clusterroles", False),
    Kind(_RBAC, "ClusterRoleBinding", "clusterrolebindings", False),
)
_WITHOUT_GENERATION = (
    "ConfigMap",
    "Event",
    "Lease",
    "Namespace",
    "Node",
    "Secret",
    "Service",
    "ServiceAccount",
)
_DEFAULTS = {
    "Namespace": {"status": {"phase": "Active"}},
    "Node": {"spec": {}, "status": {}},
    "Pod": {"spec": {"schedulerName": "default-scheduler"}, "status": {"phase": "Pending"}},
    "Deployment": {"spec": {"replicas": 1}, "status": {}},
    "DaemonSet": {"status": {}},
    "Service": {"spec": {"clusterIP": "10.96.0.2"}},
    "Secret": {"type": "Opaque"},
}
_SET_BY_SERVER = ("uid", "creationTimestamp", "deletionTimestamp", "generation", "resourceVersion")


class Refusal(Exception):
    """The API server refuses a request, with this HTTP status and message."""

    def __init__(self, code, message, reason=None):
        super().__init__(message)
        reasons = {400: "BadRequest", 403: "Forbidden", 404: "NotFound", 409: "Conflict", 422: "Invalid"}
        self.code, self.reason = code, reason or reasons.get(code, "InternalError")


def copied(value):
    """Return a deep copy of JSON data."""
    return orjson.loads(orjson.dumps(value))


@cache
def resource_name(kind):
    """Return a kind's name as RBAC and error messages give it, such as `deployments.apps`."""
    return f"{kind.plural}.{kind.group}".rstrip(".")


class Store:
    """Holds every object. A stored object is replaced and never changed, so readers and snapshots can share it."""

    def __init__(self):
        self.version = 0
        self.events = []
        """Every change, as (version, type, resource name, object), for watches."""
        self.admission = []
        """Functions that are given each object before it is stored, and the one it replaces or None."""
        self._objects = defaultdict(dict)
        self._applied = {}
        self._changed_at = {}
        """The version of the last change, by (resource, namespace, name), in which "" stands for all."""
        self._reads = set()
        self._last_runs = {}

    def snapshot(self):
        """Return the present state, for `restore`."""
        return self.version, {name: dict(items) for name, items in self._objects.items()}, dict(self._applied)

    def restore(self, snapshot):
        version, objects, applied = snapshot
        self.version, self.events, self._applied = version, [], dict(applied)
        self._objects = defaultdict(dict, {name: dict(items) for name, items in objects.items()})
        self._changed_at, self._last_runs = {}, {}

    def run_if_outdated(self, key, work):
        """Call `work`, unless nothing that the last call under this key read here has changed since it began."""
        if key in self._last_runs:
            began, reads = self._last_runs[key]
            if all(self._changed_at.get(each, 0) <= began for each in reads):
                return
        began, self._reads = self.version, set()
        work()
        self._last_runs[key], self._reads = (began, self._reads), set()

    def events_since(self, version):
        return self.events[max(0, len(self.events) - (self.version - version)) :]

    def kinds(self):
        """Return the built-in kinds and those that a CRD adds."""
        custom = [
            Kind(
                f"{spec['group']}/{version['name']}",
                names["kind"],
                names["plural"],
                spec["scope"] != "Cluster",
            )
            for spec, names in ((crd["spec"], crd["spec"]["names"]) for crd in self.all(kinds.CRD))
            for version in spec["versions"]
            if version["served"]
        ]
        return [*BUILT_IN, *custom]

    def kind_of(self, manifest):
        for kind in self.kinds():
            if (kind.api_version, kind.kind) == (manifest["apiVersion"], manifest["kind"]):
                return kind
        raise Refusal(404, f"no CRD serves {manifest['kind']} in {manifest['apiVersion']}")

    def find(self, kind, name, namespace=None):
        self._reads.add((resource_name(kind), namespace or "", name))
        return self._objects[resource_name(kind)].get((namespace or "", name))

    def get(self, kind, name, namespace=None):
        if (found := self.find(kind, name, namespace)) is None:
            raise Refusal(404, f'{resource_name(kind)} "{name}" not found')
        return found

    def all(self, kind, namespace=None):
        """Return a kind's objects, ordered by namespace and name."""
        self._reads.add((resource_name(kind), namespace or "", ""))
        items = self._objects[resource_name(kind)]
        return [items[key] for key in sorted(items) if not namespace or key[0] == namespace]

    def create(self, kind, manifest, *, dry_run=False, verbatim=False):
        """Store a new object. With `verbatim` it skips admission, and keeps its status, uid and timestamps."""
        item = copied(manifest)
        metadata = item.setdefault("metadata", {})
        if not verbatim:
            for key in _SET_BY_SERVER:
                metadata.pop(key, None)
            if kind != kinds.NODE and self._has_status_subresource(kind):
                item.pop("status", None)
        if not kind.namespaced:
            metadata.pop("namespace", None)
        else:
            self.get(kinds.NAMESPACE, namespace_of(item))
        item = patches.merge_patch(_DEFAULTS.get(kind.kind, {}), item)
        if not verbatim:
            item = self._conformed(kind, item)
            self._admit(item, None)
        metadata = item["metadata"]
        if not metadata.get("name"):
            if not metadata.get("generateName"):
                raise Refusal(422, f'{kind.kind} "" is invalid: metadata.name: Required value')
            metadata["name"] = metadata["generateName"] + secrets.token_hex(3)[:5]
        if self.find(kind, name_of(item), namespace_of(item)):
            raise Refusal(409, f'{resource_name(kind)} "{name_of(item)}" already exists', "AlreadyExists")
        generation = {} if kind.kind in _WITHOUT_GENERATION else {"generation": 1}
        item["metadata"] = {"uid": str(uuid.uuid4()), "creationTimestamp": now()} | generation | metadata
        if kind == kinds.NAMESPACE:
            item["metadata"].setdefault("labels", {})["kubernetes.io/metadata.name"] = name_of(item)
        if kind == kinds.CRD:
            item["status"] = {
                "conditions": [{"type": name, "status": "True"} for name in ("NamesAccepted", "Established")],
                "storedVersions": [each["name"] for each in item["spec"]["versions"] if each["storage"]],
            } | item.get("status", {})
        return _tidied(item) if dry_run else self._commit("ADDED", kind, _tidied(item))

    def update(self, kind, manifest, *, part="", dry_run=False):
        """Replace an object but for its status; with `part`, only its "status", or "all" of it without admission."""
        item = copied(manifest)
        live = self.get(kind, name_of(item), namespace_of(item))
        for key in ("resourceVersion", "uid"):
            if item["metadata"].get(key) not in (None, live["metadata"][key]):
                raise Refusal(
                    409,
                    f'Operation cannot be fulfilled on {resource_name(kind)} "{name_of(item)}": the object has '
                    "been modified; please apply your changes to the latest version and try again",
                )
        if part == "status":
            item = copied(live) | {"status": item.get("status", {})}
        elif part != "all":
            if self._has_status_subresource(kind):
                item = _without(item, "status") | {key: live[key] for key in ("status",) if key in live}
            item = self._conformed(kind, item)
            self._admit(item, live)
        kept = {key: live["metadata"][key] for key in _SET_BY_SERVER if key in live["metadata"]}
        item["metadata"] = kept | item["metadata"] if part == "all" else item["metadata"] | kept
        item = _tidied(item)
        if "generation" in kept and _without(item, "metadata", "status") != _without(
            live, "metadata", "status"
        ):
            item["metadata"]["generation"] = kept["generation"] + 1
        if dry_run or item == live:
            return item
        if part != "all" and "deletionTimestamp" in kept and not item["metadata"].get("finalizers"):
            return self._remove(kind, item)
        return self._commit("MODIFIED", kind, item)

    def apply(self, kind, manifest, manager, *, dry_run=False):
        """Carry out a forced server-side apply."""
        if live := self.find(kind, name_of(manifest), namespace_of(manifest)):
            previous = self._applied.get((uid_of(live), manager), {})
            item = self.update(kind, patches.apply_patch(live, manifest, previous), dry_run=dry_run)
        else:
            item = self.create(kind, manifest, dry_run=dry_run)
        if not dry_run:
            self._applied[uid_of(item), manager] = copied(manifest)
        return item

    def delete(self, kind, name, namespace=None, *, preconditions=None, dry_run=False):
        """Remove an object with all that it owns or contains. One with a finalizer is only marked."""
        live = self.get(kind, name, namespace)
        for key, wanted in (preconditions or {}).items():
            if wanted not in (None, live["metadata"][key]):
                message = f'Operation cannot be fulfilled on {kind.kind} "{name}": Precondition failed: {key}'
                raise Refusal(409, message)
        if dry_run:
            return live
        if live["metadata"].get("finalizers"):
            return self.update(
                kind, live | {"metadata": {"deletionTimestamp": now()} | live["metadata"]}, part="all"
            )
        return self._remove(kind, live)

    def _remove(self, kind, item):
        dependents = [
            (each, other)
            for each in self.kinds()
            for other in self._objects[resource_name(each)].values()
            if any(owner["uid"] == uid_of(item) for owner in other["metadata"].get("ownerReferences", ()))
            or (kind == kinds.NAMESPACE and namespace_of(other) == name_of(item))
            or (kind == kinds.CRD and resource_name(each) == name_of(item))
        ]
        removed = self._commit("DELETED", kind, item)
        for each, other in dependents:
            if self.find(each, name_of(other), namespace_of(other)):
                self.delete(each, name_of(other), namespace_of(other))
        return removed

    def _commit(self, change, kind, item):
        self.version += 1
        item = item | {"metadata": item["metadata"] | {"resourceVersion": str(self.version)}}
        items, key = self._objects[resource_name(kind)], (namespace_of(item), name_of(item))
        if change == "DELETED":
            del items[key]
        else:
            items[key] = item
        for scope in (key, (key[0], ""), ("", "")):
            self._changed_at[resource_name(kind), *scope] = self.version
        self.events.append((self.version, change, resource_name(kind), item))
        return item

    def _conformed(self, kind, item):
        """Return a custom resource with its schema's defaults, and without the fields that the schema lacks."""
        for version in dig(self.find(kinds.CRD, resource_name(kind)), "spec.versions", []):
            if kind.api_version.endswith(f"/{version['name']}"):
                head = {key: item[key] for key in ("apiVersion", "kind", "metadata")}
                return _conformed(item, version["schema"]["openAPIV3Schema"]) | head
        return item

    def _admit(self, item, old):
        for review in self.admission:
            review(item, old)

    def _has_status_subresource(self, kind):
        crd = self.find(kinds.CRD, resource_name(kind))
        return not crd or any(
            dig(each, "subresources.status") is not None for each in crd["spec"]["versions"]
        )


def _conformed(value, schema):
    if isinstance(value, list):
        return [_conformed(each, schema["items"]) for each in value] if "items" in schema else value
    if not isinstance(value, dict):
        return value
    known = schema.get("properties", {})
    is_open = schema.get("x-kubernetes-preserve-unknown-fields") or "additionalProperties" in schema
    return {key: field["default"] for key, field in known.items() if "default" in field} | {
        key: _conformed(each, known[key]) if key in known else each
        for key, each in value.items()
        if key in known or is_open
    }


def _without(item, *keys):
    return {key: value for key, value in item.items() if key not in keys}


def _tidied(item):
    """Return the object without the empty fields of its metadata, which the API server leaves out."""
    metadata = {key: value for key, value in item["metadata"].items() if value not in (None, "", [], {})}
    return item | {"metadata": metadata}
