"""The client for one cluster, with a method for each verb of the Kubernetes API."""

from __future__ import annotations

import builtins
import json
import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, Self

from aliquot.errors import ClusterError
from aliquot.kube import paging
from aliquot.kube.connection import Credentials
from aliquot.kube.failures import ApiError, UnreachableError
from aliquot.kube.kinds import ACCESS_REVIEW, KNOWN, LEASE, NODE, POD, Kind, api_root
from aliquot.kube.retry import RetryPolicy
from aliquot.kube.transport import Request, Transport
from aliquot.util.objects import is_deleting
from aliquot.util.trees import Tree

FIELD_MANAGER = "aliquot"
PAGE_SIZE = 500
MAX_LIST_ATTEMPTS = 4
_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"

Keep = Callable[[Tree], Tree | None]
"""Returns the part of a listed object to keep, or None. It runs as each page comes, and so bounds a list's memory.

If a list has to start over, it gets the same objects again."""


class UnknownKindError(ClusterError):
    """The cluster does not serve this kind: its CRD is not installed."""


class Cluster:
    """A client for the cluster of one named kubeconfig context. Threads may share it.

    Every method retries transient failures, and raises UnreachableError if they outlast `retry_policy`.
    """

    def __init__(
        self, context: str, kubeconfig: Path | None = None, retry_policy: RetryPolicy | None = None
    ) -> None:
        self.retry_policy = retry_policy or RetryPolicy()
        self._transport = Transport(partial(_load_credentials, context, kubeconfig), self.retry_policy)
        self._kinds = dict(KNOWN)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def now(self) -> datetime:
        """Return the time by the API server's clock, as of its last answer. It may be up to a second behind."""
        return self._transport.now()

    def pinned_kubeconfig(self) -> AbstractContextManager[dict[str, str]]:
        """Yield the environment in which Helm reaches this very server, whatever the kubeconfig says by then."""
        context = self._transport.context
        assert context
        return context.pinned()

    def read(self, path: str, **query: object) -> Any:
        """Return the JSON at any path, such as `/version`."""
        return self._transport.json(Request("GET", path, query))

    def get(self, kind: Kind, name: str, namespace: str | None = None) -> Tree | None:
        """Return an object, or None if it or its kind does not exist."""
        try:
            found: Tree = self.read(kind.path(namespace, name))
        except ApiError as error:
            if error.status == 404:
                return None
            raise
        return found

    def list(
        self,
        kind: Kind,
        namespace: str | None = None,
        *,
        labels: str | None = None,
        fields: str | None = None,
        metadata_only: bool = False,
        keep: Keep | None = None,
    ) -> builtins.list[Tree]:
        """Return the matching objects, or none if the kind does not exist."""
        return self.snapshot(
            kind, namespace, labels=labels, fields=fields, metadata_only=metadata_only, keep=keep
        )[0]

    def snapshot(
        self,
        kind: Kind,
        namespace: str | None = None,
        *,
        labels: str | None = None,
        fields: str | None = None,
        metadata_only: bool = False,
        keep: Keep | None = None,
    ) -> tuple[builtins.list[Tree], str]:
        """Return the matching objects, read page by page, and the resource version to watch from."""
        query: dict[str, object] = {"labelSelector": labels, "fieldSelector": fields, "limit": PAGE_SIZE}
        headers = {"Accept": _METADATA_ONLY} if metadata_only else {}
        request = Request("GET", kind.path(namespace), query, headers=headers)
        for _ in range(MAX_LIST_ATTEMPTS):
            if (listed := self._read_pages(kind, request, keep)) is not None:
                return listed
        raise UnreachableError(
            f"the list of {kind.plural} expired {MAX_LIST_ATTEMPTS} times before its last page. Run again."
        )

    def watch(
        self,
        kind: Kind,
        namespace: str | None = None,
        *,
        seconds: float,
        since: str | None = None,
        labels: str | None = None,
        fields: str | None = None,
    ) -> Iterator[tuple[str, Tree]]:
        """Yield (type, object) events for at most `seconds`. Without `since`, existing objects come first as ADDED.

        It may end early, when the connection drops or `since` has expired: take a new snapshot then.
        """
        query = {
            "watch": "true",
            "labelSelector": labels,
            "fieldSelector": fields,
            "resourceVersion": since or None,
            "timeoutSeconds": max(1, math.ceil(seconds)),
        }
        try:
            for line in self._transport.lines(Request("GET", kind.path(namespace), query), seconds + 5):
                event = json.loads(line)
                if event["type"] == "ERROR":
                    return
                yield event["type"], event["object"]
        except ApiError as error:
            if error.status != 410:
                raise

    def create(self, manifest: Tree, *, dry_run: bool = False) -> Tree:
        """Create an object and return it. After a lost response, an existing object of its name counts as ours."""
        kind = self.kind_of(manifest)
        name, namespace = (manifest.get("metadata", {}).get(key) for key in ("name", "namespace"))
        find_stored = partial(self._get_or_list, kind, name, namespace) if name and not dry_run else None
        return self._write("POST", kind.path(namespace), manifest, "application/json", dry_run, find_stored)

    def try_create(self, manifest: Tree, *, strict: bool = False) -> tuple[Tree, builtins.list[str]]:
        """Return the object that a create would store, and the server's warnings. `strict` refuses unknown fields."""
        query = {"dryRun": "All", "fieldValidation": "Strict" if strict else "Warn"}
        path = self.kind_of(manifest).path(manifest["metadata"].get("namespace"))
        return self._transport.json_and_warnings(Request("POST", path, query, manifest))

    def replace(self, manifest: Tree) -> Tree:
        """Write an object back and return it, or raise ApiError 409 if it changed since it was read."""
        path = self._path_of(manifest)
        find_stored = partial(self._read_if_written, path, manifest)
        return self._write("PUT", path, manifest, "application/json", False, find_stored)

    def apply(self, manifest: Tree, *, dry_run: bool = False) -> Tree:
        """Apply a manifest on the server side, taking over the fields that the manifest sets."""
        path = self._path_of(manifest)
        return self._write("PATCH", path, manifest, "application/apply-patch+yaml", dry_run, force="true")

    def patch(
        self,
        kind: Kind,
        name: str,
        changes: Tree,
        namespace: str | None = None,
        *,
        dry_run: bool = False,
        strategic: bool = False,
        subresource: str | None = None,
    ) -> Tree:
        """Send a JSON merge patch and return the object. A `strategic` one merges a built-in kind's lists by key."""
        content_type = f"application/{'strategic-' if strategic else ''}merge-patch+json"
        path, is_conditional = kind.path(namespace, name), "resourceVersion" in changes.get("metadata", {})
        find_stored = partial(self._read_if_written, path, changes) if is_conditional else None
        path = f"{path}/{subresource}" if subresource else path
        return self._write("PATCH", path, changes, content_type, dry_run, find_stored)

    def delete(
        self,
        kind: Kind,
        name: str,
        namespace: str | None = None,
        *,
        grace_seconds: int | None = None,
        uid: str | None = None,
    ) -> bool:
        """Request an object's deletion. Return False if it was already gone, or is no longer the one with `uid`."""
        options = {
            "propagationPolicy": "Background",
            "gracePeriodSeconds": grace_seconds,
            "preconditions": {"uid": uid} if uid else None,
        }
        request = Request("DELETE", kind.path(namespace, name), body=options)
        return self._remove(request, kind, name, namespace, uid)

    def evict(self, pod: Tree) -> None:
        """Evict the pod with this UID, or raise ApiError 429 if a disruption budget forbids it."""
        name, namespace, uid = (pod["metadata"][key] for key in ("name", "namespace", "uid"))
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": name, "namespace": namespace},
            "deleteOptions": {"preconditions": {"uid": uid}},
        }
        request = Request("POST", f"{POD.path(namespace, name)}/eviction", body=eviction)
        self._remove(request, POD, name, namespace, uid)

    def logs(
        self,
        pod: str,
        namespace: str,
        *,
        container: str | None = None,
        tail: int | None = None,
        previous: bool = False,
    ) -> str:
        """Return a container's log, or its last `tail` lines. `previous` reads that of the run before."""
        query = {"container": container, "tailLines": tail, "previous": "true" if previous else None}
        return self._transport.text(
            Request("GET", f"{POD.path(namespace, pod)}/log", query, needs_kubelet=True)
        )

    def through_proxy(self, pod: str, namespace: str, port: int, path: str) -> str:
        """Return what a pod serves over HTTP, fetched by the API server."""
        return self._transport.text(Request("GET", f"{POD.path(namespace, pod)}:{port}/proxy{path}"))

    def follow_logs(
        self, pod: str, namespace: str, *, seconds: float, container: str | None = None
    ) -> Iterator[str]:
        """Yield a log from its first line, until the container ends, the stream drops or is silent for `seconds`."""
        query = {"container": container, "follow": "true"}
        request = Request("GET", f"{POD.path(namespace, pod)}/log", query, needs_kubelet=True)
        for line in self._transport.lines(request, seconds):
            yield line.decode(errors="replace")

    def may(self, verb: str, group: str, resource: str, namespace: str | None = None) -> bool:
        """Return whether this user has a permission. The review is not stored."""
        resource, _, part = resource.partition("/")
        attributes = {
            "verb": verb,
            "group": group,
            "resource": resource,
            "subresource": part,
            "namespace": namespace,
        }
        review = {
            "apiVersion": ACCESS_REVIEW.api_version,
            "kind": ACCESS_REVIEW.kind,
            "spec": {"resourceAttributes": attributes},
        }
        return bool(self.create(review)["status"]["allowed"])

    def kind_of(self, manifest: Tree) -> Kind:
        """Return a manifest's Kind, by API discovery if it is not in `kinds`."""
        key = api_version, name = manifest["apiVersion"], manifest["kind"]
        if key not in self._kinds:
            try:
                served = self.read(api_root(api_version))["resources"]
            except ApiError as error:
                if error.status != 404:
                    raise
                served = []
            for entry in served:
                if "/" not in entry["name"]:
                    kind = Kind(api_version, entry["kind"], entry["name"], entry["namespaced"])
                    self._kinds[api_version, kind.kind] = kind
        if key not in self._kinds:
            raise UnknownKindError(f"the cluster does not serve {name} in {api_version}")
        return self._kinds[key]

    def _path_of(self, manifest: Tree) -> str:
        metadata = manifest["metadata"]
        return self.kind_of(manifest).path(metadata.get("namespace"), metadata["name"])

    def _read_pages(
        self, kind: Kind, request: Request, keep: Keep | None
    ) -> tuple[builtins.list[Tree], str] | None:
        """Return a list's objects and resource version, or None if it expired between two pages."""
        items: builtins.list[Tree] = []
        version = None
        pages = paging.pages(self._transport, request, skips_managed_fields=kind in (POD, NODE))
        try:
            with closing(pages):
                for page in pages:
                    version = page["metadata"].get("resourceVersion", "")
                    items += _kept_of(page.pop("items", None) or [], kind, keep)
        except ApiError as error:
            if version is not None and error.status in (404, 410):
                return None
            if error.status != 404:
                raise
        return items, version or ""

    def _get_or_list(self, kind: Kind, name: str, namespace: str | None) -> Tree | None:
        """Return an object or None, also under a role that allows `list` and not `get`."""
        try:
            return self.get(kind, name, namespace)
        except ApiError as error:
            if error.status != 403:
                raise
        return next(iter(self.list(kind, namespace, fields=f"metadata.name={name}")), None)

    def _read_if_written(self, path: str, written: Tree) -> Tree | None:
        """Return the object if it already holds a conditional write, which would conflict if it were sent again."""
        metadata = {
            key: written["metadata"][key] for key in ("labels", "annotations") if key in written["metadata"]
        }
        live: Tree = self.read(path)
        return live if _contains(live, written | {"metadata": metadata}) else None

    def _remove(
        self, request: Request, kind: Kind, name: str, namespace: str | None, uid: str | None
    ) -> bool:
        def find_stored() -> bool | None:
            found = self._get_or_list(kind, name, namespace)
            is_untouched = found and not is_deleting(found) and uid in (None, found["metadata"]["uid"])
            return None if is_untouched else True

        try:
            self._transport.json(request, find_stored)
        except ApiError as error:
            if error.status == 404 or (uid and error.status == 409):
                return False
            raise
        return True

    def _write(
        self,
        method: str,
        path: str,
        body: Tree,
        content_type: str,
        dry_run: bool,
        find_stored: Callable[[], Tree | None] | None = None,
        **query: str,
    ) -> Tree:
        options = {"fieldManager": FIELD_MANAGER, "dryRun": "All" if dry_run else None, **query}
        request = Request(method, path, options, body, {"Content-Type": content_type})
        written: Tree = self._transport.json(request, find_stored)
        return written


def _kept_of(listed: builtins.list[Tree], kind: Kind, keep: Keep | None) -> Iterator[Tree]:
    """Yield what is kept of each object of a page, and empty the page."""
    listed.reverse()
    while listed:
        item = listed.pop()  # Freeing it now, while it is in the CPU's cache, is faster than with its page.
        if kind != LEASE:  # They have the only time on a Lease that the API server's clock gave.
            item["metadata"].pop("managedFields", None)
        item["apiVersion"], item["kind"] = kind.api_version, kind.kind
        if kept := keep(item) if keep else item:
            yield kept


def _load_credentials(context: str, kubeconfig: Path | None) -> Credentials:
    # The kubernetes package takes 0.35 s to import, which a command that sends no request should not pay.
    from aliquot.kube.credentials import load_credentials

    return load_credentials(context, kubeconfig)


def _contains(live: object, written: object) -> bool:
    """Return whether every field of `written` has that value in `live`."""
    if not isinstance(written, dict):
        return live == written
    fields = live if isinstance(live, dict) else {}
    return all(_contains(fields.get(key), value) for key, value in written.items())
