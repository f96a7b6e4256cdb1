"""Reports as the suite writes them, made without a cluster, and the tools that judge the outputs."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from referencing import Registry, Resource

from aliquot.model import schema
from aliquot.model.finding import Finding
from aliquot.reports.findings import rerun_by_cli
from aliquot.reports.publishing import publish
from aliquot.suite.declaration import Check
from aliquot.suite.outcomes import CheckEnded, CheckResult, Outcome
from aliquot.suite.runner.report import SuiteRun
from aliquot.suite.runner.selection import Selection
from aliquot_lab import binaries
from benchmarks import browser

ROOT = Path(__file__).parents[2]
CAP = "memory.past-share"


def promtool(*arguments, stdin=""):
    if not (program := shutil.which("promtool")):
        pytest.skip("promtool is not on PATH; Debian has it in the package prometheus")
    return _output_of(program, arguments, stdin)


def running_browser(profile):
    return browser.running_browser(browser.find_browser() or pytest.skip(browser.NO_BROWSER), profile)


def actionlint(*arguments):
    return _output_of(binaries.conda_prefix("actionlint", "1.7.12") / "bin/actionlint", arguments, "")


def _output_of(program, arguments, stdin):
    done = subprocess.run([program, *arguments], input=stdin, capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def validate(name, document):
    registry = Registry().with_resource("report.json", Resource.from_contents(schema.load("report")))
    Draft202012Validator(schema.load(name), registry=registry).validate(document)


def conform_command(inventory, reports, *options):
    return [sys.executable, "-m", "aliquot", "conform", "-i", inventory, f"--report-dir={reports}", *options]


def report(cluster="prod", cap="passed", *, day=1, node="gpu-0", text="", reached=None, **scope):
    """Return one cluster's report with two checks. `text` goes wherever a cluster's own words do."""
    uuid, reached = f"GPU-1{text}", reached or (21504 if cap == "failed" else 20060)
    half = {"request_mib": 20480, "limit_mib": 20480}
    ended = CheckEnded(f"{node}: pod half1{text} allocated {reached:,} MiB.", f"Check fractiond on {node}.")
    found = CheckResult(Outcome(cap), str(ended), finding=ended.finding)
    found.record(node=node, card_mib=40960, tried_mib=21504, cuda_error=None)
    found.record(limit_mib=20480, reached_mib=reached, faults=[f"a fault{text}"])
    found.ceilings.append(
        {"gpu_uuid": uuid, "gpu_name": f"A100{text}", "card_mib": 40960, "pod": f"half1{text}", **half}
        | {"reached_mib": reached, "stopped": reached < 20480}
        | {"neighbour": {"pod": f"half2{text}", **half, "took_mib": 1444}}
    )
    if cap == "failed":
        pod = "aliquot-conformance/half1"
        found.bundle = {"file": f"bundles/{CAP}.json", "pods": [pod], "logs": {pod: f"a log{text}"}}
        found.bundle["events"] = [f"an event{text}"]
    proof = CheckResult(nodes={node: found})
    proof.adopt_worst()
    results = {
        Check("stack.services", "The services run."): CheckResult(Outcome.PASSED, "they do"),
        Check(CAP, "A half is capped.", proves_enforcement=True): proof,
    }
    made = dated(SuiteRun(cluster, results=results), day)
    made["scope"] |= {
        "nodes_tested": 1,
        "nodes_total": 2,
        "devices": {node: [{"uuid": uuid, "name": f"A100{text}"}]},
    }
    made["scope"] |= {"nodes_not_tested": {f"gpu-1{text}": f"it is cordoned{text}"}, **scope}
    return made | {"mode": "NvFractions", "pins": "2026-11", "hardware": "simulated"}


def with_coverage(made, *, uncovered=2, nodes=1, uncapped=(), text=""):
    """Return the report with 212 covered fractions, and `uncovered` others on each of `nodes` unproved nodes."""
    reason = f"it has no proof{text}"
    unproved = {"state": "never", "since": None, "fractions": uncovered, "reason": reason}
    names = [f"busy-{number}{text}" for number in range(nodes)]
    total = 212 + uncovered * nodes
    coverage = {
        "fractions": total,
        "covered": 212,
        "percent": 212_000 // total / 10,
        "required": 95,
        "judged": True,
    }
    coverage["uncovered"] = [
        {"pod": f"vision/train-{number}{text}", "node": name, "reason": reason}
        for name in names
        for number in range(uncovered)
    ]
    coverage["nodes"] = dict.fromkeys(names, unproved)
    coverage["nodes"]["gpu-0"] = {"state": "proved", "since": made["finished"], "fractions": 212}
    return made | {"coverage": coverage | {"uncapped_pods": None if uncapped is None else list(uncapped)}}


def with_cause(made, *, teams=7, text=""):
    """Return a report whose cap has failed, with a cause that also accounts for a failed coverage check."""
    (node,) = made["checks"][1]["nodes"]
    record = {
        "id": "coverage.failed-nodes",
        "outcome": "failed",
        "message": "it stands",
        "evidence": {},
        "nodes": {},
    }
    cause = {
        "id": "variables-missing",
        "link": "variables",
        "title": f"a title{text}",
        "outcome": "failed",
        "nodes": [node],
        "seen": f"some evidence{text}",
        "fix": f"Restart fractiond{text}.",
        "commands": [
            {"purpose": f"a purpose{text}", "line": f"kubectl delete pod --selector={'x' * 90}{text}"}
        ],
        "checks": {CAP: [node], record["id"]: []},
        "last_good_proofs": {node: "2026-10-30T02:17:00+00:00"},
        "exposed": {
            f"team-{number}{text}": [{"pod": f"train{text}", "node": node, "started_since_proof": number > 0}]
            for number in range(teams)
        },
    }
    return made | {"checks": [*made["checks"], made["checks"][0] | record], "causes": [cause]}


def drifted(cluster="prod", cap="passed", *, day=1):
    """Return a report in which a check of severity warning has failed."""
    made = report(cluster, cap, day=day)
    made["checks"][0] |= {"outcome": "failed", "severity": "warning", "message": "no replica is ready"}
    return made | {"verdict": "violated"}


def skipping(cluster="prod", *, day=1, reason="a ticket is open"):
    """Return a report in which the user skips the proof of the cap."""
    made = report(cluster, "not_applicable", day=day)
    made["checks"][1] |= {"message": f"skipped: {reason}", "evidence": {"skipped": reason}, "nodes": {}}
    return made | {"skipped": {"memory.*": reason}}


def crashed(cluster="prod", *, day=1):
    """Return the report of a suite that did not start, which has no check at all."""
    return dated(SuiteRun(cluster, problems=[Finding("the suite wrote no report")]), day)


def unreachable(cluster="prod", *, day=1, text=""):
    problem = f"cannot reach the API server at https://127.0.0.1:1: refused{text}"
    results = {Check(id, "A claim."): CheckResult(message=problem) for id in ("stack.services", CAP)}
    return dated(SuiteRun(cluster, results=results, problems=[Finding(problem)]), day)


def dated(run, day):
    times = {"started": f"2026-11-{day:02}T02:17:00+00:00", "finished": f"2026-11-{day:02}T02:21:00+00:00"}
    return json.loads(json.dumps(run.report())) | times


def published(folder, *reports):
    publish(reports, folder, rerun_by_cli(Path("hosts.yml"), folder, Selection()))
    fleet = json.loads((folder / "fleet.json").read_text())
    validate("fleet", fleet)
    return fleet
