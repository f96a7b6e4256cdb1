"""The Kubernetes API over a Store: paths, discovery, lists, subresources and authorization."""

import base64
import json
import re
from dataclasses import dataclass, field
from fnmatch import fnmatch
from typing import NamedTuple

from aliquot.kube import kinds
from aliquot.kube.kinds import Kind
from aliquot.util.trees import dig
from aliquot_lab.kube.objects import name_of, namespace_of
from aliquot_lab.kube.selectors import selects
from tests.memory_cluster import patches, selectors
from tests.memory_cluster.store import BUILT_IN, Refusal, resource_name

USER = "lab-admin"
_PATH = re.compile(
    r"/(?:api/(?P<core>v1)|apis/(?P<group>[^/]+/[^/]+))(?:/namespaces/(?P<namespace>[^/]+)(?=/(?!status$)))?"
    r"/(?P<plural>[^/]+)(?:/(?P<name>[^/]+)(?:/(?P<part>.+))?)?"
)
_VERBS = {"POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}


class NotServed(Exception):
    """Nothing is served at a path. The API server says so in plain text, and not with a Status."""


class Call(NamedTuple):
    """One request for a resource, in the terms of RBAC. The resource is such as `pods/eviction` or `jobs.batch`."""

    verb: str
    resource: str
    namespace: str
    name: str
    dry_run: bool = False

    @property
    def is_write(self):
        is_read = self.verb in ("get", "list", "watch") or self.resource == resource_name(kinds.ACCESS_REVIEW)
        return not (is_read or self.dry_run)


@dataclass
class Request:
    method: str
    path: str
    query: dict = field(default_factory=dict)
    body: dict | None = None
    content_type: str = ""
    accept: str = ""


class Watch(NamedTuple):
    """The answer to a watch: the first events, and which later ones to send."""

    first: list
    since: int
    resource: str
    matches: object


class Api:
    """Answers requests, and holds what a test can set about the API server itself."""

    def __init__(self, store):
        self.store = store
        self.git_version = "v1.34.3"
        self.calls = []
        self.denied = []
        """Patterns of (verb, resource, namespace), in which `*` matches anything."""
        self.granted = [("*", "*", "*")]
        """The patterns of what the user may do, unless it is denied."""
        self.pod_pages = {}
        """The text of a pod's `log`, or of a path behind its `proxy`, by (namespace, pod, subresource)."""

    def answer(self, request, *, is_user=True):
        """Return JSON data, text or a Watch, or raise Refusal or NotServed. Only a user is logged and authorized."""
        if not (path := _PATH.fullmatch(request.path)):
            return self._discovery(request.path)
        wanted = path["core"] or path["group"], path["plural"]
        kind = next((each for each in self.store.kinds() if (each.api_version, each.plural) == wanted), None)
        if kind is None:
            raise NotServed
        namespace, name, part = path["namespace"] or "", path["name"] or "", path["part"] or ""
        is_watch = request.query.get("watch") in ("true", "1")
        verb = _VERBS.get(request.method) or ("watch" if is_watch else "get" if name else "list")
        resource = "/".join(filter(None, (resource_name(kind), part.partition("/")[0])))
        dry_run = "dryRun" in request.query or bool(dig(request.body, "dryRun"))
        call = Call(verb, resource, namespace, name or dig(request.body, "metadata.name", ""), dry_run)
        if kind == kinds.ACCESS_REVIEW:
            return request.body | {
                "status": {"allowed": self._review(request.body["spec"]["resourceAttributes"])}
            }
        if is_user:
            self.calls.append(call)
            self._authorize(call, kind)
        if verb in ("list", "watch"):
            return self._list(kind, call, request)
        if part not in ("", "status"):
            return self._pod_subresource(call, part, request)
        return self._object(kind, call, part, request)

    def _object(self, kind, call, part, request):
        store, body, options = self.store, request.body, {"dry_run": call.dry_run}
        if call.verb == "get":
            return store.get(kind, call.name, call.namespace)
        if call.verb == "delete":
            return store.delete(
                kind, call.name, call.namespace, preconditions=dig(body, "preconditions"), **options
            )
        identity = {"apiVersion": kind.api_version, "kind": kind.kind}
        body = identity | body | {"metadata": body.get("metadata", {}) | {"namespace": call.namespace}}
        if call.verb == "create":
            return store.create(kind, body, **options)
        if "apply-patch" in request.content_type:
            return store.apply(kind, body, request.query["fieldManager"], **options)
        if call.verb == "patch":
            is_strategic = "strategic" in request.content_type
            if is_strategic and kind not in BUILT_IN:
                raise Refusal(415, "the body of the request was in an unknown format", "UnsupportedMediaType")
            patch = patches.strategic_patch if is_strategic else patches.merge_patch
            body = patch(store.get(kind, call.name, call.namespace), body)
        return store.update(kind, body, part=part, **options)

    def _list(self, kind, call, request):
        query = request.query
        try:
            selected = selectors.matcher(kind.kind, query.get("labelSelector"), query.get("fieldSelector"))
        except ValueError as error:
            raise Refusal(400, str(error)) from None

        def matches(item):
            return call.namespace in ("", namespace_of(item)) and selected(item)

        items = list(filter(matches, self.store.all(kind)))
        metadata = {"resourceVersion": str(self.store.version)}
        if call.verb == "watch":
            first = [("ADDED", item) for item in items]
            if query.get("sendInitialEvents") == "true":
                end = metadata | {"annotations": {"k8s.io/initial-events-end": "true"}}
                first.append(
                    ("BOOKMARK", {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": end})
                )
            elif since := int(query.get("resourceVersion") or 0):
                return Watch([], since, call.resource, matches)
            return Watch(first, self.store.version, call.resource, matches)
        if token := query.get("continue"):
            last = json.loads(base64.urlsafe_b64decode(token))
            items = [item for item in items if [namespace_of(item), name_of(item)] > last]
        if 0 < (limit := int(query.get("limit", 0))) < len(items):
            items = items[:limit]
            last = json.dumps([namespace_of(items[-1]), name_of(items[-1])])
            metadata["continue"] = base64.urlsafe_b64encode(last.encode()).decode()
        if "as=PartialObjectMetadata" in request.accept:
            kind = Kind("meta.k8s.io/v1", "PartialObjectMetadata", "", False)
            items = [
                {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": i["metadata"]} for i in items
            ]
        return {
            "apiVersion": kind.api_version,
            "kind": f"{kind.kind}List",
            "metadata": metadata,
            "items": items,
        }

    def _pod_subresource(self, call, part, request):
        pod = self.store.get(kinds.POD, call.name.partition(":")[0], call.namespace)
        if part != "eviction":
            return self.pod_pages.get((call.namespace, name_of(pod), part), "")
        for budget in self.store.all(kinds.DISRUPTION_BUDGET, call.namespace):
            is_covered = dig(pod, "status.phase") == "Running" and selects(budget["spec"]["selector"], pod)
            if is_covered and not dig(budget, "status.disruptionsAllowed"):
                message = "Cannot evict pod as it would violate the pod's disruption budget."
                raise Refusal(429, message, "TooManyRequests")
        preconditions = dig(request.body, "deleteOptions.preconditions")
        self.store.delete(
            kinds.POD, call.name, call.namespace, preconditions=preconditions, dry_run=call.dry_run
        )
        return {"apiVersion": "v1", "kind": "Status", "status": "Success", "code": 201}

    def _is_denied(self, *wanted):
        """Return whether a request is denied. A review of `*` asks for everything, so any denial applies to it."""
        return not any(all(map(fnmatch, wanted, patterns)) for patterns in self.granted) or any(
            all(
                part in ("*", "") or fnmatch(part, pattern)
                for part, pattern in zip(wanted, patterns, strict=True)
            )
            for patterns in self.denied
        )

    def _review(self, attributes):
        verb, plural, group, part, namespace = (
            attributes.get(key) or "" for key in ("verb", "resource", "group", "subresource", "namespace")
        )
        resource = plural if group in ("", "*") else f"{plural}.{group}"
        return not self._is_denied(verb, f"{resource}/{part}" if part else resource, namespace)

    def _authorize(self, call, kind):
        if self._is_denied(call.verb, call.resource, call.namespace):
            subject = resource_name(kind) + (f' "{call.name}"' if call.name and call.verb != "create" else "")
            resource = call.resource.replace(resource_name(kind), kind.plural)
            scope = f'in the namespace "{call.namespace}"' if call.namespace else "at the cluster scope"
            raise Refusal(
                403,
                f'{subject} is forbidden: User "{USER}" cannot {call.verb} resource "{resource}" '
                f'in API group "{kind.group}" {scope}',
            )

    def _discovery(self, path):
        served = self.store.kinds()
        versions = list(dict.fromkeys(kind.api_version for kind in served))
        if path == "/version":
            major, minor, *_ = self.git_version.removeprefix("v").split(".")
            return {"major": major, "minor": minor, "gitVersion": self.git_version}
        if path in ("/readyz", "/healthz", "/livez"):
            return "ok"
        if path == "/api":
            return {"kind": "APIVersions", "versions": ["v1"]}
        if path == "/apis":
            groups = {}
            for version in versions:
                if group := version.rpartition("/")[0]:
                    entry = {"groupVersion": version, "version": version.rpartition("/")[2]}
                    groups.setdefault(group, {"name": group, "versions": [], "preferredVersion": entry})
                    groups[group]["versions"].append(entry)
            return {"kind": "APIGroupList", "apiVersion": "v1", "groups": list(groups.values())}
        roots = {kinds.api_root(version): version for version in versions}
        if path == "/openapi/v3":
            return {"paths": {root[1:]: {"serverRelativeURL": path + root} for root in roots}}
        if not (version := roots.get(path.removeprefix("/openapi/v3"))):
            raise NotServed
        members = [kind for kind in served if kind.api_version == version]
        if path.startswith("/openapi/"):
            return _openapi(members)
        verbs = ["create", "delete", "get", "list", "patch", "update", "watch"]
        resources = [
            {
                "name": kind.plural,
                "singularName": "",
                "kind": kind.kind,
                "namespaced": kind.namespaced,
                "verbs": verbs,
            }
            for kind in members
        ]
        return {
            "kind": "APIResourceList",
            "apiVersion": "v1",
            "groupVersion": version,
            "resources": resources,
        }


def _openapi(members):
    """Return just enough of a schema for Helm to leave the validation of these kinds to the server."""

    def operation(kind):
        identity = {"group": kind.group, "version": kind.api_version.rpartition("/")[2], "kind": kind.kind}
        return {
            "x-kubernetes-group-version-kind": identity,
            "parameters": [{"name": "fieldValidation", "in": "query"}],
        }

    paths = {kind.path(name="name"): {"patch": operation(kind)} for kind in members}
    return {"openapi": "3.0.0", "info": {"title": "Kubernetes", "version": "1"}, "paths": paths}
