"""`aliquot lab` and `aliquot demo`, as a new user runs them."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from aliquot.cli import main
from aliquot_lab.faults import FAULTS
from tests.lab.driver import eventually


def processes_using(folder):
    """Every process of a demo has its temporary folder in its environment or its command line."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (
                str(folder).encode()
                in (process / "environ").read_bytes() + (process / "cmdline").read_bytes()
            ):
                found.append((process / "cmdline").read_bytes())
        except OSError:
            continue
    return found


def start_demo(folder):
    command = [sys.executable, "-m", "aliquot", "demo"]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        command, cwd=folder, env=os.environ | {"TMPDIR": str(folder)}, start_new_session=True, **streams
    )


@pytest.mark.lasts(45)
def test_the_demo_prints_its_evidence_and_leaves_nothing(tmp_path):
    with start_demo(tmp_path) as demo:
        out, progress = demo.communicate(timeout=600)
    assert demo.returncode == 0, progress
    headline, *evidence = out.strip().splitlines()
    assert "CONFORMANT on SIMULATED GPUs" in headline
    for fact in ("GPU-", "20,480 MiB", "CUDA_ERROR_OUT_OF_MEMORY", "intact"):
        assert fact in "".join(evidence)
    assert "Installing NvFractions" in progress
    assert processes_using(tmp_path) == []
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
@pytest.mark.lasts(10)
def test_ctrl_c_during_the_install_leaves_nothing(tmp_path):
    with start_demo(tmp_path) as demo:
        next(line for line in demo.stderr if "role gpu_operator" in line)
        assert processes_using(tmp_path)
        os.killpg(demo.pid, signal.SIGINT)
        _, rest = demo.communicate(timeout=120)
    assert demo.returncode == 130
    assert "Traceback" not in rest
    eventually(lambda: not processes_using(tmp_path), seconds=10)


@pytest.mark.slow
@pytest.mark.lasts(10)
def test_a_lab_goes_up_takes_a_fault_and_goes_down(tmp_path, capsys):
    folder = f"--dir={tmp_path / 'lab'}"
    assert main(["lab", "up", folder, "--pins=2026-08", "--json"]) == 0
    try:
        inventory = json.loads(capsys.readouterr().out)["inventory"]
        assert "HamiCore" in Path(inventory).read_text()
        assert main(["validate", "-i", inventory]) == 0
        assert main(["lab", "up", folder]) == 2
        assert main(["lab", "fault", "memory-hook-skipped", folder]) == 0
        assert main(["lab", "fault", "--clear", folder]) == 0
    finally:
        assert main(["lab", "down", folder]) == 0
    assert main(["lab", "fault", "--clear", folder]) == 2


def test_faults_are_listed(capsys):
    assert main(["lab", "fault", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == FAULTS


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["up", "--pins=2026-06", "--mode=NvFractions"], "The first set that has it is 2026-10"),
        (["up", "--pins=newest"], "neither a shipped pin set"),
        (["fault", "memory-hook-skiped"], "Did you mean memory-hook-skipped?"),
        (["down"], "is not a lab's directory"),
    ],
)
def test_bad_input_starts_nothing(tmp_path, capsys, arguments, expected):
    assert main(["lab", *arguments, f"--dir={tmp_path}"]) == 2
    assert expected in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []
