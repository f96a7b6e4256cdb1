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
from aliquot.kube.credentials import load_credentials
from aliquot.kube.kinds import ACCESS_REVIEW, KNOWN, POD, Kind, api_root
from aliquot.kube.transport import ApiError, Transport
from aliquot.trees import Tree

FIELD_MANAGER = "aliquot"
PAGE_SIZE = 500
_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"

Keep = Callable[[Tree], Tree | None]
"""What to hold of a listed object, if anything. It sees each page as it comes, and so bounds a list's memory."""


class UnknownKindError(ClusterError):
    """The cluster does not serve this kind: its CRD is not installed."""


class Cluster:
    """One cluster, reached through a named kubeconfig context. Safe to share between threads."""

    def __init__(self, context: str, kubeconfig: Path | None = None) -> None:
        self._transport = Transport(partial(load_credentials, context, kubeconfig))
        self._kinds = dict(KNOWN)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def read(self, path: str, **query: object) -> Any:
        """The JSON at any path, such as `/version`."""
        return self._transport.request("GET", path, query).json()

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
        items: builtins.list[Tree] = []
        while True:
            try:
                page = self._transport.request("GET", kind.path(namespace), query, headers=headers).json()
            except ApiError as error:
                if error.status == 404:
                    return [], ""
                if error.status != 410 or not query.pop("continue", None):
                    raise
                items, query["limit"] = [], None  # the pages expired: read the list in one piece
                continue
            for item in page.get("items") or []:
                item["metadata"].pop("managedFields", None)
                item |= {"apiVersion": kind.api_version, "kind": kind.kind}
                if kept := keep(item) if keep else item:
                    items.append(kept)
            query["continue"] = page["metadata"].get("continue")
            if not query["continue"]:
                return items, page["metadata"].get("resourceVersion", "")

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
        for line in self._transport.lines(kind.path(namespace), query, seconds + 5):
            event = json.loads(line)
            if event["type"] == "ERROR":
                return
            yield event["type"], event["object"]

    def create(self, manifest: Tree, *, dry_run: bool = False) -> Tree:
        path = self.kind_of(manifest).path(manifest.get("metadata", {}).get("namespace"))
        return self._write("POST", path, manifest, "application/json", dry_run)

    def replace(self, manifest: Tree) -> Tree:
        """Write an object back; ApiError 409 if it changed since it was read."""
        return self._write("PUT", self._path_of(manifest), manifest, "application/json", dry_run=False)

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
        return self._write("PATCH", kind.path(namespace, name), changes, content_type, dry_run)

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
        try:
            self._transport.request("DELETE", kind.path(namespace, name), body=options)
        except ApiError as error:
            if error.status == 404 or (uid and error.status == 409):
                return False
            raise
        return True

    def evict(self, pod: Tree) -> None:
        """Delete this very pod within its disruption budgets; ApiError 429 if they have no room."""
        metadata = {key: pod["metadata"][key] for key in ("name", "namespace")}
        options = {"preconditions": {"uid": pod["metadata"]["uid"]}}
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": metadata,
            "deleteOptions": options,
        }
        try:
            self._transport.request("POST", f"{self._path_of(pod)}/eviction", body=eviction, pauses=())
        except ApiError as error:
            if error.status not in (404, 409):
                raise

    def logs(self, pod: str, namespace: str, *, container: str | None = None, tail: int | None = None) -> str:
        query = {"container": container, "tailLines": tail}
        response = self._transport.request("GET", f"{POD.path(namespace, pod)}/log", query)
        return response.data.decode(errors="replace")

    def through_proxy(self, pod: str, namespace: str, port: int, path: str) -> str:
        """What a pod serves over HTTP, fetched by the API server."""
        target = f"{POD.path(namespace, pod)}:{port}/proxy{path}"
        return self._transport.request("GET", target).data.decode(errors="replace")

    def follow_logs(
        self, pod: str, namespace: str, *, seconds: float, container: str | None = None
    ) -> Iterator[str]:
        """A log's lines from its start, until the container ends, the stream drops or it is silent for `seconds`."""
        query = {"container": container, "follow": "true"}
        for line in self._transport.lines(f"{POD.path(namespace, pod)}/log", query, seconds):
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
        review = self.create(
            {
                "apiVersion": ACCESS_REVIEW.api_version,
                "kind": ACCESS_REVIEW.kind,
                "spec": {"resourceAttributes": attributes},
            }
        )
        return bool(review["status"]["allowed"])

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

    def _write(
        self, method: str, path: str, body: Tree, content_type: str, dry_run: bool, **query: str
    ) -> Tree:
        options = {"fieldManager": FIELD_MANAGER, "dryRun": "All" if dry_run else None, **query}
        written: Tree = self._transport.request(
            method, path, options, body, {"Content-Type": content_type}
        ).json()
        return written
