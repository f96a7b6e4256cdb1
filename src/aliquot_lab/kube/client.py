"""Sends the simulator's requests to the API server."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from http import HTTPStatus
from uuid import uuid4

import aiohttp
import orjson

from aliquot_lab.kube.kinds import BY_NAME, EVENT, POD, Kind
from aliquot_lab.kube.objects import (
    Json,
    compact,
    covers,
    is_deleting,
    labels_of,
    name_of,
    namespace_of,
    new,
    now,
    reference,
    uid_of,
)
from aliquot_lab.kube.wording import Wording
from aliquot_lab.tuning import UNTRACKED

MERGE = "application/merge-patch+json"
STRATEGIC = "application/strategic-merge-patch+json"
APPLY = "application/apply-patch+yaml"


class ApiError(Exception):
    """The API server refused a request, or could not be reached (status 503)."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Client:
    """An API client. ``on_write`` gets each object as stored, so a cache shows a write before its watch does."""

    session: aiohttp.ClientSession
    server: str
    on_write: Callable[[Json], None] = lambda _stored: None
    manager: str = "kubelet"
    headers: Mapping[str, str] = field(default_factory=dict)
    wording: Wording = field(default_factory=Wording)

    def acting_as(self, namespace: str, account: str) -> "Client":
        """Return a client that webhooks and the audit log see as a ServiceAccount. Its RBAC is not modelled."""
        user = f"system:serviceaccount:{namespace}:{account}"
        headers = {"Impersonate-User": user, "Impersonate-Group": "system:masters"}
        return replace(self, manager=account, headers=headers)

    async def request(
        self, method: str, path: str, body: Json | None = None, content_type: str = "application/json"
    ) -> Json:
        data = None if body is None else orjson.dumps(self.wording.of_object(body))
        headers = {**self.headers, "Content-Type": content_type, "User-Agent": self.manager}
        try:
            async with self.session.request(method, self.server + path, data=data, headers=headers) as reply:
                text = await reply.text()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ApiError(HTTPStatus.SERVICE_UNAVAILABLE, str(error)) from error
        answer: Json = orjson.loads(text) if text.startswith("{") else {"message": text}
        if not reply.ok:
            raise ApiError(reply.status, answer.get("message", text))
        restored: Json = self.wording.of_object(answer)
        return restored

    async def watch(self, kind: Kind, version: int) -> AsyncIterator[Json]:
        url = f"{self.server}{kind.path()}?watch=true&allowWatchBookmarks=true&resourceVersion={version}"
        try:
            async with self.session.get(url, timeout=aiohttp.ClientTimeout(), read_bufsize=2**22) as reply:
                reply.raise_for_status()
                async for line in reply.content:
                    yield self.wording.of_object(orjson.loads(line))
        except aiohttp.ClientError as error:
            raise ApiError(HTTPStatus.SERVICE_UNAVAILABLE, str(error)) from error

    async def get(self, kind: Kind, name: str, namespace: str = "") -> Json | None:
        try:
            return await self.request("GET", kind.path(namespace, name))
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            raise

    async def create(self, obj: Json) -> Json:
        return await self._write("POST", BY_NAME[obj["kind"]].path(namespace_of(obj)), obj)

    async def apply(self, obj: Json) -> Json:
        return await self._write(
            "PATCH", f"{path_of(obj)}?fieldManager={self.manager}&force=true", obj, APPLY
        )

    async def patch(self, obj: Json, changes: Json) -> Json:
        """Merge changes into an object. For a pod, that also ends the tracking of its fields' managers."""
        if obj["kind"] == POD.name:
            changes = changes | {"metadata": changes.get("metadata", {}) | UNTRACKED}
        return await self._write("PATCH", path_of(obj), changes, MERGE)

    async def patch_status(self, obj: Json, status: Json) -> Json:
        """Patch an object's status. On built-in kinds conditions merge by type, so each writer keeps its own."""
        style = MERGE if BY_NAME[obj["kind"]].is_custom else STRATEGIC
        changes = {"metadata": {"uid": uid_of(obj)}, "status": status}
        return await self._write("PATCH", f"{path_of(obj)}/status", changes, style)

    async def set_status(self, obj: Json, status: Json) -> None:
        """Replace a custom resource's whole status, unless it already reads so."""
        status = compact(status)
        if not (covers(obj.get("status"), status) and covers(status, obj.get("status") or {})):
            await self._write("PUT", f"{path_of(obj)}/status", obj | {"status": status})

    async def set_labels(self, obj: Json, labels: Mapping[str, str | None]) -> None:
        """Write the labels that differ; None removes one."""
        if changes := {key: value for key, value in labels.items() if labels_of(obj).get(key) != value}:
            await self.patch(obj, {"metadata": {"labels": changes}})

    async def delete(self, obj: Json, *, immediately: bool = False) -> None:
        """Delete this very object. It is no error if it has gone, or another has taken its name."""
        options = {"preconditions": {"uid": uid_of(obj)}, "gracePeriodSeconds": 0 if immediately else None}
        try:
            answer = await self.request("DELETE", path_of(obj), options)
        except ApiError as error:
            if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
                raise
        else:
            # The answer has no version if someone else removed the object during this request.
            if is_deleting(answer) and "resourceVersion" in answer["metadata"]:
                self.on_write(answer)

    async def record(self, obj: Json, reason: str, message: str, *, warning: bool = False) -> None:
        """Record an Event. As in Kubernetes, one that cannot be stored is dropped."""
        event = new(
            EVENT,
            f"{name_of(obj)[:200]}.{uuid4().hex[:16]}",
            namespace_of(obj) or "default",
            involvedObject=compact(reference(obj) | {"namespace": namespace_of(obj)}),
            type="Warning" if warning else "Normal",
            reason=reason,
            message=message,
            source={"component": self.manager},
            count=1,
            firstTimestamp=now(),
            lastTimestamp=now(),
        )
        with suppress(ApiError):
            await self.create(event)

    async def _write(self, method: str, path: str, body: Json, style: str = "application/json") -> Json:
        stored = await self.request(method, path, body, style)
        self.on_write(stored)
        return stored


def path_of(obj: Json) -> str:
    return BY_NAME[obj["kind"]].path(namespace_of(obj), name_of(obj))
