"""A container's output, and the kubelet endpoint that serves it."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta

from aiohttp import web

from aliquot_lab.kube.signal import Signal, until

KEPT_LINES = 20_000


class Log:
    """The output of one run of one container. Like a rotated file, it forgets its oldest lines."""

    def __init__(self) -> None:
        self.lines: list[tuple[datetime, str]] = []
        self.forgotten = 0
        self.closed = False
        self.changed = Signal()

    @property
    def end(self) -> int:
        return self.forgotten + len(self.lines)

    def write(self, line: str) -> None:
        self.lines.append((datetime.now(UTC), line))
        if len(self.lines) > 2 * KEPT_LINES:
            del self.lines[:KEPT_LINES]
            self.forgotten += KEPT_LINES
        self.changed.fire()

    def close(self) -> None:
        self.closed = True
        self.changed.fire()

    async def grown_past(self, position: int) -> None:
        await until(lambda: self.closed or self.end > position, self.changed)


FindLog = Callable[[str, str, str, bool], Log]
"""Takes namespace, pod, container and whether the previous run is meant; raises an HTTP error if none."""


def log_server(find: FindLog) -> web.Application:
    async def container_logs(request: web.Request) -> web.StreamResponse:
        where, query = request.match_info, request.query
        log = find(where["namespace"], where["pod"], where["container"], query.get("previous") == "true")
        position = max(0, log.end - int(query["tailLines"])) if "tailLines" in query else 0
        since, room = _since(query), int(query.get("limitBytes", 2**62))
        stamp = "%Y-%m-%dT%H:%M:%S.%f000Z " if query.get("timestamps") == "true" else ""
        response = web.StreamResponse(headers={"Content-Type": "text/plain"})
        await response.prepare(request)
        while True:
            finished = log.closed or query.get("follow") != "true"
            lines, position = log.lines[max(0, position - log.forgotten) :], log.end
            text = "".join(f"{time.strftime(stamp)}{line}\n" for time, line in lines if time >= since)
            if chunk := text.encode()[:room]:
                await response.write(chunk)
                room -= len(chunk)
            if finished or not room:
                return response
            await log.grown_past(position)

    async def unsupported(_request: web.Request) -> web.Response:
        raise web.HTTPBadRequest(text="a simulated node serves logs only: no exec, attach or port-forward")

    app = web.Application()
    app.router.add_get("/containerLogs/{namespace}/{pod}/{container}", container_logs)
    app.router.add_route("*", "/{rest:.*}", unsupported)
    return app


def _since(query: Mapping[str, str]) -> datetime:
    if "sinceSeconds" in query:
        return datetime.now(UTC) - timedelta(seconds=int(query["sinceSeconds"]))
    return datetime.fromisoformat(query.get("sinceTime", "1970-01-01T00:00:00Z"))
