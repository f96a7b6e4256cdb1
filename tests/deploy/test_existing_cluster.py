"""A cluster whose stack was installed by hand: survey, verify, adopt, and what can then go wrong."""

import pytest
import yaml

from aliquot.cluster.admission import try_half_gpu_pod
from aliquot.deploy import processes
from aliquot.deploy.lock import Lock
from aliquot.errors import RefusedError
from aliquot.helm import releases
from aliquot.kube import kinds
from aliquot.util import objects
from aliquot.util.trees import dig
from tests.deploy.support import kubeconfig_of, running_site
from tests.lab.driver import Driver, eventually

STACK = {"pins": "2026-08", "sharing_mode": "NonMemoryEnforced"}
ADOPT = {"adopt": ["gpu_operator", "kai_scheduler"]}
BY_HAND = {"global": {"gpuSharing": True}, "scheduler": {"placementStrategy": "spread"}}


@pytest.fixture(scope="module")
def by_hand(tmp_path_factory):
    with running_site(tmp_path_factory.mktemp("lab")) as site:
        driver, registry = Driver(site.lab), site.base["aliquot_registry"]
        sources = {
            "driver": {
                "repository": f"{registry}/nvidia",
                "manager": {"repository": f"{registry}/nvidia/cloud-native"},
            }
        }
        driver.install("gpu-operator", "v26.7.0", sources)
        driver.await_gpus()
        driver.install("kai-scheduler", "v0.17.0", BY_HAND)
        driver.await_kai()
        yield site


@pytest.fixture
def site(by_hand):
    by_hand.declare(**STACK)
    return by_hand


def refusal(site):
    with pytest.raises(RefusedError) as raised:
        site.preflight()
    return str(raised.value)


def test_a_reader_surveys_a_fleet_and_gets_an_inventory_that_converges(site, tmp_path):
    resources = ["nodes", "namespaces", "configmaps", "deployments", "configs"]
    reader = kubeconfig_of(
        site, "reader", [{"apiGroups": ["*"], "resources": resources, "verbs": ["get", "list"]}]
    )
    hosts = {"lab": {"aliquot_context": "lab"}, "lost": {"aliquot_context": "nowhere"}}
    site.inventory.write_text(
        yaml.safe_dump({"gpu_clusters": {"hosts": hosts, "vars": {"aliquot_kubeconfig": reader}}})
    )
    found = tmp_path / "found.yml"

    result = site.play("survey", "-e", f"aliquot_survey_inventory={found}")

    assert result.code != 0
    row = "v26.7.0 (Helm gpu-operator) - - v0.17.0 (Helm kai-scheduler) NonMemoryEnforced 595.91.07 0 of 1 nodes"
    assert row in result.text
    assert (
        "lab: gpu-1: NvFractions needs driver 615 or later, found 595.91.07, which the GPU Operator can change"
        in result.text
    )
    assert "lost: not surveyed: aliquot_context:" in result.text
    assert (
        "exists, and is not overwritten"
        in site.play("survey", "-e", f"aliquot_survey_inventory={found}").text
    )

    written = yaml.safe_load(found.read_text())["gpu_clusters"]["hosts"]
    assert list(written) == ["lab"]
    assert (written["lab"]["aliquot_pins"], written["lab"]["aliquot_kai_scheduler_ownership"]) == (
        "2026-08",
        "verify",
    )
    site.inventory = found
    try:
        site.converge(
            "site",
            "-e",
            f"aliquot_kubeconfig={site.lab.kubeconfig}",
            "-e",
            f"aliquot_helm={site.lab.bin}/helm",
        )
    finally:
        site.inventory = site.lab.directory / "test-inventory.yml"
    assert {release["revision"] for release in site.releases().values()} == {"1"}


def test_uninstall_leaves_what_aliquot_did_not_install(site):
    with site.writing_nothing():
        assert "stays: it belongs to Helm (kai-scheduler/kai-scheduler)" in site.converge("uninstall").text


def test_a_run_under_another_name_is_refused(site):
    site.declare("production", **STACK)
    assert "was installed as lab, not production" in site.refused()


