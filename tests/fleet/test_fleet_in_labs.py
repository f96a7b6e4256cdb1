"""Three labs: one healthy, one broken, and one that has been switched off."""

import base64
import json
import shlex
import subprocess
import sys
from xml.etree import ElementTree

import pytest
import yaml

from aliquot.cli import main
from aliquot.fleet import in_cluster
from aliquot.kube import kinds
from aliquot.suite.pods.manifests import NAMESPACE
from aliquot_lab import lifecycle
from tests.lab.driver import eventually
from tests.reports.support import CAP, ROOT, conform_command, validate
from tests.suite.support import installed

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fleet")


@pytest.fixture(scope="module")
def sites(folder):
    with lifecycle.running(folder / "gone") as gone:
        (folder / "gone.kubeconfig").write_text(gone.kubeconfig.read_text())
    with installed(folder / "a", "NvFractions") as healthy, installed(folder / "b", "NvFractions") as broken:
        broken.lab.inject("memory-hook-skipped")
        sites = {"healthy": healthy, "broken": broken}
        hosts = {
            name: yaml.safe_load(site.lab.inventory.read_text())["gpu_clusters"]["hosts"]["lab"]
            for name, site in sites.items()
        }
        hosts["gone"] = hosts["healthy"] | {"aliquot_kubeconfig": "gone.kubeconfig"}
        (folder / "hosts.yml").write_text(yaml.safe_dump({"gpu_clusters": {"hosts": hosts}}))
        yield sites


def run(folder, command):
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=900)


def as_printed(folder, command):
    """Run a command that a report offers."""
    return run(folder, [sys.executable, "-m", *shlex.split(command)])


@pytest.fixture(scope="module")
def night(sites, folder):
    done = run(folder, conform_command("hosts.yml", "out", "--profile=smoke", "--json"))
    print(done.stderr)
    return done, json.loads(done.stdout)


def test_one_report_has_three_right_verdicts(night, sites, folder):
    done, fleet = night
    validate("fleet", fleet)
    assert fleet == json.loads((folder / "out/fleet.json").read_text())
    assert (done.returncode, fleet["verdict"], fleet["hardware"]) == (1, "violated", "simulated")
    verdicts = [(each["cluster"], each["verdict"]) for each in fleet["clusters"]]
    assert verdicts == [("broken", "violated"), ("gone", "incomplete"), ("healthy", "conformant")]
    assert "cannot reach the API server" in fleet["clusters"][1]["findings"][0]["seen"]
    assert [each.get("name") for each in ElementTree.parse(folder / "out/junit.xml").getroot()] == list(
        dict(verdicts)
    )
    assert [site.leftovers() for site in sites.values()] == [[], []]


def test_the_clusters_run_side_by_side_with_plain_lines(night):
    progress = night[0].stderr
    assert "\x1b" not in progress
    assert progress.index("broken: started") < progress.index("healthy: memory checks")
    assert progress.index("healthy: started") < progress.index("broken: memory checks")


def test_each_gpus_bar_has_what_was_asked_and_what_was_measured(night):
    broken, _, healthy = (
        [
            found["ceilings"][0]
            for check in each["report"]["checks"]
            if check["id"] == CAP
            for found in check["nodes"].values()
        ]
        for each in night[1]["clusters"]
    )
    (broken,), (healthy,) = broken, healthy
    assert healthy["reached_mib"] < healthy["limit_mib"] == healthy["request_mib"] == healthy["card_mib"] // 2
    assert (healthy["stopped"], healthy["neighbour"]["took_mib"] >= 1024) == (True, True)
    assert (broken["stopped"], broken["reached_mib"]) == (False, broken["limit_mib"] + 1024)


def test_the_command_of_a_failure_reruns_it_alone(night, folder):
    (finding,) = (each for each in night[1]["clusters"][0]["findings"] if each["checks"] == [CAP])
    assert finding["next_step"].startswith("Check fractiond")
    assert as_printed(folder, finding["rerun"]).returncode == 1
    (again,) = json.loads((folder / "out/.rerun/fleet.json").read_text())["clusters"]
    assert [(check["id"], check["outcome"]) for check in again["report"]["checks"]] == [(CAP, "failed")]
    assert json.loads((folder / "out/fleet.json").read_text()) == night[1]


def test_a_failures_bundle_has_its_pods_after_they_are_gone(night, folder):
    (bundle,) = (each["bundle"] for each in night[1]["clusters"][0]["findings"] if each["checks"] == [CAP])
    assert len(bundle["pods"]) == len(bundle["logs"]) == 2
    assert any('"allocated_mib"' in log for log in bundle["logs"].values())
    done = as_printed(folder, bundle["why"][0])
    assert (done.returncode, bundle["pods"][0] in done.stdout) == (0, True), done.stdout + done.stderr
    assert not (folder / "out/healthy/bundles").exists()


def test_a_run_with_the_charts_rights_keeps_its_report_and_its_history(night, sites, tmp_path, monkeypatch):
    """What the CronJob's pod does, without a pod. The rig has the real one."""
    site, variables = sites["broken"], {"aliquot_pins": "2026-11", "aliquot_sharing_mode": "NvFractions"}
    eventually(lambda: not site.cluster.get(kinds.NAMESPACE, NAMESPACE))
    nightly = {
        "enabled": True,
        "suspend": True,
        "cluster": "broken",
        "image": "unused",
        "variables": variables,
    }
    values = {"sharingMode": "NvFractions", "nightly": nightly}
    site.driver.helm("install", "nightly", ROOT / "charts/gpu-conformance", "--values", "-", values=values)
    path = f"{kinds.SERVICE_ACCOUNT.path(NAMESPACE, NAMESPACE)}/token"
    (tmp_path / "token").write_text(site.driver.request("POST", path, {"spec": {}})["status"]["token"])
    server = yaml.safe_load(site.lab.kubeconfig.read_text())["clusters"][0]["cluster"]
    (tmp_path / "ca.crt").write_bytes(base64.b64decode(server["certificate-authority-data"]))
    (tmp_path / "variables.json").write_text(json.dumps(variables))
    monkeypatch.setattr(in_cluster, "ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", server["server"].rpartition(":")[2])

    def one_night(name):
        options = [
            f"--variables={tmp_path}/variables.json",
            f"--report-dir={tmp_path / name}",
            f"--check={CAP}",
        ]
        code = main(["nightly", "--cluster=broken", *options])
        return code, site.cluster.get(kinds.CONFIG_MAP, in_cluster.REPORT, NAMESPACE)

    code, kept = one_night("first")
    assert (code, kept["metadata"]["labels"]) == (1, {in_cluster.VERDICT_LABEL: "violated"})
    assert len(list(tmp_path.glob("first/broken/bundles/*"))) == 1
    site.lab.clear_faults()
    code, kept = one_night("second")
    assert (code, f"{CAP}: failed → passed" in kept["data"]["summary.md"]) == (0, True)
