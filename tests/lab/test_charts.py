"""Every stand-in chart renders, and KAI's turns the sharing values into the Config of its version."""

import json
import subprocess

import pytest
import yaml

from aliquot.helm.manifests import parse_manifests
from aliquot_lab import binaries
from aliquot_lab.charts.packaging import package
from aliquot_lab.charts.releases import RELEASES

BY_VERSION = {release.version: release for release in RELEASES}


def render(folder, version, values=None, helm=4):
    chart = folder / "chart.tgz"
    chart.write_bytes(package(BY_VERSION[version]))
    command = [binaries.helm(helm), "template", "release", chart, "--values", "-"]
    done = subprocess.run(command, input=json.dumps(values or {}), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return parse_manifests(done.stdout)


def kai_config(objects):
    (holder,) = (obj for obj in objects if obj["metadata"]["name"] == "kai-config-manifest")
    return yaml.safe_load(holder["data"]["config.yaml"])["spec"]


@pytest.mark.parametrize("version", BY_VERSION)
def test_both_helms_render_the_same_objects(tmp_path, version):
    objects = render(tmp_path, version, helm=3)
    assert "Deployment" in {obj["kind"] for obj in objects}
    assert objects == render(tmp_path, version, helm=4)


@pytest.mark.parametrize(
    ("version", "given", "mode", "boolean"),
    [
        ("v0.16.8", {}, None, False),
        ("v0.17.0", {"gpuSharing": True}, None, True),
        ("v0.17.0", {"gpuSharingMode": "HamiCore"}, None, False),
        ("v0.18.6", {}, "NonMemoryEnforced", None),
        ("v0.18.6", {"gpuSharing": False}, None, False),
        ("v0.18.9", {"gpuSharing": True, "gpuSharingMode": "Disabled"}, "Disabled", None),
    ],
)
def test_the_sharing_values_reach_the_config(tmp_path, version, given, mode, boolean):
    spec = kai_config(render(tmp_path, version, {"global": given}))
    assert (spec["global"].get("gpuSharingMode"), spec["admission"].get("gpuSharing")) == (mode, boolean)


@pytest.mark.parametrize(("given", "written"), [("", ""), (None, "absent")])
def test_only_an_empty_runtime_class_turns_it_off(tmp_path, given, written):
    spec = kai_config(render(tmp_path, "v0.17.0", {"admission": {"gpuFractionRuntimeClassName": given}}))
    assert spec["admission"].get("gpuFractionRuntimeClassName", "absent") == written
