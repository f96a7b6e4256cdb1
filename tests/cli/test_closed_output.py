"""A command that cannot write its output, or that crashes, never exits as if for a finding."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from aliquot.cli import main

needs_full_device = pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")


def in_shell(line, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    command = ["sh", "-c", f'"$0" -m aliquot {line}', sys.executable]
    return subprocess.run(command, capture_output=True, text=True, env=inherited | environment)


def test_a_reader_that_has_left_gets_no_traceback():
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([sys.executable, "-m", "aliquot", "pins"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


@needs_full_device
@pytest.mark.parametrize(("line", "unbuffered"), [("pins", ""), ("pins", "1"), ("--help", "")])
def test_a_full_disk_is_named_in_one_line(line, unbuffered):
    done = in_shell(f"{line} >/dev/full", PYTHONUNBUFFERED=unbuffered)
    assert (done.returncode, done.stderr) == (
        10,
        "aliquot: cannot write the output: No space left on device\n",
    )


@needs_full_device
def test_the_exit_code_holds_when_the_error_cannot_be_written_either():
    assert in_shell("pins >/dev/full 2>&1").returncode == 10
    assert in_shell("pins compare nowhere 2026-11 2>/dev/full").returncode == 2


def test_closed_streams_are_no_error():
    assert in_shell("pins >&- 2>&-").returncode == 0


def test_values_are_utf_8_in_any_locale(user):
    inventory = user.inventory(kai_scheduler_values={"note": "café"})
    assert (
        "note: café" in in_shell(f"values -i {inventory} prod kai_scheduler", PYTHONIOENCODING="ascii").stdout
    )


def test_an_unreadable_ansible_cfg_is_bad_input(user):
    settings = user.folder / user.file("ansible.cfg", "[defaults]\n".encode("utf-16"))
    done = in_shell("validate", ANSIBLE_CONFIG=str(settings))
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert str(settings) in done.stderr
    assert "UTF-8" in done.stderr


def test_a_crash_could_not_tell(monkeypatch, capsys):
    monkeypatch.setattr("aliquot.cli.pins.run", lambda _: 1 / 0)
    monkeypatch.setattr(sys, "argv", ["aliquot", "pins"])
    assert main() == 10
    assert "ZeroDivisionError" in capsys.readouterr().err
