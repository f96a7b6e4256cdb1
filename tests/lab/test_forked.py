"""A forked run of pytest behaves like a process that was started anew."""

import signal

from tests.forked import ForkedPytest
from tests.lab.driver import eventually

SAMPLE = """
import os, pathlib, time

def test_fails():
    assert os.environ["GREETING"] == "other"

def test_waits():
    pathlib.Path("waiting").touch()
    time.sleep(600)
"""


def test_it_has_the_callers_environment_and_gives_its_output_and_exit_code(tmp_path, monkeypatch):
    (tmp_path / "test_sample.py").write_text(SAMPLE)
    for greeting, exit_code in (("hello", 1), ("other", 0)):
        monkeypatch.setenv("GREETING", greeting)
        with ForkedPytest(["-k", "fails"], cwd=tmp_path) as process:
            output, _ = process.communicate()
        assert (process.returncode, "hello" in output) == (exit_code, greeting == "hello")


def test_it_can_be_interrupted(tmp_path):
    (tmp_path / "test_sample.py").write_text(SAMPLE)
    with ForkedPytest(["-k", "waits"], cwd=tmp_path) as process:
        eventually((tmp_path / "waiting").exists)
        process.send_signal(signal.SIGINT)
    assert process.returncode == 2
