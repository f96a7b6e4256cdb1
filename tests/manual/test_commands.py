"""Each command of the README and the manual, as it is written there, in a clone of the last commit."""

import json

import pytest
import yaml

from aliquot.kube import kinds
from aliquot.util.trees import dig
from aliquot_lab.charts.packaging import package
from aliquot_lab.charts.releases import RELEASES
from tests.artifacts.oci_registry import running_registry
from tests.lab.driver import eventually
from tests.manual.blocks import block
from tests.manual.reader import Reader

pytestmark = pytest.mark.soak


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    with Reader(tmp_path_factory.mktemp("manual")) as reader:
        yield reader


@pytest.fixture(scope="module")
def research(reader):
    return reader.get_cluster("research")


def test_the_demo_ends_as_the_readme_shows(reader):
    said = reader.type("README.md", "make demo", but="make test")
    for line in block("README.md", "text", "CONFORMANT").splitlines():
        assert line.partition("GPU-")[0].removesuffix(" ...") in said


def test_the_way_to_a_real_cluster(reader, research):
    assert "failed=0" in reader.type("README.md", "aliquot validate")
    report = json.loads((reader.clone / "reports/research/report.json").read_text())
    assert report["verdict"] == "conformant"
    reader.activate()


def test_deploying_and_installing(reader, research):
    assert reader.type("docs/how-to/deploying.md", "site.yml").count("changed=0") == 2
    assert "## research: nothing to change" in reader.type("docs/how-to/deploying.md", "aliquot plan")
    (reader.clone / "gpus").mkdir()
    (reader.clone / "gpus" / "group_vars").mkdir()
    (reader.clone / "gpus/group_vars/all.yml").write_text(
        (reader.clone / "host_vars/research.yml").read_text()
    )
    said = reader.type(
        "docs/start/installing.md", "aliquot init", naming={"--context": "--name research --context"}
    )
    assert "aliquot.gpu.gate" in said


def test_the_survey(reader, research):
    contexts = {"gpu_clusters": {"hosts": {"research": {"aliquot_context": "research-admin"}}}}
    (reader.clone / "contexts.yml").write_text(yaml.safe_dump(contexts))
    assert "NvFractions" in reader.type(
        "docs/how-to/existing-clusters.md", "survey", naming={"=hosts.yml": "=found.yml"}
    )
    assert "2026-12" in (reader.clone / "found.yml").read_text()


def test_a_pod_and_why_it_waits(reader, research):
    research.ensure_namespace("vision")
    pod = yaml.safe_load(block("docs/start/modes.md", "yaml", "kind: Pod"))
    pod["metadata"]["namespace"] = "vision"
    eventually(lambda: research.cluster.create(pod))
    eventually(lambda: dig(research.cluster.get(kinds.POD, "trainer", "vision"), "status.phase") == "Running")
    reader.shell("kubectl create deployment api -n vision --image example.com/api:1")
    reader.shell("kubectl rollout status deployment/api -n vision")

    reader.type("docs/how-to/troubleshooting.md", "kubectl get", exits=[1, 1, 1])  # the lab has no Karpenter
    assert (
        reader.type("docs/how-to/troubleshooting.md", "aliquot why").count("pod vision/trainer is Running")
        == 3
    )
    assert "CONFORMANT" in reader.type("docs/concepts/caps.md", "aliquot why")
    assert "no running fraction" in reader.type("docs/how-to/restarts.md", "restart-uncapped")
    assert "vision" in reader.shell("aliquot queues -i hosts.yml --cluster research")
    reader.shell("kubectl delete -n vision deployment/api pod/trainer --now")
    eventually(lambda: not research.cluster.list(kinds.POD, "kai-resource-reservation"))


def test_conformance_and_reports(reader, research):
    placeholders = {"INV": "hosts.yml", "NAME": "research", "DIR": "reports/one --profile smoke"}
    assert "CONFORMANT" in reader.type("docs/how-to/conformance.md", "pytest", naming=placeholders)
    assert "failed=0" in reader.type("docs/how-to/reports.md", "conformance.yml")

    assert "1 proved" in reader.type("docs/how-to/nodes.md", "aliquot nodes")

    research.lab.inject("cap-doubled")
    reader.type("docs/how-to/reports.md", "aliquot conform ", exits=[1])
    assert "exposed" in reader.type(
        "docs/concepts/causes.md",
        "aliquot conform",
        exits=[1],
        naming={"--node": "--report-dir reports/causes --node"},
    )
    research.lab.clear_faults()
    bundle = reader.clone / "reports/research/bundles/memory.past-share.gpu-1.json"
    probe = next(
        item["metadata"]["name"]
        for item in json.loads(bundle.read_text())["items"]
        if item["kind"] == "Pod" and item["metadata"]["namespace"] == "aliquot-conformance"
    )
    said = reader.type(
        "docs/how-to/reports.md", "aliquot why", naming={"half1-3fa9c2": probe, "prod": "research"}
    )
    assert probe in said


