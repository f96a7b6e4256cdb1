"""This pytest plugin reports each check of a launched suite, and stops the suite when its launcher is gone."""

import os
import signal
import threading
import time

import pytest

from aliquot.launch.processes import join_launcher, send_event
from aliquot.suite.declaration import declared
from aliquot.util.logs import show_notices


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--parent", type=int, help="stop, and clean up, when this process is gone")


def pytest_sessionstart(session: pytest.Session) -> None:
    join_launcher()
    show_notices(lambda line: send_event(notice=line))
    parent = session.config.getoption("parent")

    def stop_when_orphaned() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=stop_when_orphaned, daemon=True).start()


def pytest_runtest_setup(item: pytest.Item) -> None:
    if check := declared(item):
        send_event(check=check.id, done=item.session.items.index(item), total=len(item.session.items))
