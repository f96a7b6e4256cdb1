"""charts/gpu-tenancy under plain Helm."""

import json
import subprocess

import pytest
import yaml

from aliquot import __version__
from aliquot.helm.manifests import parse_manifests
from aliquot.model.queues import from_short_form
from aliquot.resources import CHARTS
from aliquot_lab import binaries

CHART = CHARTS / "gpu-tenancy"


@pytest.fixture(scope="module", params=[3, 4], ids="helm{}".format)
def template(request):
    command = [binaries.helm(request.param), "template", CHART, "--values=-"]
    return lambda values: subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)


def test_the_chart_and_validation_agree_on_every_unit(template):
    amounts = {
        "gpu": [0, 0.5, "0.25", 12, "unlimited"],
        "cpu": [16, 0.5, "500m", "2", 2000000, "unlimited"],
        "memory": [0, "0", "256Gi", "1.5Ti", "500M", "64k", "512Mi", "2G", "1Pi", "unlimited"],
    }
    shares = [{resource: {"quota": amount}} for resource in amounts for amount in amounts[resource]]
    queues = [{"name": f"q{index}", **share} for index, share in enumerate([{}, *shares])]
    rendered = {
        each["metadata"]["name"]: each for each in parse_manifests(template({"queues": queues}).stdout)
    }
    for queue in queues:
        for resource, (quota, limit) in from_short_form(queue, "").shares.items():
            expected = {"quota": float(quota), "limit": float(limit), "overQuotaWeight": 1}
            assert rendered[queue["name"]]["spec"]["resources"][resource] == pytest.approx(expected)


def test_queues_are_kept_and_text_stays_text(template):
    spec = {"displayName": '{{ .Values }}: "R&D"\n---', "resources": {"gpu": {"quota": 1}}}
    values = {
        "queues": [{"name": "007", "priority": 0, "gpu": {"weight": 0}, "reclaim_min_runtime": "5m"}],
        "manifests": [{"name": "true", "annotations": {"helm.sh/resource-policy": "delete"}, "spec": spec}],
    }
    rendered = {each["metadata"]["name"]: each for each in parse_manifests(template(values).stdout)}
    assert rendered["true"]["spec"] == spec
    short = rendered["007"]["spec"]
    assert (short["priority"], short["resources"]["gpu"]["overQuotaWeight"], short["reclaimMinRuntime"]) == (
        0,
        0,
        "5m",
    )
    for queue in rendered.values():
        assert queue["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep"
        assert "Prune=false" in queue["metadata"]["annotations"]["argocd.argoproj.io/sync-options"]


@pytest.mark.parametrize("queue", [{"name": "a", "memory": {"quota": 256}}, {"name": "a", "gpus": {}}, {}])
def test_the_schema_rejects_bad_values(template, queue):
    done = template({"queues": [queue]})
    assert done.returncode != 0
    assert "schema" in done.stderr


def test_the_chart_has_the_packages_version():
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["version"] == __version__
