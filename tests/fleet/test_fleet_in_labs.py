"""`aliquot conform`, `nightly` and `rollout` run from end to end on a shared lab."""

import base64
import json
import shlex
import socket
import subprocess
import sys
import tarfile
from io import BytesIO

import pytest
import yaml

from aliquot.cli import main
from aliquot.fleet import in_cluster
from aliquot.kube import Cluster, kinds
from aliquot.suite.pods.manifests import NAMESPACE
from tests.reports.support import CAP, ROOT, conform_command, validate
from tests.shared_labs import NV_FRACTIONS
from tests.suite.support import Site

pytestmark = pytest.mark.lab(NV_FRACTIONS)


@pytest.fixture
def site(lab):
    with Cluster("lab", lab.kubeconfig) as cluster:
        yield Site(lab, cluster)


def variables_of(inventory):
    return yaml.safe_load(inventory.read_text())["gpu_clusters"]["hosts"]["lab"]


def write_inventory(folder, **hosts):
    (folder / "hosts.yml").write_text(yaml.safe_dump({"gpu_clusters": {"hosts": hosts}}))
    return str(folder / "hosts.yml")


def ceiling_of(report):
    (check,) = (each for each in report["checks"] if each["id"] == CAP)
    ((ceiling,),) = (found["ceilings"] for found in check["nodes"].values())
    return ceiling


@pytest.mark.lasts(70)
def test_a_broken_and_an_absent_cluster_get_their_verdicts_and_commands_that_work(site, tmp_path):
    def run(*command):
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=900)

    site.lab.inject("memory-hook-skipped")
    with socket.socket() as closed:  # It is bound and does not listen, so it refuses connections.
        closed.bind(("127.0.0.1", 0))
        config = yaml.safe_load(site.lab.kubeconfig.read_text())
        config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{closed.getsockname()[1]}"
        (tmp_path / "gone.kubeconfig").write_text(yaml.safe_dump(config))
        broken = variables_of(site.lab.inventory)
        write_inventory(tmp_path, broken=broken, gone=broken | {"aliquot_kubeconfig": "gone.kubeconfig"})
        done = run(*conform_command("hosts.yml", "out", f"--check={CAP}", "--check=stack.*", "--json"))

    validate("fleet", fleet := json.loads(done.stdout))
    assert (done.returncode, fleet["verdict"], fleet["hardware"]) == (1, "violated", "simulated")
    violated, incomplete = fleet["clusters"]
    assert (violated["cluster"], incomplete["cluster"], incomplete["verdict"]) == (
        "broken",
        "gone",
        "incomplete",
    )
    assert "cannot reach the API server" in incomplete["findings"][0]["seen"]
    assert ("broken: memory checks" in done.stderr, "\x1b" in done.stderr) == (True, False)
    ceiling = ceiling_of(violated["report"])
    assert (ceiling["stopped"], ceiling["reached_mib"]) == (False, ceiling["limit_mib"] + 1024)
    assert site.leftovers() == []

    (finding,) = (each for each in violated["findings"] if CAP in each["checks"])
    assert finding["cause"]["id"] == "hook-toolkit-or-driver"
    bundle = finding["bundle"]
    assert len(bundle["pods"]) == len(bundle["logs"]) == 2
    assert any('"allocated_mib"' in log for log in bundle["logs"].values())
    why = run(sys.executable, "-m", *shlex.split(bundle["why"][0]))
    assert (why.returncode, bundle["pods"][0] in why.stdout) == (0, True), why.stdout + why.stderr

    assert run(sys.executable, "-m", *shlex.split(finding["rerun"])).returncode == 1
    (again,) = json.loads((tmp_path / "out/.rerun/fleet.json").read_text())["clusters"]
    assert [(check["id"], check["outcome"]) for check in again["report"]["checks"]] == [(CAP, "failed")]
    assert json.loads((tmp_path / "out/fleet.json").read_text()) == fleet


@pytest.mark.lasts(50)
def test_a_rollout_proves_one_cluster_and_halts_over_another_in_its_wave(lab, memory, tmp_path, capsys):
    components = ("gpu_operator", "gpu_fractioning", "kai_scheduler")
    good = variables_of(lab.inventory) | {f"aliquot_{name}_ownership": "verify" for name in components}
    inventory = write_inventory(
        tmp_path,
        good=good | {"aliquot_wave": 0},
        lost=good | {"aliquot_wave": 0, "aliquot_context": "renamed"},
        later=variables_of(memory.inventory),
    )

    code = main(["rollout", "-i", inventory, f"--report-dir={tmp_path / 'out'}", "--json"])

    clusters = {each["cluster"]: each for each in json.loads(capsys.readouterr().out)["clusters"]}
    states = {name: (each["state"], each["changed"]) for name, each in clusters.items()}
    assert states == {"good": ("done", True), "lost": ("failed", False), "later": ("not_started", False)}, (
        clusters
    )
    assert (code, "renamed" in clusters["lost"]["detail"], memory.calls) == (1, True, [])
    report = json.loads((tmp_path / "out/good/report.json").read_text())
    assert report["scope"]["enforcement_proved"]
    assert not (tmp_path / "out/good/bundles").exists()
    ceiling = ceiling_of(report)
    assert ceiling["reached_mib"] < ceiling["limit_mib"] == ceiling["request_mib"] == ceiling["card_mib"] // 2
    assert (ceiling["stopped"], ceiling["neighbour"]["took_mib"] >= 1024) == (True, True)

    code = main(
        ["rollout", "-i", write_inventory(tmp_path, good=good), f"--report-dir={tmp_path / 'out'}", "--json"]
    )

    (again,) = json.loads(capsys.readouterr().out)["clusters"]
    assert (code, again["state"], again["changed"]) == (0, "done", False)


def test_a_run_with_the_charts_rights_keeps_its_report_and_its_history(site, tmp_path, monkeypatch):
    """This does what the CronJob's pod does, without a pod. The rig has the real one."""
    site.lab.inject("memory-hook-skipped")
    variables = {"aliquot_pins": "2026-11", "aliquot_sharing_mode": "NvFractions"}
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
    monkeypatch.setattr(in_cluster, "SERVICE_ACCOUNT_FOLDER", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", server["server"].rpartition(":")[2])

    def one_night(name, selection=f"--check={CAP}"):
        options = [
            f"--variables={tmp_path}/variables.json",
            f"--report-dir={tmp_path / name}",
            selection,
        ]
        code = main(["nightly", "--cluster=broken", *options])
        return code, site.cluster.get(kinds.CONFIG_MAP, in_cluster.REPORT, NAMESPACE)

    code, kept = one_night("first")
    assert (code, kept["metadata"]["labels"]) == (1, {in_cluster.VERDICT_LABEL: "violated"})
    assert len(list(tmp_path.glob("first/broken/bundles/*"))) == 1
    site.lab.clear_faults()
    code, kept = one_night("second")
    assert (code, f"{CAP}: failed → passed" in kept["data"]["summary.md"]) == (0, True)
    _, kept = one_night("third", "--profile=read-only")
    with tarfile.open(fileobj=BytesIO(base64.b64decode(kept["binaryData"][in_cluster.ARCHIVE]))) as archive:
        page = archive.extractfile("index.html").read().decode()
    assert ('class="bar"' in page, "Use is not known" in page) == (True, False)
