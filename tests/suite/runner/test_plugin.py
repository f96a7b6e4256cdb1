"""The plugin runs a user's own checks, whether they use today's names or those of the first release."""

import shutil

import pytest

from tests.reports.support import published, validate
from tests.suite.support import ROOT, Run

CHECKS = """
from aliquot.suite import CheckScope, Failed, Reach, check

@check("stack.released", "A claim.", reach=Reach.CLUSTER)
def test_released(subject, finding):
    finding.record(nodes=list(subject.nodes))
    raise Failed("there is no queue. Create it.")

@check("memory.released", "A claim.")
def test_released_on_a_node(bench, finding):
    finding.record(node=bench.node, capped=bench.promise.caps_memory)
    finding.passed("it holds")

@check("stack.current", "A claim.", scope=CheckScope.CLUSTER)
def test_current(cluster, result):
    raise Failed("there is no pool.", "Create it.")
"""


@pytest.fixture
def run(memory, tmp_path):
    memory.install()
    (folder := tmp_path / "checks").mkdir()
    (folder / "test_own.py").write_text(CHECKS)
    for name in ("conftest.py", "pytest.ini"):
        shutil.copy(ROOT / "conformance" / name, folder)
    return lambda *arguments: Run(memory.inventory, tmp_path / "lab", *arguments, checks=folder).result()


def test_the_released_fixtures_work_and_warn(run):
    result = run("--check=*.released")

    assert result["stack.released"]["evidence"] == {"nodes": ["gpu-1"]}
    assert result["memory.released"]["nodes"]["gpu-1"]["evidence"] == {"node": "gpu-1", "capped": True}
    assert (result.having("failed"), result.having("passed")) == ({"stack.released"}, {"memory.released"})
    for old, new in {"subject": "cluster", "bench": "node", "finding": "result"}.items():
        assert f"The fixture {old} is deprecated. Use {new}." in result.output


def test_a_next_step_reaches_the_fleets_report_as_a_field_and_an_older_message_whole(run, tmp_path):
    report = run("--check=stack.*").report
    validate("report", report)
    (cluster,) = published(tmp_path, report)["clusters"]

    found = {each["checks"][0]: each for each in cluster["findings"]}
    assert (found["stack.current"]["seen"], found["stack.current"]["next_step"]) == (
        "there is no pool.",
        "Create it.",
    )
    assert found["stack.released"]["seen"] == "there is no queue. Create it."


def test_verbose_shows_each_request_without_the_token(run):
    output = run("--check=stack.current", "-v").output
    assert ("/api/v1/nodes" in output, "in-memory" in output) == (True, False)
