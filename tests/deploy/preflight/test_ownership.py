"""The rules about who manages a component or a queue, and what becomes of those that someone installed by hand."""

import pytest
import yaml

from aliquot.helm import releases
from aliquot.kube import kinds
from aliquot.util.trees import dig
from tests.deploy.support import MemorySite, crd, workload
from tests.memory_cluster.charts import chart_file, registry
from tests.naming import names

STACK = {"pins": "2026-08", "sharing_mode": "NonMemoryEnforced"}
DEFAULT_QUEUE = [{"name": "default-queue", "parent": "default-parent-queue", "gpu": {"quota": 1}}]
MANAGERS = {
    "Argo CD (default/gpu)": {"annotations": {"argocd.argoproj.io/tracking-id": "gpu:apps/Deployment:x/y"}},
    "Flux (default/gpu)": {"labels": {"helm.toolkit.fluxcd.io/name": "gpu"}},
    "OLM": {"labels": {"olm.owner": "gpu-operator-certified.v26.7.2"}},
    "Helm (default/nvidia)": {"annotations": {"meta.helm.sh/release-name": "nvidia"}},
    "plain manifests in default": {},
}


@pytest.fixture(scope="module")
def installed_by_hand(tmp_path_factory):
    """Return a snapshot of a cluster on which someone ran Helm for the GPU Operator and for KAI."""
    mirror = f"{registry()[0]}/nvidia"
    sources = {"repository": mirror, "manager": {"repository": f"{mirror}/cloud-native"}}
    kai_values = {"global": {"gpuSharing": True}, "scheduler": {"placementStrategy": "spread"}}
    with MemorySite(tmp_path_factory.mktemp("by-hand")) as site:
        for name, version, values in (
            ("gpu-operator", "v26.7.0", {"driver": sources}),
            ("kai-scheduler", "v0.17.0", kai_values),
        ):
            site.add_namespace(name)
            site.helm("install", name, chart_file(name, version), f"--namespace={name}", values=values)
        return site.store.snapshot()


@pytest.fixture
def by_hand(site, installed_by_hand):
    site.store.restore(installed_by_hand)
    site.declare(**STACK)
    return site


@pytest.mark.parametrize("owner", MANAGERS)
def test_another_manager_is_never_fought(bare, owner):
    bare.declare(allow={"adopt": ["gpu_operator"]})
    bare.add(workload("Deployment", "default", "gpu-operator", **MANAGERS[owner]))
    assert bare.blockers() == ["ownership"]
    finding = bare.finding("ownership")
    assert owner in finding.message
    assert "aliquot_gpu_operator_ownership: verify" in finding.next_step


def test_a_helm_chart_object_of_rke2_is_a_manager(bare):
    chart = {"apiVersion": "helm.cattle.io/v1", "kind": "HelmChart", "spec": {"targetNamespace": "default"}}
    bare.add(
        crd("helm.cattle.io", "HelmChart", "helmcharts", scope="Namespaced"),
        chart | {"metadata": {"name": "gpu-operator", "namespace": "kube-system"}},
        workload(
            "Deployment", "default", "gpu-operator", annotations={"meta.helm.sh/release-name": "gpu-operator"}
        ),
    )
    assert bare.blockers() == ["ownership"]
    assert "HelmChart (default/gpu-operator)" in bare.finding("ownership").message


def test_a_second_nfd_is_not_installed(bare):
    bare.add(workload("DaemonSet", "default", "nfd-worker"))
    assert bare.blockers() == ["second-nfd"]
    bare.declare(gpu_operator_values={"nfd": {"enabled": False}})
    assert bare.blockers() == []


def test_adoption_needs_consent_and_lists_each_value_that_would_be_lost(by_hand):
    assert by_hand.blockers() == ["adoption", "adoption"]
    assert by_hand.consent_needed() == {"adopt": ["gpu_operator", "kai_scheduler"]}
    details = [line for finding in by_hand.findings() for line in finding.details]
    assert '- scheduler.placementStrategy: "spread"' in details


