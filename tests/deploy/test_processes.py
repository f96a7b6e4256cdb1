"""The command as a process, and the processes that it starts."""

import os
import subprocess
import sys

from aliquot.fleet.conformance import Job, Runner
from aliquot.launch import processes
from aliquot.suite.runner.selection import Selection


def test_a_reader_that_has_left_gets_no_traceback():
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([sys.executable, "-m", "aliquot", "pins"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"")


def test_the_suite_finds_the_library_that_a_collection_carries(tmp_path, monkeypatch):
    (tmp_path / "src").mkdir()
    (tmp_path / "src" / "pytest.py").write_text("print('found in the collection')")
    monkeypatch.setattr(processes, "ROOT", tmp_path)
    report = Runner(tmp_path / "reports", Selection()).run([Job("prod", None)])["prod"]
    assert report["verdict"] == "incomplete"
    assert report["problems"] == ["the suite exited 0 and wrote no report:\nfound in the collection"]
