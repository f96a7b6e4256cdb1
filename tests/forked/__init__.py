"""Runs ``python -m pytest`` in a process that has already imported pytest, Ansible and the suite.

Those imports take most of the CPU of a short run of the conformance suite. Each run is still a process of its
own, forked from a server that has done nothing but import. Ansible reads its settings when it is imported, so a
test that sets ``ANSIBLE_*`` or ``PYTHON*`` variables needs ``subprocess`` instead.
"""

import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.forked.preload"])


class ForkedPytest:
    """A run of pytest, with the methods of a ``subprocess.Popen`` whose stdout and stderr are one text pipe."""

    def __init__(self, arguments, cwd):
        self.args = [str(argument) for argument in arguments]
        self._output = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self._process = _CONTEXT.Process(
            target=_run, args=(self.args, cwd, dict(os.environ), self._output.name)
        )
        self._process.start()
        self.pid = self._process.pid

    def __enter__(self):
        return self

    def __exit__(self, *_exception):
        self.wait()
        self._output.close()

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def communicate(self, timeout=None):
        self.wait(timeout)
        return Path(self._output.name).read_text(), None

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _run(arguments, cwd, environment, output_file):
    os.chdir(cwd)
    os.environ.clear()
    # A user's environment has testinfra, and none of the project's development plugins.
    os.environ.update(environment, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1", PYTEST_PLUGINS="testinfra.plugin")
    output = os.open(output_file, os.O_WRONLY | os.O_APPEND)
    for descriptor in (1, 2):
        os.dup2(output, descriptor)
    sys.argv = ["pytest", *arguments]
    sys.exit(int(pytest.main(arguments)))