def test_comparing_and_rolling_out(reader, research):
    assert "SAFE" in reader.type("docs/how-to/upgrades.md", "pins compare", only="pins compare")
    assert "CONFORMANT" in reader.type("docs/how-to/upgrades.md", "pins compare", only="rollout")
    assert "planned" in reader.type("docs/how-to/upgrades.md", "--resume")


def test_locking_and_checking_a_mirror(reader, research, tmp_path):
    with running_registry(tmp_path) as mirror:
        reader.settings |= {"HELM_REGISTRY_CONFIG": str(mirror.logins), "DOCKER_CONFIG": str(tmp_path)}
        reader.declare("research", aliquot_registry=mirror.host, aliquot_registry_ca_file=str(mirror.ca_file))
        for release in RELEASES:
            if release.version in ("v26.7.3", "v0.1.9", "v0.18.9"):
                mirror.push_chart(release.repository, package(release))
        for piece in json.loads(reader.shell("aliquot mirror -i hosts.yml --json")):
            if piece["kind"] == "image":
                mirror.push_image(piece["target"])

        assert "Complete" in reader.type("docs/how-to/air-gap.md", "skopeo", only="--check")
        reader.type("docs/how-to/upgrades.md", "pins lock")
    reader.declare(
        "research", **{key: research.base[key] for key in ("aliquot_registry", "aliquot_registry_ca_file")}
    )
    assert "sha256:" in (reader.clone / "pins/research.yml").read_text()


def test_the_conformance_chart(reader, research):
    # The namespace of an earlier run of the suite may still be terminating.
    eventually(lambda: not research.cluster.get(kinds.NAMESPACE, "aliquot-conformance"))
    assert "deployed" in reader.type("docs/how-to/conformance.md", "helm install")
    reader.shell("helm uninstall gpu-conformance -n aliquot-system")
    eventually(lambda: not research.cluster.get(kinds.NAMESPACE, "aliquot-conformance"))

    values = yaml.safe_load(block("docs/how-to/nightly.md", "yaml", "nightly.yml"))
    (reader.clone / "nightly.yml").write_text(yaml.safe_dump(values | {"alerts": {"enabled": False}}))
    reader.type("docs/how-to/nightly.md", "podman", but="podman")
    assert "created" in reader.type("docs/how-to/nightly.md", "create job", only="create job")

    values = yaml.safe_load(block("docs/how-to/admitter.md", "yaml", "admission.yml"))
    del values["alerts"], values["admission"]["serviceMonitor"]  # the lab has no Prometheus Operator
    (reader.clone / "admission.yml").write_text(yaml.safe_dump(values))
    reader.declare("research", aliquot_node_admission=True)
    assert "aliquot-admitter" in reader.type("docs/how-to/admitter.md", "helm upgrade")
    reader.declare("research", aliquot_node_admission=False)
    reader.shell("helm uninstall gpu-conformance -n aliquot-system")


def test_our_charts_under_plain_helm_and_uninstalling(reader, research):
    reader.shell("helm uninstall gpu-tenancy -n aliquot-system && kubectl delete queue vision")
    reader.declare("research", **yaml.safe_load(block("docs/how-to/pools.md", "yaml", "aliquot_pool_policy")))
    assert "deployed" in reader.type("docs/how-to/queues.md", "helm upgrade")
    assert "deployed" in reader.type("docs/how-to/pools.md", "helm upgrade")

    reader.type("docs/how-to/deploying.md", "uninstall.yml")
    assert research.releases().keys() == {"gpu-tenancy", "gpu-pools"}
    reader.close()


def test_the_lab_and_its_faults(reader):
    here = {"/tmp/": f"{reader.folder}/"}
    try:
        assert "kai-scheduler" in reader.type(
            "docs/development/lab.md", "lab up", but="lab down", naming=here
        )
        assert "VIOLATED" in reader.type("docs/development/faults.md", "lab fault", exits=[1], naming=here)
    finally:
        reader.type("docs/development/lab.md", "lab up", only="lab down", naming=here)
    (reader.clone / "example.py").write_text(
        block("docs/development/lab.md", "python", "running").replace(*here.popitem())
    )
    reader.shell("python example.py")
