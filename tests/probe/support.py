"""Runs the probe as a process."""

import atexit
import json
import py_compile
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[2]
PROBE = ROOT / "conformance/probe/probe.py"
UUIDS = ["GPU-0a1b2c3d-1111-2222-3333-444455556666", "GPU-ffeeddcc-1111-2222-3333-444455556666"]
LABEL_MIB = 40960
RECORD = re.compile(r"ALIQUOT-PROBE (\{.*\}) END")


@cache
def compiled_probe():
    """Return the path of the probe's bytecode. Compiling it would take a third of each short run."""
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    return py_compile.compile(PROBE, f"{folder}/probe.pyc", doraise=True)


def run(environment, *arguments):
    """Run the probe, and return its exit status, its records after the first, and its stderr."""
    command = [sys.executable, "-I", "-S", compiled_probe(), *arguments]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
    return done.returncode, [json.loads(text) for text in RECORD.findall(done.stdout)][1:], done.stderr


def hardware_tests(environment, folder, *options):
    """Run tests/gpu from this folder, as on a machine that has pytest and none of its plugins."""
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", ROOT / "tests/gpu", *options]
    environment = {**environment, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True)


def last(environment, *steps):
    return run(environment, "open", *steps)[1][-1]


class Resident:
    def __init__(self, process, steps_file):
        self.process, self._steps_file, self._steps = process, steps_file, []

    def read(self):
        return json.loads(next(filter(None, map(RECORD.search, self.process.stdout)))[1])

    def send(self, step):
        """Replace the file, as the kubelet does."""
        self._steps.append(step)
        fresh = self._steps_file.with_suffix(".new")
        fresh.write_text(" ".join(self._steps))
        fresh.replace(self._steps_file)

    def step(self, step):
        self.send(step)
        return self.read()


@contextmanager
def resident(environment, steps_file, prefix=(), opened=True, options=()):
    command = [
        *prefix,
        sys.executable,
        "-I",
        "-S",
        compiled_probe(),
        "--deadline=60",
        f"--steps-file={steps_file}",
        *options,
    ]
    command += ["open"] if opened else []
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            probe = Resident(process, steps_file)
            assert probe.read() == {"event": "started"}
            assert not opened or probe.read()["ok"]
            yield probe
        finally:
            process.kill()
