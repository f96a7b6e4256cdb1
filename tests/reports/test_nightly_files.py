"""The CronJob's chart, the alert rules and the workflows, offline."""

import base64
import json
import os
import re
import subprocess
import tarfile
from io import BytesIO
from types import SimpleNamespace

import pytest
import yaml

from aliquot.cli import main
from aliquot.cli.arguments import parser
from aliquot.cli.conform import read_selection
from aliquot.fleet import in_cluster
from aliquot.helm.manifests import parse_manifests
from aliquot.suite.runner.piped_variables import PipedVariables
from aliquot.util.merge import merge
from aliquot_lab import binaries
from tests.reports.support import (
    ROOT,
    actionlint,
    crashed,
    drifted,
    promtool,
    published,
    report,
    skipping,
    unreachable,
)

CHART = ROOT / "charts/gpu-conformance"
RULES = CHART / "files/alerts.yml"
NIGHTLY = {"enabled": True, "cluster": "prod", "image": "example.com/aliquot:1"}
VALUES = {"sharingMode": "NvFractions", "nightly": NIGHTLY | {"variables": {"aliquot_pins": "2026-11"}}}


def render(**changes):
    """Return the chart's objects by kind, or Helm's error message."""
    command = [binaries.helm(), "template", CHART, "--values", "-"]
    done = subprocess.run(command, input=json.dumps(merge(VALUES, changes)), capture_output=True, text=True)
    return done.stderr if done.returncode else {each["kind"]: each for each in parse_manifests(done.stdout)}