def test_uninstall_leaves_what_aliquot_did_not_install(by_hand):
    with by_hand.writing_nothing():
        assert "Helm (kai-scheduler/kai-scheduler)" in by_hand.deploy("uninstall").remarks


def test_a_reader_surveys_a_fleet_and_gets_an_inventory_that_converges_and_adopts_nothing(by_hand, tmp_path):
    fleet, found = tmp_path / "fleet.yml", tmp_path / "found.yml"
    hosts = {"lab": {"aliquot_context": "lab"}, "lost": {"aliquot_context": "nowhere"}}
    shared = {"aliquot_kubeconfig": str(by_hand.kubeconfig), "aliquot_survey_inventory": str(found)}
    fleet.write_text(yaml.safe_dump({"gpu_clusters": {"hosts": hosts, "vars": shared}}))
    by_hand.grant_only(
        ["get", "list"], ["nodes", "namespaces", "configmaps", "deployments.apps", "configs.*"]
    )

    result = by_hand.run(by_hand.command("survey", inventory=fleet))

    assert result.code != 0
    row = "v26.7.0 (Helm gpu-operator) - - v0.17.0 (Helm kai-scheduler) NonMemoryEnforced 595.91.07 0 of 1 nodes"
    assert row in result.text
    why_unfit = result.text.partition("gpu-1: ")[2].partition(":")[0]
    assert names(why_unfit, "NvFractions", "615", "595.91.07", "GPU Operator")
    assert "lost: not surveyed: aliquot_context:" in result.text
    assert "is not overwritten" in by_hand.run(by_hand.command("survey", inventory=fleet)).text
    written = yaml.safe_load(found.read_text())["gpu_clusters"]["hosts"]
    assert list(written) == ["lab"]
    variables = {key.removeprefix("aliquot_"): value for key, value in written["lab"].items()}
    assert (variables["pins"], variables["kai_scheduler_ownership"]) == ("2026-08", "verify")

    by_hand.grant_only(["*"])
    helm = f"--extra-vars=aliquot_helm={by_hand.spec().helm}"
    kubeconfig = f"--extra-vars=aliquot_kubeconfig={by_hand.kubeconfig}"
    converged = by_hand.run(by_hand.command("site", helm, kubeconfig, inventory=found))
    assert converged.code == 0, converged.output
    assert by_hand.revisions() == {"gpu-operator": 1, "kai-scheduler": 1}


def test_an_existing_queue_is_taken_over_only_with_consent(site):
    site.install().declare(queues=DEFAULT_QUEUE)
    assert (site.blockers(), site.consent_needed()) == (["adoption"], {"adopt": ["queues"]})
    site.declare(queues=DEFAULT_QUEUE, allow={"adopt": ["queues"]})
    site.deploy()
    assert dig(site.cluster.get(kinds.QUEUE, "default-queue"), "spec.resources.gpu.quota") == 1


def test_a_queue_that_git_has_taken_over_is_not_repaired_even_with_consent(site):
    site.install().install(queues=DEFAULT_QUEUE, allow={"adopt": ["queues"]})
    tracked = {"metadata": {"labels": {"argocd.argoproj.io/instance": "teams"}}}
    site.edit(kinds.QUEUE, "default-queue", tracked | {"spec": {"resources": {"gpu": {"quota": 2}}}})
    assert site.blockers() == ["adoption"]
    assert "Argo CD" in site.finding("adoption").message


def test_a_release_that_someone_else_left_pending_needs_consent(site):
    release = releases.read_release(site.install().cluster, "kai-scheduler", "kai-scheduler")
    releases.set_status(site.cluster, release, "pending-upgrade")
    allow = {"recover": ["kai-scheduler/1"]}
    assert (site.blockers(), site.consent_needed()) == (["stuck-release"], allow)
    site.declare(allow=allow)
    site.deploy()
    assert site.releases()["kai-scheduler"]["status"] == "deployed"
