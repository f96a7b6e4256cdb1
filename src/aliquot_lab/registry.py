"""A read-only OCI registry for Helm charts: as much of the distribution API as `helm pull` uses."""

import asyncio
import hashlib
import io
import json
import tarfile
import threading
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, contextmanager

import yaml
from aiohttp import web

from aliquot_lab.errors import LabError
from aliquot_lab.layout import LOOPBACK
from aliquot_lab.pki import KeyPair
from aliquot_lab.serving import serve

MANIFEST = "application/vnd.oci.image.manifest.v1+json"
CHART_CONFIG = "application/vnd.cncf.helm.config.v1+json"
CHART_CONTENT = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"


class Registry:
    """Holds chart packages in memory, each under its repository and the version in its Chart.yaml."""

    def __init__(self) -> None:
        self._blobs: dict[str, bytes] = {}
        self._tags: dict[str, dict[str, str]] = {}

    def add_chart(self, repository: str, package: bytes) -> str:
        """Publish a package at ``oci://HOST/<repository>`` and return its manifest's digest."""
        metadata = _chart_metadata(repository, package)
        manifest = {
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": self._describe(CHART_CONFIG, json.dumps(metadata).encode()),
            "layers": [self._describe(CHART_CONTENT, package)],
        }
        digest = self._store(json.dumps(manifest).encode())
        self._tags.setdefault(repository, {})[str(metadata["version"]).replace("+", "_")] = digest
        return digest

    def serve(self, tls: KeyPair, host: str = LOOPBACK, port: int = 0) -> AbstractAsyncContextManager[int]:
        """Serve on the running event loop; the context manager yields the port."""
        app = web.Application()
        app.router.add_get("/v2/", self._ping)
        app.router.add_get("/v2/{repository:.+}/tags/list", self._list_tags)
        app.router.add_get("/v2/{repository:.+}/{kind:manifests|blobs}/{reference}", self._fetch)
        return serve(app, tls.server_context(), host, port)

    @contextmanager
    def serve_in_thread(self, tls: KeyPair, host: str = LOOPBACK, port: int = 0) -> Iterator[int]:
        """Serve in a thread and yield the port, for a caller that has no event loop."""
        loop, stack = asyncio.new_event_loop(), AsyncExitStack()
        bound = loop.run_until_complete(stack.enter_async_context(self.serve(tls, host, port)))
        thread = threading.Thread(target=loop.run_forever, daemon=True)
        thread.start()
        try:
            yield bound
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.run_until_complete(stack.aclose())
            loop.close()

    def _store(self, content: bytes) -> str:
        digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
        self._blobs[digest] = content
        return digest

    def _describe(self, media_type: str, content: bytes) -> dict[str, object]:
        return {"mediaType": media_type, "digest": self._store(content), "size": len(content)}

    async def _ping(self, _request: web.Request) -> web.Response:
        return web.json_response({})

    async def _list_tags(self, request: web.Request) -> web.Response:
        repository = request.match_info["repository"]
        if repository not in self._tags:
            return _not_found("NAME_UNKNOWN", repository)
        return web.json_response({"name": repository, "tags": sorted(self._tags[repository])})

    async def _fetch(self, request: web.Request) -> web.Response:
        repository, kind, reference = (request.match_info[key] for key in ("repository", "kind", "reference"))
        if repository not in self._tags:
            return _not_found("NAME_UNKNOWN", repository)
        digest = self._tags[repository].get(reference, reference)
        if digest not in self._blobs:
            return _not_found("MANIFEST_UNKNOWN" if kind == "manifests" else "BLOB_UNKNOWN", reference)
        return web.Response(
            body=self._blobs[digest],
            content_type=MANIFEST if kind == "manifests" else "application/octet-stream",
            headers={"Docker-Content-Digest": digest},
        )


def _not_found(code: str, name: str) -> web.Response:
    return web.json_response({"errors": [{"code": code, "message": f"{name} is not known"}]}, status=404)


def _chart_metadata(repository: str, package: bytes) -> dict[str, object]:
    try:
        with tarfile.open(fileobj=io.BytesIO(package)) as archive:
            for member in archive:
                if member.name.split("/")[1:] == ["Chart.yaml"] and (file := archive.extractfile(member)):
                    return dict(yaml.safe_load(file))
    except (tarfile.TarError, EOFError, yaml.YAMLError) as error:
        raise LabError(f"The package for {repository} is not a Helm chart archive: {error}") from error
    raise LabError(f"The package for {repository} has no Chart.yaml.")
