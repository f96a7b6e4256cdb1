"""Fixtures for the hardware tests. Nothing here may import more than pytest and the standard library."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

PROBE = [
    sys.executable,
    "-I",
    str(Path(__file__).parents[2] / "conformance/probe/probe.py"),
    "--deadline=120",
]
RECORD = re.compile(r"ALIQUOT-PROBE (\{\"index\".*\}) END")
NO_GPU = (34, 100)
"""CUDA's errors for a stub library and for no device."""


def pytest_addoption(parser):
    parser.addoption(
        "--libvgpu", type=Path, metavar="FILE", help="also prove the cap of this build of HAMi-core"
    )
    parser.addoption(
        "--figures",
        type=Path,
        default=Path("reports/gpu-figures.json"),
        metavar="FILE",
        help="where to write what was measured (default: %(default)s)",
    )


def run_probe(*steps):
    output = subprocess.run([*PROBE, *steps], capture_output=True, text=True)
    records = [json.loads(text) for text in RECORD.findall(output.stdout)]
    assert len(records) == len(steps), output.stdout + output.stderr
    return records


@pytest.fixture
def run():
    """Return a function that runs one probe through some steps, and returns their records."""
    return run_probe


@pytest.fixture
def resident(tmp_path_factory):
    """Return a function that starts a probe with more variables. That returns a function to give it a step."""

    def start(**variables):
        steps_file = tmp_path_factory.mktemp("probe") / "steps"
        command = [*PROBE, f"--steps-file={steps_file}"]
        process = running.enter_context(
            subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=os.environ | variables)
        )
        running.callback(process.terminate)

        def step(text):
            with steps_file.open("a") as file:
                file.write(f"{text}\n")
            found = next(filter(None, map(RECORD.search, process.stdout)), None)
            assert found, f"the probe ended with status {process.wait()} before it answered {text}"
            record = json.loads(found[1])
            assert record["ok"], record
            return record

        return step

    with ExitStack() as running:
        yield start


@pytest.fixture(scope="session", autouse=True)
def device():
    """Return the probe's record of opening GPU 0."""
    (opened,) = run_probe("open")
    if opened.get("error") == "no_driver" or opened.get("cuda_error") in NO_GPU:
        pytest.skip(f"no GPU: {opened['message']}")
    assert opened["ok"], opened
    return opened


@pytest.fixture(scope="session", autouse=True)
def figures(request, device):
    """Provide the figures. Each test records before it asserts, so that a failure leaves its figures too."""
    started = time.monotonic()
    measured = {
        "format_version": 1,
        "simulated": "(simulated)" in device["name"],
        "device": {key: device[key] for key in ("name", "cuda_version", "total_mib", "free_mib")},
        "driver": {},
        "neighbour_cost": {},
        "hami_core": {} if request.config.getoption("libvgpu") else None,
    }
    yield measured
    measured |= {"failed_tests": request.session.testsfailed, "seconds": round(time.monotonic() - started, 1)}
    path = request.config.getoption("figures")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(measured, indent=2) + "\n")
