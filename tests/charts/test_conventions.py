"""What Helm's users expect of every chart: the standard labels, a kubeVersion and notes."""

import json
import subprocess

import pytest
import yaml

from aliquot import __version__
from aliquot.resources import CHARTS
from aliquot_lab import binaries

RUNNER = {
    "enabled": True,
    "cluster": "research",
    "image": "registry.example.com/aliquot:0.1.0",
    "variables": {"aliquot_pins": "2026-12", "aliquot_node_admission": True},
}
ON = {"enabled": True}
EVERYTHING = {
    "gpu-conformance": {
        "sharingMode": "HamiCore",
        "nightly": RUNNER | {"quarantine": ON},
        "admission": ON | {"karpenter": True, "scalingNamespace": "scaling", "serviceMonitor": ON},
        "alerts": ON,
        "usage": {"rules": ON, "dashboard": ON},
    },
    "gpu-pools": yaml.safe_load((CHARTS / "gpu-pools/example.yaml").read_text()),
    "gpu-tenancy": {
        "queues": [{"name": "vision"}],
        "manifests": [
            {
                "name": "speech",
                "labels": {"team": "", "app.kubernetes.io/part-of": "asr"},
                "spec": {"resources": {}},
            }
        ],
        "binding": {"action": "deny"},
    },
}
LEAST = {"gpu-conformance": {"sharingMode": "Disabled"}, "gpu-pools": {}, "gpu-tenancy": {}}
each_chart = pytest.mark.parametrize("chart", sorted(path.name for path in CHARTS.iterdir()))


def template(chart, values, *options, major=4):
    command = [binaries.helm(major), "template", "1", CHARTS / chart, "--values=-", *options]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)


def rendered(chart):
    done = template(chart, EVERYTHING[chart], "--kube-version=v1.34.0")
    assert done.returncode == 0, done.stderr
    return list(yaml.load_all(done.stdout, yaml.CSafeLoader))


@each_chart
def test_every_object_has_the_standard_labels(chart):
    standard = {
        "app.kubernetes.io/instance": "1",
        "app.kubernetes.io/managed-by": "Helm",
        "app.kubernetes.io/version": __version__,
        "helm.sh/chart": f"{chart}-0.1.0",
    }
    for each in rendered(chart):
        labels = each["metadata"].get("labels", {})
        assert labels.items() >= standard.items(), (each["kind"], each["metadata"]["name"])
        assert labels["app.kubernetes.io/name"] in (chart, "aliquot-admitter")


def test_a_manifests_own_labels_win():
    (queue,) = (each for each in rendered("gpu-tenancy") if each["metadata"]["name"] == "speech")

    assert queue["metadata"]["labels"].items() >= EVERYTHING["gpu-tenancy"]["manifests"][0]["labels"].items()


def test_no_selector_or_pod_has_a_label_that_an_upgrade_would_change():
    by_kind = {each["kind"]: each for each in rendered("gpu-conformance")}
    name = {"app.kubernetes.io/name": "aliquot-admitter"}

    deployment, service = by_kind["Deployment"]["spec"], by_kind["Service"]
    assert deployment["selector"]["matchLabels"] == deployment["template"]["metadata"]["labels"] == name
    assert service["spec"]["selector"] == by_kind["ServiceMonitor"]["spec"]["selector"]["matchLabels"] == name
    assert service["metadata"]["labels"].items() >= name.items()


@each_chart
@pytest.mark.parametrize("major", [3, 4])
def test_kube_version_admits_vendors_suffixes_and_helms_own_default(chart, major):
    def renders(*options):
        return template(chart, LEAST[chart], *options, major=major).returncode == 0

    for version in ("v1.25.0-eks-3cfe0ce", "v1.34.1-gke.1829001", "v1.33.5+rke2r1"):
        assert renders(f"--kube-version={version}"), version
    assert renders()
    assert not renders("--kube-version=v1.24.17")


@pytest.mark.parametrize(
    ("chart", "words"),
    [
        (
            "gpu-conformance",
            ["--from=cronjob/aliquot-conformance", "deployment/aliquot-admitter", "aliquot.dev/unproved"],
        ),
        (
            "gpu-pools",
            ["dev: nvidia.com/device-plugin.config=aliquot-time-sliced-4", "gpu-pools-time-slicing"],
        ),
        ("gpu-tenancy", ["kai.scheduler/queue: speech", "queue.aliquot.dev/"]),
    ],
)
def test_the_notes_name_only_what_is_turned_on(chart, words, memory):
    def notes(values):
        output = memory.helm("install", "notes", CHARTS / chart, "--dry-run=client", values=values)
        return output.partition("\nNOTES:\n")[2]

    full, least = notes(EVERYTHING[chart]), notes(LEAST[chart])

    assert least
    assert [word for word in words if word not in full or word in least] == []
