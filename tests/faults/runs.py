"""Runs the conformance suite against a lab, and judges whether it has caught a fault."""

import json
import os
import subprocess
from dataclasses import dataclass

from aliquot.cluster.pods import controller
from aliquot.reports.findings import findings
from aliquot.resources import ROOT
from aliquot.util.trees import dig
from aliquot_lab.kube import kinds
from aliquot_lab.kube.objects import holds
from tests.faults.matrix import FAILED, MATRIX, PASSED, UNTESTED, WARNING
from tests.forked import ForkedPytest
from tests.lab.driver import Driver, eventually
from tests.reports.support import validate

ENDINGS = {FAILED: (1, "violated"), UNTESTED: (10, "incomplete"), PASSED: (0, "conformant")}


@dataclass
class SuiteResult:
    """The exit code, the terminal output and the report of one run."""

    exit_code: int
    output: str
    report: dict

    @property
    def checks(self):
        return {check["id"]: check for check in self.report["checks"]}

    @property
    def outcomes(self):
        return {check_id: check["outcome"] for check_id, check in self.checks.items()}


def run_suite(lab, report_dir, *options, checks=()):
    """Run the suite, or only the named checks, in a process of its own."""
    target = ["--ansible-inventory", lab.inventory, "--cluster", "lab", "--report-dir", report_dir]
    with ForkedPytest(
        ["conformance", *target, *options, *(f"--check={each}" for each in checks)], ROOT
    ) as process:
        try:
            output, _ = process.communicate(timeout=900)
        finally:
            process.kill()
    print(output)
    return SuiteResult(process.returncode, output, json.loads((report_dir / "report.json").read_text()))


def assert_caught(result, row):
    """Assert that each of a row's checks has ended as the row says, and that the verdict and the output show it."""
    assert result.report["problems"] == []
    if row.outcome == WARNING:
        assert result.exit_code == 0
        assert all(result.checks[check]["evidence"]["warnings"][0] in result.output for check in row.checks)
        return
    judged = {check: result.outcomes.get(check) for check in row.checks} if row.profile else result.outcomes
    assert judged == dict.fromkeys(row.checks, row.outcome)
    assert (result.exit_code, result.report["verdict"]) == ENDINGS[row.outcome]
    assert row.outcome == PASSED or all(check in result.output for check in row.checks)
    if row.node and "memory.past-share" in row.checks:
        by_node = result.checks["memory.past-share"]["nodes"]
        assert {node for node in by_node if by_node[node]["outcome"] != "passed"} == {row.node}
        assert len(by_node) == len(row.lab.nodes)


def assert_explained(result, row, folder):
    """Assert that the row's fault has its cause or its fix, and that a cause makes it one finding on the page."""
    validate("report", result.report)
    found = findings(result.report, folder, "lab", lambda *_: "")
    assert [cause["id"] for cause in result.report["causes"]] == [row.cause] * bool(row.cause)
    if row.cause:
        (finding,) = found
        assert set(finding["checks"]) == {
            check for check, outcome in result.outcomes.items() if outcome in (FAILED, UNTESTED)
        }
        assert finding["nodes"] == [row.node] or not row.node
        assert finding["next_step"] in result.output
    if row.fix:
        steps = " ".join(finding["next_step"] for finding in found)
        assert {other.fix for other in MATRIX if other.fix and other.fix in steps} == {row.fix}


def assert_mended(lab, result, run_again):
    """Run the commands of a result's cause as they are printed, and assert that the same checks then pass."""
    (cause,) = result.report["causes"]
    script = "\n".join(command["line"] for command in cause["commands"])
    path = os.pathsep.join([str(lab.bin), os.defpath])
    subprocess.run(
        ["bash", "-ec", script], env={"PATH": path, "HOME": str(lab.directory)}, check=True, timeout=60
    )

    def daemons_are_back():
        daemon_sets = Driver(lab).all(kinds.DAEMON_SET)
        pods = [pod for pod in Driver(lab).all(kinds.POD) if dig(controller(pod), "kind") == "DaemonSet"]
        wanted = sum(each["status"]["desiredNumberScheduled"] for each in daemon_sets)
        return sum(map(holds, pods)) == wanted

    eventually(daemons_are_back)
    assert run_again().exit_code == 0
