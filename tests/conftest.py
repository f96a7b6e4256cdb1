import os
import signal
from functools import cache

import pytest

from aliquot import cli
from aliquot.util.logs import show_notices
from aliquot.util.masking import forget_secrets
from tests.memory_cluster.fixtures import memory, new_memory_cluster  # noqa: F401
from tests.user import User

pytest.register_assert_rewrite("tests.faults.runs")
pytest_plugins = ["tests.shared_labs.plugin"]

# A shell's background job ignores Ctrl-C, and so would every program that the tests start and then interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Options meant for this run must not reach the runs of the conformance suite that it starts.
os.environ.pop("PYTEST_ADDOPTS", None)
# Helm and kubectl live for a moment, and take a quarter less CPU with one thread that seldom collects garbage.
os.environ |= {"GOMAXPROCS": "1", "GOGC": "800"}
# The tests run the command in this process about a thousand times, and building its parser takes 30 ms.
cli.parser = cache(cli.parser)


@pytest.fixture(autouse=True)
def _no_secrets_from_other_tests():
    forget_secrets()
    show_notices(None)


@pytest.fixture
def user(tmp_path, capsys):
    return User(tmp_path, capsys)
