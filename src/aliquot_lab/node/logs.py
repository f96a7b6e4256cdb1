"""A container's output, and the kubelet endpoint that serves it."""

from collections import deque
from collections.abc import Callable

from aiohttp import web

from aliquot_lab.kube.signal import Signal, until

KEPT_LINES = 20_000
UNMODELLED = {"limitBytes", "sinceSeconds", "sinceTime", "timestamps"}


class Log:
    """The output of one run of one container. Like a rotated file, it forgets its oldest lines."""

    def __init__(self) -> None:
        self._lines: deque[str] = deque(maxlen=KEPT_LINES)
        self.end = 0
        self.closed = False
        self.changed = Signal()

    def write(self, line: str) -> None:
        self._lines.append(line)
        self.end += 1
        self.changed.fire()

    def text_from(self, position: int) -> str:
        count = min(self.end - position, len(self._lines))
        return "".join(f"{self._lines[index]}\n" for index in range(-count, 0))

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
        if refused := sorted(UNMODELLED & query.keys()):
            raise web.HTTPBadRequest(text=f"a simulated node serves logs without the option {refused[0]}")
        log = find(where["namespace"], where["pod"], where["container"], query.get("previous") == "true")
        position = max(0, log.end - int(query["tailLines"])) if "tailLines" in query else 0
        response = web.StreamResponse(headers={"Content-Type": "text/plain"})
        await response.prepare(request)
        while True:
            finished = log.closed or query.get("follow") != "true"
            text, position = log.text_from(position), log.end
            if text:
                await response.write(text.encode())
            if finished:
                return response
            await log.grown_past(position)

    async def unsupported(_request: web.Request) -> web.Response:
        raise web.HTTPBadRequest(text="a simulated node serves logs only: no exec, attach or port-forward")

    app = web.Application()
    app.router.add_get("/containerLogs/{namespace}/{pod}/{container}", container_logs)
    app.router.add_route("*", "/{rest:.*}", unsupported)
    return app
