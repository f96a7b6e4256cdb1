"""Chromium, driven through its DevTools pipe. The tests of the pages use it too."""

import itertools
import json
import os
import select
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from aliquot.util.trees import Tree
from benchmarks.measuring import BenchmarkError

NO_BROWSER = "chromium is not on PATH; Debian has it in the package of that name"

_PROGRAMS = ("chromium", "chromium-browser", "google-chrome")
_FLAGS = (
    "--headless --no-sandbox --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-dev-shm-usage --hide-scrollbars --remote-debugging-pipe"
)
_SECONDS = 180


class Browser:
    """One tab. `events` has what the browser has reported since the last page was opened."""

    def __init__(self, requests: IO[bytes], answers: IO[bytes]) -> None:
        self._requests, self._answers, self._ids, self._unread = requests, answers, itertools.count(1), b""
        self._session: Tree = {}
        self.events: list[Tree] = []
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self._session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ("Page", "Network", "Log"):
            self.call(f"{domain}.enable")

    def call(self, method: str, **parameters: object) -> Any:
        number = next(self._ids)
        request = {"id": number, "method": method, "params": parameters, **self._session}
        self._requests.write(json.dumps(request).encode() + b"\0")
        self._requests.flush()
        while (message := self._receive()).get("id") != number:
            pass
        if "result" not in message:
            raise BenchmarkError(f"the browser refused {method}: {message}")
        return message["result"]

    def open(self, page: Path, width: int = 1280, scheme: str = "light") -> None:
        self.call(
            "Emulation.setDeviceMetricsOverride", width=width, height=800, deviceScaleFactor=1, mobile=False
        )
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        for url in ("about:blank", page.as_uri()):
            self.events.clear()
            self.call("Page.navigate", url=url)
            while not self.seen("Page.loadEventFired"):
                self._receive()

    def seen(self, method: str) -> list[Tree]:
        return [event["params"] for event in self.events if event["method"] == method]

    def evaluate(self, expression: str) -> Any:
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        if "exceptionDetails" in answer:
            raise BenchmarkError(f"the browser could not evaluate {expression}: {answer}")
        return answer["result"].get("value")

    def each(self, selector: str, expression: str = "it.innerText") -> Any:
        return self.evaluate(
            f"[...document.querySelectorAll({json.dumps(selector)})].map(it => {expression})"
        )

    def click(self, selector: str) -> None:
        element = f"document.querySelector({json.dumps(selector)})"
        self.evaluate(f"{element}.scrollIntoView({{block: 'center'}})")
        box = self.evaluate(f"{element}.getBoundingClientRect().toJSON()")
        place = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        for action in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=action, button="left", clickCount=1, **place)

    def unfold(self) -> None:
        self.each("details", "it.open = true")

    def _receive(self) -> Tree:
        while b"\0" not in self._unread:
            if not select.select([self._answers], [], [], _SECONDS)[0]:
                raise BenchmarkError(f"the browser has not answered for {_SECONDS} s.")
            if not (chunk := os.read(self._answers.fileno(), 2**20)):
                raise BenchmarkError("the browser has ended.")
            self._unread += chunk
        text, _, self._unread = self._unread.partition(b"\0")
        message: Tree = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message


def find_browser() -> str | None:
    return next(filter(None, map(shutil.which, _PROGRAMS)), None)


@contextmanager
def running_browser(program: str, profile: Path) -> Iterator[Browser]:
    on_pipes = 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1'
    command = ["sh", "-c", on_pipes, "sh", program, *_FLAGS.split(), f"--user-data-dir={profile}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdin is not None
        assert process.stdout is not None
        try:
            yield Browser(process.stdin, process.stdout)
        finally:
            process.terminate()