def test_the_cron_jobs_command_and_variables_are_what_the_runner_takes(tmp_path):
    variables = {"aliquot_queue_files": ["q.yml"], "aliquot_waive": {"containerd-version": "{{ a }}: 'b'"}}
    queue = {"apiVersion": "scheduling.run.ai/v2", "kind": "Queue", "metadata": {"name": "vision"}}
    files = {"q.yml": yaml.safe_dump(queue | {"spec": {"resources": {"gpu": {"quota": 1}}}})}
    options = {"checks": ["stack.*"], "optIn": ["pending"], "waits": {"start": 600}, "runAsUser": 1000660000}
    found = render(nightly={"variables": variables, "files": files, "noUsage": True, **options})

    pod = found["CronJob"]["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    arguments = parser().parse_args(pod["containers"][0]["args"])
    assert read_selection(arguments).options == ["--check=stack.*", "--opt-in=pending", "--wait=start=600"]
    assert (pod["securityContext"]["runAsUser"], arguments.no_usage) == (1000660000, True)
    for name, content in found["Secret"]["data"].items():
        (tmp_path / name).write_bytes(base64.b64decode(content))
    given = json.loads((tmp_path / arguments.variables.name).read_text()) | {"aliquot_context": "any"}
    spec = PipedVariables(given, tmp_path).spec("prod")
    assert (spec.mode, spec.queues[0].name, spec.waive) == (
        "NvFractions",
        "vision",
        variables["aliquot_waive"],
    )


def test_the_cron_job_skips_by_its_value_and_by_the_variable(tmp_path):
    variables = {"aliquot_skip_checks": {"node.*": "no SSH"}}
    found = render(nightly={"variables": variables, "skip": {"memory.per-device": "ticket=7: $(HOME)"}})

    (container,) = found["CronJob"]["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    # Kubernetes would expand $(HOME) in an argument, and turns $$ into $.
    assert read_selection(parser().parse_args(container["args"])).skips == (
        "memory.per-device=ticket=7: $$(HOME)",
    )
    given = json.loads(base64.b64decode(found["Secret"]["data"]["variables.json"])) | {
        "aliquot_context": "any"
    }
    assert PipedVariables(given, tmp_path).spec("prod").skip_checks == {"node.*": "no SSH"}


@pytest.mark.parametrize(
    ("nightly", "complaint"),
    [
        ({"image": ""}, "nightly.image is required"),
        ({"cluster": ""}, "nightly.cluster is required"),
        ({"variables": {"aliquot_pins": ""}}, "needs aliquot_pins"),
        ({"variables": {"aliquot_sharing_mode": "HamiCore"}}, "Make them agree"),
        ({"optIn": ["reclaim"]}, "Set optIn.reclaim too"),
        ({"pushgateway": {"url": "http://me:planted@gateway"}}, "goes in nightly.pushgateway.secret"),
        ({"skip": ["memory.per-device"]}, "skip"),
        ({"skip": {"memory.per-device": " "}}, "skip"),
        ({"shedule": "0 1 * * *"}, "shedule"),
    ],
)
def test_values_that_could_not_work_are_refused(nightly, complaint):
    assert complaint in (said := render(nightly=nightly))
    assert "planted" not in said


def test_outside_a_pod_the_runner_refuses(tmp_path, capsys, monkeypatch):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    (file := tmp_path / "variables.yml").write_text("aliquot_pins: 2026-11\n")
    assert main(["nightly", "--cluster=a", f"--variables={file}", f"--report-dir={tmp_path}"]) == 2
    assert "only in a pod" in capsys.readouterr().err


def test_a_report_too_large_for_a_config_map_loses_its_bundles_first(tmp_path):
    fleet, applied = published(tmp_path, report(cap="failed")), []
    (tmp_path / "prod/bundles").mkdir(parents=True)
    (tmp_path / "prod/bundles/large.json").write_bytes(os.urandom(2**20))
    in_cluster.store_report(SimpleNamespace(apply=applied.append), fleet, tmp_path)
    with tarfile.open(
        fileobj=BytesIO(base64.b64decode(applied[0]["binaryData"]["report.tar.gz"]))
    ) as archive:
        assert {"fleet.json", "index.html"} <= set(archive.getnames())
    assert applied[0]["metadata"]["annotations"]["aliquot.dev/archive"] == "without-bundles"


def test_the_prometheus_rule_holds_the_rules_file():
    assert render(alerts={"enabled": True})["PrometheusRule"]["spec"] == yaml.safe_load(RULES.read_text())
    assert "5 rules found" in promtool("check", "rules", RULES)


def test_the_alerts_fire_on_the_right_nights(tmp_path):
    """The series are the metrics that these nights really give. After the fifth, no run reports any more."""
    ok, bad, cut_off = report, lambda name, day: report(name, "failed", day=day), unreachable
    stories = {
        "sound": [ok] * 5,
        "broken": [ok, bad, cut_off, ok, ok],
        "cut-off": [ok, cut_off, cut_off, cut_off, ok],
        "drifted": [ok, drifted, crashed, ok, ok],
        "skipped": [ok, bad, skipping, crashed, ok],
        "older": [ok, drifted, ok, ok, ok],
    }
    series = {}
    for night in range(5):
        fleet = published(tmp_path, *(runs[night](name, day=night + 1) for name, runs in stories.items()))
        promtool("check", "metrics", stdin=(text := (tmp_path / "metrics.prom").read_text()))
        for name, value in re.findall(r"^(\w+\{.*\}) (\d+)$", text, re.MULTILINE):
            if 'check_severity{cluster="older"' in name:  # the runner of version 0.1.0 exports none
                continue
            # promtool's clock starts at 0, which stands for the end of the first run.
            series.setdefault(name, ["_"] * 5)[night] = str(night * 86400) if "timestamp" in name else value
    assert fleet["verdict"] == "conformant"

    def firing(day, *alerts):
        samples = [{"labels": f'{{alertname="GpuSharing{a}",cluster="{c}"}}', "value": 1} for a, c in alerts]
        expression = 'max by (alertname, cluster) (ALERTS{alertstate="firing"})'
        return {"expr": expression, "eval_time": f"{day}d", "exp_samples": samples}

    expectations = [
        firing(0),
        firing(1, *(("Violated", name) for name in ("broken", "skipped", "older")), ("Degraded", "drifted")),
        firing(2, ("Violated", "broken"), ("Degraded", "drifted")),
        firing(3, ("Untested", "cut-off")),
        firing(4),
        firing(7),
        firing(8, *(("NotRun", name) for name in stories)),
        firing(9),
        firing(11, ("MetricsMissing", "")),
    ]
    expectations[-1]["exp_samples"][0]["labels"] = '{alertname="GpuSharingMetricsMissing"}'
    inputs = [
        {"series": name, "values": " ".join(values + values[-1:] * 4)} for name, values in series.items()
    ]
    tests = [{"interval": "1d", "input_series": inputs, "promql_expr_test": expectations}]
    (file := tmp_path / "rules-test.yml").write_text(
        yaml.safe_dump({"rule_files": [str(RULES)], "evaluation_interval": "1d", "tests": tests})
    )
    assert "SUCCESS" in promtool("test", "rules", file)


def test_the_workflows_pass_actionlint():
    assert actionlint(".github/workflows/ci.yml", "examples/nightly-workflow.yml") == ""


def test_the_projects_workflow_calls_the_make_targets_of_its_ci_script():
    job = yaml.safe_load((ROOT / ".github/workflows/ci.yml").read_text())["jobs"]["make"]
    lines = re.findall(r"^(?:nice -n \d+ )?make ([\w =-]+)", (ROOT / ".ci/run").read_text(), re.MULTILINE)
    called = [word for line in lines for word in line.split() if not word.startswith("-") and "=" not in word]
    called.remove("dev")  # it only builds the environment, as each other target does first
    assert job["strategy"]["matrix"]["target"] == called
    assert job["steps"][-1] == {"run": "make ${{ matrix.target }}"}


@pytest.mark.parametrize("namespace", ["", "nvidia"])
def test_with_no_enforcer_the_dcgm_exporter_may_be_read_only_where_the_values_say(namespace):
    command = [binaries.helm(), "template", CHART, "--set=sharingMode=Disabled"]
    text = subprocess.check_output([*command, f"--set=gpuOperatorNamespace={namespace}"], text=True)
    roles = [each for each in parse_manifests(text) if "pods/proxy" in str(each.get("rules"))]
    assert [each["metadata"]["namespace"] for each in roles] == [namespace] * bool(namespace)
