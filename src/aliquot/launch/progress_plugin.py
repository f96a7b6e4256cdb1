"""A pytest plugin for a suite that another process runs: it tells that process how far it is, and ends with it."""

import json
import os
import signal
import threading
import time

import pytest

from aliquot.suite.declaration import declared


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--progress-fd", type=int, help="where to write a line of JSON as each check starts")
    parser.addoption("--parent", type=int, help="stop, and clean up, when this process is gone")


def pytest_sessionstart(session: pytest.Session) -> None:
    parent = session.config.getoption("parent")

    def follow() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=follow, daemon=True).start()


def pytest_runtest_setup(item: pytest.Item) -> None:
    if check := declared(item):
        items = item.session.items
        line = json.dumps({"check": check.id, "done": items.index(item), "total": len(items)})
        os.write(item.config.getoption("progress_fd"), f"{line}\n".encode())
