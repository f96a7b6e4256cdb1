"""The verbs of the Kubernetes API."""

from __future__ import annotations

import builtins
import json
import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, Self

from aliquot.errors import ClusterError
from aliquot.kube import paging
from aliquot.kube.connection import Credentials
from aliquot.kube.failures import ApiError, UnreachableError
from aliquot.kube.kinds import ACCESS_REVIEW, KNOWN, POD, Kind, api_root
from aliquot.kube.retry import RetryPolicy
from aliquot.kube.transport import Request, Transport
from aliquot.util.trees import Tree

FIELD_MANAGER = "aliquot"
PAGE_SIZE = 500
MOST_LISTINGS = 4
_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"

Keep = Callable[[Tree], Tree | None]
"""What to hold of a listed object, if anything. It sees each page as it comes, and so bounds a list's memory.

A list that has to start over shows it the same objects again."""


class UnknownKindError(ClusterError):
    """The cluster does not serve this kind: its CRD is not installed."""


class Cluster:
    """One cluster, reached through a named kubeconfig context. Safe to share between threads.

    Every verb rides out the server's troubles, and raises UnreachableError if they outlast `patience`.
    """

    def __init__(
        self, context: str, kubeconfig: Path | None = None, patience: RetryPolicy | None = None
    ) -> None:
        self.retry_policy = self.patience = patience or RetryPolicy()
        self._transport = Transport(partial(_load_credentials, context, kubeconfig), self.retry_policy)
        self._kinds = dict(KNOWN)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def read(self, path: str, **query: object) -> Any:
        """The JSON at any path, such as `/version`."""
        return self._transport.json(Request("GET", path, query))

    def get(self, kind: Kind, name: str, namespace: str | None = None) -> Tree | None:
        """An object, or None if it or its kind does not exist."""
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
        """The matching objects; none if the kind does not exist."""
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
        """The matching objects, read page by page, and the resource version to watch from."""
        query: dict[str, object] = {"labelSelector": labels, "fieldSelector": fields, "limit": PAGE_SIZE}
        headers = {"Accept": _METADATA_ONLY} if metadata_only else {}
        request = Request("GET", kind.path(namespace), query, headers=headers)
        for _ in range(MOST_LISTINGS):
            if (whole := self._listing(kind, request, keep)) is not None:
                return whole
        raise UnreachableError(
            f"the list of {kind.plural} expired {MOST_LISTINGS} times before its last page. Run again."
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
        """Events as (type, object), for at most `seconds`. Without `since`, existing objects come first as ADDED.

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
        """If the answer is lost, an object of this name counts as ours. One with no name is just sent again."""
        kind = self.kind_of(manifest)
        name, namespace = (manifest.get("metadata", {}).get(key) for key in ("name", "namespace"))
        recall = partial(self._look_up, kind, name, namespace) if name and not dry_run else None
        return self._write("POST", kind.path(namespace), manifest, "application/json", dry_run, recall)

    def replace(self, manifest: Tree) -> Tree:
        """Write an object back; ApiError 409 if it changed since it was read."""
        path = self._path_of(manifest)
        return self._write(
            "PUT", path, manifest, "application/json", False, partial(self._showing, path, manifest)
        )

    def apply(self, manifest: Tree, *, dry_run: bool = False) -> Tree:
        """Server-side apply, taking over the fields that the manifest sets."""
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
    ) -> Tree:
        """A JSON merge patch, or for built-in kinds a strategic one, which merges lists by key."""
        content_type = f"application/{'strategic-' if strategic else ''}merge-patch+json"
        path, is_conditional = kind.path(namespace, name), "resourceVersion" in changes.get("metadata", {})
        recall = partial(self._showing, path, changes) if is_conditional else None
        return self._write("PATCH", path, changes, content_type, dry_run, recall)

    def delete(
        self,
        kind: Kind,
        name: str,
        namespace: str | None = None,
        *,
        grace_seconds: int | None = None,
        uid: str | None = None,
    ) -> bool:
        """Ask for deletion. False if the object was already gone, or is no longer the one with this `uid`."""
        options = {
            "propagationPolicy": "Background",
            "gracePeriodSeconds": grace_seconds,
            "preconditions": {"uid": uid} if uid else None,
        }
        return self._remove(
            Request("DELETE", kind.path(namespace, name), body=options), kind, name, namespace, uid
        )

    def evict(self, pod: Tree) -> None:
        """Delete this very pod within its disruption budgets; ApiError 429 if they have no room."""
        name, namespace, uid = (pod["metadata"][key] for key in ("name", "namespace", "uid"))
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": name, "namespace": namespace},
            "deleteOptions": {"preconditions": {"uid": uid}},
        }
        request = Request("POST", f"{POD.path(namespace, name)}/eviction", body=eviction)
        self._remove(request, POD, name, namespace, uid)

    def logs(self, pod: str, namespace: str, *, container: str | None = None, tail: int | None = None) -> str:
        query = {"container": container, "tailLines": tail}
        return self._transport.text(Request("GET", f"{POD.path(namespace, pod)}/log", query))

    def through_proxy(self, pod: str, namespace: str, port: int, path: str) -> str:
        """What a pod serves over HTTP, fetched by the API server."""
        return self._transport.text(Request("GET", f"{POD.path(namespace, pod)}:{port}/proxy{path}"))

    def follow_logs(
        self, pod: str, namespace: str, *, seconds: float, container: str | None = None
    ) -> Iterator[str]:
        """A log's lines from its start, until the container ends, the stream drops or it is silent for `seconds`."""
        query = {"container": container, "follow": "true"}
        for line in self._transport.lines(Request("GET", f"{POD.path(namespace, pod)}/log", query), seconds):
            yield line.decode(errors="replace")

    def may(self, verb: str, group: str, resource: str, namespace: str | None = None) -> bool:
        """Whether this user has a permission. The review is not stored."""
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
        """Where a manifest's kind is served, by discovery if it is not one of ours."""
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

    def _listing(
        self, kind: Kind, request: Request, keep: Keep | None
    ) -> tuple[builtins.list[Tree], str] | None:
        """None if the list broke off between two pages."""
        items: builtins.list[Tree] = []
        version = None
        try:
            for page in paging.pages(self._transport, request):
                version = page["metadata"].get("resourceVersion", "")
                for item in page.pop("items", None) or []:
                    item["metadata"].pop("managedFields", None)
                    item |= {"apiVersion": kind.api_version, "kind": kind.kind}
                    if kept := keep(item) if keep else item:
                        items.append(kept)
        except ApiError as error:
            if version is not None and error.status in (404, 410):
                return None
            if error.status != 404:
                raise
        return items, version or ""

    def _look_up(self, kind: Kind, name: str, namespace: str | None) -> Tree | None:
        """A narrow role may allow `list` and not `get`."""
        try:
            return self.get(kind, name, namespace)
        except ApiError as error:
            if error.status != 403:
                raise
        return next(iter(self.list(kind, namespace, fields=f"metadata.name={name}")), None)

    def _showing(self, path: str, written: Tree) -> Tree | None:
        """The object, if it is as a write would have left it. Sent again, that write would conflict with itself."""
        marks = {
            key: written["metadata"][key] for key in ("labels", "annotations") if key in written["metadata"]
        }
        live: Tree = self.read(path)
        return live if _shows(live, written | {"metadata": marks}) else None

    def _remove(
        self, request: Request, kind: Kind, name: str, namespace: str | None, uid: str | None
    ) -> bool:
        def recall() -> bool | None:
            found = self._look_up(kind, name, namespace)
            if (
                found
                and "deletionTimestamp" not in found["metadata"]
                and uid in (None, found["metadata"]["uid"])
            ):
                return None
            return True

        try:
            self._transport.json(request, recall)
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
        recall: Callable[[], Tree | None] | None = None,
        **query: str,
    ) -> Tree:
        options = {"fieldManager": FIELD_MANAGER, "dryRun": "All" if dry_run else None, **query}
        request = Request(method, path, options, body, {"Content-Type": content_type})
        written: Tree = self._transport.json(request, recall)
        return written


def _load_credentials(context: str, kubeconfig: Path | None) -> Credentials:
    # The kubernetes package takes 0.35 s to import, which a command that sends no request should not pay.
    from aliquot.kube.credentials import load_credentials

    return load_credentials(context, kubeconfig)


def _shows(live: object, written: object) -> bool:
    if not isinstance(written, dict):
        return live == written
    fields = live if isinstance(live, dict) else {}
    return all(_shows(fields.get(key), value) for key, value in written.items())
