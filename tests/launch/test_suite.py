"""The launcher of the suite always returns a report. A few lines of Python stand in for pytest here."""

import json
from pathlib import Path
from threading import Event
from types import SimpleNamespace

import pytest

from aliquot.launch import processes, suite
from aliquot.launch.suite import LOG_NAME, CheckProgress, SuiteTarget, run_suite
from aliquot.suite.runner.piped_variables import PipedVariables
from aliquot.suite.runner.report import INTERRUPTED
from aliquot.suite.runner.selection import Selection
from tests.reports.support import validate

PROD = SuiteTarget("prod", None)
PRELUDE = """
import json, os, signal, sys, time
options = dict(word.split("=", 1) for word in sys.argv if "=" in word)

def report(**fields):
    with open(f"{options['--report-dir']}/report.json", "w") as file:
        json.dump({"problems": []} | fields, file)

def start_a_check():
    os.write(int(os.environ["ALIQUOT_EVENTS_FD"]), b'{"check": "stack.a", "done": 0, "total": 2}\\n')
"""


@pytest.fixture
def launch(tmp_path, monkeypatch):
    """Run a script as the suite, from where a collection that ansible-galaxy installed carries the library."""
    (tmp_path / "src").mkdir()
    monkeypatch.setattr(processes, "ROOT", tmp_path)

    def run(script, target=PROD, **options):
        (tmp_path / "src/pytest.py").write_text(PRELUDE + script)
        return run_suite(target, tmp_path / "out", Selection(), **options)

    return run


def test_the_report_and_the_progress_come_back(launch):
    steps = []
    found = launch("start_a_check(); report(verdict='violated')", on_check=steps.append)
    assert (found["verdict"], steps) == ("violated", [CheckProgress("stack.a", 0, 2)])


def test_variables_reach_the_suite_outside_its_command_line_and_environment(launch):
    script = "report(got=json.load(open(int(options['--variables-fd']))), seen=str([sys.argv, os.environ]))"
    found = launch(script, SuiteTarget("prod", None, PipedVariables({"password": "planted"}, Path("/"))))
    assert (found["got"]["variables"], "planted" in found["seen"]) == ({"password": "planted"}, False)


def test_a_suite_that_writes_no_report_does_not_inherit_the_last_one(launch, tmp_path):
    assert launch("report(verdict='conformant')")["verdict"] == "conformant"
    found = launch("print('crashed with token=planted')")
    validate("report", found)
    assert found == json.loads((tmp_path / "out/report.json").read_text())
    (problem,) = found["problems"]
    assert (found["verdict"], "crashed with" in problem, "planted" in problem) == ("incomplete", True, False)


def test_a_folder_that_cannot_be_made_gives_an_incomplete_report(launch, tmp_path):
    (tmp_path / "out").touch()
    assert launch("report(verdict='conformant')")["verdict"] == "incomplete"


def test_a_stopped_run_starts_no_suite(launch, tmp_path):
    (stop := Event()).set()
    assert launch("report(verdict='conformant')", stop=stop)["verdict"] == "incomplete"
    assert not (tmp_path / "out" / LOG_NAME).exists()


def test_a_suite_that_hangs_is_stopped_and_the_report_says_so(launch):
    found = launch("time.sleep(600)", timeout=0.1)
    assert (found["verdict"], "stopped after 0.1 s" in found["problems"][0]) == ("incomplete", True)


def test_a_suite_that_cleans_up_after_its_timeout_is_not_called_interrupted(launch, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(suite, "time", clock)
    interrupted = {"problems": [INTERRUPTED], "problem_findings": [{"message": INTERRUPTED}]}
    script = f"signal.signal(signal.SIGTERM, lambda *_: sys.exit(report(**{interrupted})))"
    found = launch(
        f"{script}; start_a_check(); time.sleep(600)",
        timeout=60,
        on_check=lambda _: setattr(clock, "monotonic", lambda: 61),
    )
    assert "stopped after 60 s" in found["problems"][0]
    assert found["problem_findings"][0]["message"] == found["problems"][0]


def test_a_suite_that_ignores_the_stop_is_killed(launch, monkeypatch):
    monkeypatch.setattr(processes, "GRACE_SECONDS", 0.1)
    stop, script = Event(), "signal.signal(signal.SIGTERM, signal.SIG_IGN); start_a_check(); time.sleep(600)"
    assert launch(script, stop=stop, on_check=lambda _: stop.set())["problems"] == [INTERRUPTED]


def test_ctrl_c_waits_for_the_suite_to_clean_up(launch, tmp_path):
    def interrupt(_):
        raise KeyboardInterrupt

    script = "signal.signal(signal.SIGTERM, lambda *_: sys.exit(report(clean=True))); start_a_check(); time.sleep(600)"
    with pytest.raises(KeyboardInterrupt):
        launch(script, on_check=interrupt)
    assert json.loads((tmp_path / "out/report.json").read_text())["clean"]