def test_adoption_needs_consent_and_lists_each_value_that_would_be_lost(site):
    text = site.refused()
    assert '- scheduler.placementStrategy: "spread"' in text
    assert "aliquot_allow: {adopt: [kai_scheduler]}" in text
    assert "aliquot_allow: {adopt: [gpu_operator]}" in text


def test_adoption_with_consent_restarts_no_driver(site):
    def drivers():
        found = site.cluster.list(kinds.POD, "gpu-operator")
        return {pod["metadata"]["uid"] for pod in found if objects.name(pod).startswith("nvidia-driver")}

    before = drivers()
    site.declare(**STACK, allow=ADOPT)
    site.converge()
    assert before
    assert drivers() == before
    site.declare(**STACK)
    assert not site.preflight()[0].has_work


def test_an_existing_queue_is_taken_over_only_with_consent(site):
    queues = [{"name": "default-queue", "parent": "default-parent-queue", "gpu": {"quota": 1}}]
    site.declare(**STACK, queues=queues)
    assert "the queues default-queue were not created by aliquot" in refusal(site)
    site.declare(**STACK, queues=queues, allow={"adopt": ["queues"]})
    site.converge()
    assert dig(site.cluster.get(kinds.QUEUE, "default-queue"), "spec.resources.gpu.quota") == 1


def test_a_queue_that_git_has_taken_over_is_not_repaired(site):
    queues = [{"name": "default-queue", "parent": "default-parent-queue", "gpu": {"quota": 1}}]
    tracked = {"metadata": {"labels": {"argocd.argoproj.io/instance": "teams"}}}
    site.cluster.patch(kinds.QUEUE, "default-queue", tracked | {"spec": {"resources": {"gpu": {"quota": 2}}}})
    site.declare(**STACK, queues=queues)
    assert "Argo CD or Flux manages the queues default-queue" in refusal(site)


def test_a_queue_that_leaves_the_inventory_stays_even_without_its_keep_annotation(site):
    site.cluster.patch(
        kinds.QUEUE, "default-queue", {"metadata": {"annotations": {"helm.sh/resource-policy": None}}}
    )
    assert "queue default-queue (stays on the cluster, unmanaged)" in site.converge("site", "--diff").output
    assert site.cluster.get(kinds.QUEUE, "default-queue")


def test_a_policy_that_refuses_the_dry_run_is_reported_and_does_not_shut_the_gate(site):
    pods = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
    head = {"apiVersion": "admissionregistration.k8s.io/v1", "metadata": {"name": "no-pods"}}
    rules = {"matchConstraints": {"resourceRules": [pods]}, "validations": [{"expression": "false"}]}
    policy = head | {"kind": "ValidatingAdmissionPolicy", "spec": rules}
    binding = head | {"kind": "ValidatingAdmissionPolicyBinding"}
    binding["spec"] = {"policyName": "no-pods", "validationActions": ["Deny"]}

    def is_refused():
        return try_half_gpu_pod(site.cluster, "default", "image").is_refused_by_policy

    with site.having(policy, binding):
        eventually(is_refused)
        assert "the mode was read from KAI's Config alone" in site.converge().text
    eventually(lambda: not is_refused())


def test_a_reader_can_check_a_converged_cluster(site):
    everything = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]
    site.declare(**STACK, kubeconfig=kubeconfig_of(site, "auditor", everything))
    result = site.converge("site", "--check")
    assert result.changed == 0
    assert "KAI's webhooks were not tried" in result.text


def test_moving_the_reservation_namespace_under_fraction_pods_is_refused(site):
    site.start_tenant("trainer", fraction="0.5")
    site.declare(
        **STACK, kai_scheduler_values={"global": {"resourceReservation": {"namespace": "elsewhere"}}}
    )
    assert "would find none, and delete default/trainer" in refusal(site)
    site.stop_tenants()


def test_resuming_a_paused_driver_upgrade_needs_consent(site):
    def set_auto_upgrade(on):
        changes = {"spec": {"driver": {"upgradePolicy": {"autoUpgrade": on}}}}
        site.cluster.patch(kinds.CLUSTER_POLICY, "cluster-policy", changes)

    set_auto_upgrade(False)
    assert "paused driver upgrades resume" in refusal(site)
    set_auto_upgrade(True)


def test_one_run_at_a_time(site):
    other = Lock(site.cluster, "elsewhere/boot/1-1")
    other.acquire()
    try:
        assert not site.preflight()[0].has_work, "a run with nothing to do needs no lock"
        site.declare(**STACK, queues=[{"name": "new"}])
        assert "another run, on elsewhere, holds the Lease aliquot-system/aliquot-run" in site.refused()
    finally:
        other.release()
    assert site.preflight()[0].has_work


def test_the_lock_of_a_dead_run_on_this_machine_is_free_at_once(site):
    dead = Lock(site.cluster, f"{processes.machine()}/4194305-1")
    dead.acquire()
    assert Lock(site.cluster, "next").rival() is None
    Lock(site.cluster, "next").acquire()
    with pytest.raises(RefusedError, match="no longer holds"), dead.held():
        pass
    Lock(site.cluster, "next").release()


def test_a_release_that_someone_else_left_pending_needs_consent(site):
    release = releases.read_release(site.cluster, "kai-scheduler", "kai-scheduler")
    releases.set_status(site.cluster, release, "pending-upgrade")
    token = f"kai-scheduler/{release.revision}"
    assert f"aliquot_allow: {{recover: [{token}]}}" in refusal(site)
    site.declare(**STACK, allow={"recover": [token]})
    site.converge()
    assert site.releases()["kai-scheduler"]["status"] == "deployed"


def test_a_hook_that_cannot_start_is_named_and_the_retry_works(site):
    site.declare(
        **STACK, timeout=4, kai_scheduler_values={"crdupgrader": {"image": {"name": "no-such-image"}}}
    )
    failure = site.play()
    assert failure.code != 0
    assert "Helm failed on kai-scheduler/kai-scheduler" in failure.text
    assert "ImagePullBackOff" in failure.text or "ErrImagePull" in failure.text
    site.declare(**STACK)
    site.converge()
    assert not site.preflight()[0].has_work


def test_a_config_that_the_hooks_never_wrote_is_restored(site):
    site.cluster.delete(kinds.KAI_CONFIG, "kai-config")
    assert "KAI's Config is missing" in site.converge("site", "--diff").output
    assert site.cluster.get(kinds.KAI_CONFIG, "kai-config")


def test_a_gate_that_stays_shut_names_the_stuck_layer(site):
    site.declare(**STACK, kai_scheduler_values={"scheduler": {"image": {"name": "no-such-image"}}}, timeout=8)
    failure = site.play()
    assert failure.code != 0
    assert "KAI Scheduler is not ready: no progress for 8 s" in failure.text
    assert "Deployment kai-scheduler/kai-scheduler-default: expected 1 available" in failure.text
    assert "event: Failed" in failure.text
    site.declare(**STACK)
    site.converge()


def test_a_driver_change_names_the_nodes_and_the_pods_that_die(site):
    site.start_tenant("notebook")
    site.declare(**STACK, driver_version="615.71.09")
    plan = site.preflight(check_mode=True)[1].plan
    assert "The driver restarts on 1 node" in plan
    assert "nodes: gpu-1" in plan
    assert "GPU pods that die: default/notebook" in plan
    assert 'aliquot_allow: {driver_restart: "615.71.09"}' in site.refused()

    site.declare(**STACK, driver_version="615.71.09", allow={"driver_restart": "615.71.09"})
    site.converge()
    assert site.pod("notebook") is None
    assert (
        objects.labels(site.cluster.get(kinds.NODE, "gpu-1"))["nvidia.com/cuda.driver-version.full"]
        == "615.71.09"
    )


def test_spent_consent_does_not_approve_undoing_a_hand_edit_of_the_driver(site):
    site.declare(**STACK, driver_version="615.71.09", allow={"driver_restart": "615.71.09"})
    site.cluster.patch(kinds.CLUSTER_POLICY, "cluster-policy", {"spec": {"driver": {"version": "620.70.06"}}})
    assert 'aliquot_allow: {driver_restart: "615.71.09+' in refusal(site)
