"""One cluster's life under site.yml, in order: plan, install, rerun, drift, change, uninstall."""

import json

import pytest

from aliquot.kube import kinds
from aliquot.util import objects
from aliquot.util.trees import dig
from tests.deploy.support import QUEUES, running_site
from tests.lab.driver import eventually

SECRET = "hunter2-do-not-print"
PLAIN_POD = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"name": "plain", "namespace": "default"},
    "spec": {"containers": [{"name": "main", "image": "example.com/app:1"}]},
}


@pytest.fixture(scope="module", params=[4, pytest.param(3, marks=pytest.mark.slow)], ids="helm{}".format)
def site(request, tmp_path_factory):
    with running_site(tmp_path_factory.mktemp("lab"), helm=request.param) as running:
        running.declare(queues=QUEUES)
        yield running


def revisions(site):
    return {name: int(release["revision"]) for name, release in site.releases().items()}


def test_the_plan_of_a_first_run_writes_nothing(site):
    with site.writing_nothing():
        plan = site.converge("site", "--check", "--diff").output
    assert "GPU Operator: install v26.7.2 as gpu-operator/gpu-operator" in plan
    assert '+ global.gpuSharingMode: "NvFractions"' in plan
    assert "+ queue vision:" in plan
    assert "Disruption: none." in plan


def test_it_installs_ordinary_releases_and_queues_with_all_nine_numbers(site):
    offset = site.audit_offset
    assert site.converge().changed > 0
    assert site.writes_since(offset), "the audit log must show writes, or its silence would prove nothing"
    assert revisions(site) == dict.fromkeys(
        ["gpu-operator", "gpu-fractioning", "kai-scheduler", "gpu-tenancy"], 1
    )
    assert site.cluster.get(kinds.QUEUE, "vision")["spec"] == {
        "parentQueue": "science",
        "resources": {
            "gpu": {"quota": 1.5, "limit": -1, "overQuotaWeight": 1},
            "cpu": {"quota": -1, "limit": 16000, "overQuotaWeight": 1},
            "memory": {"quota": -1, "limit": -1, "overQuotaWeight": 1},
        },
    }
    team = site.cluster.get(kinds.NAMESPACE, "vision")
    assert objects.labels(team)["queue.aliquot.dev/vision"] == "true"
    assert "meta.helm.sh/release-name" not in objects.annotations(team)


def test_a_second_run_changes_and_stores_nothing(site):
    with site.writing_nothing():
        assert site.converge().changed == 0


def test_drift_is_shown_and_repaired_without_running_helm(site):
    before = revisions(site)
    site.cluster.patch(kinds.CLUSTER_POLICY, "cluster-policy", {"spec": {"mig": {"strategy": "mixed"}}})
    site.cluster.patch(kinds.DEPLOYMENT, "kai-operator", {"spec": {"replicas": 0}}, "kai-scheduler")
    site.cluster.delete(kinds.QUEUE, "vision")
    site.cluster.patch(kinds.QUEUE, "default-queue", {"spec": {"resources": {"gpu": {"quota": 1}}}})

    plan = site.converge("site", "--diff").output

    assert '~ spec.mig.strategy: "mixed" -> "single"' in plan
    assert "~ spec.replicas: 0 -> 1" in plan
    assert "Queue vision is gone" in plan
    assert dig(site.cluster.get(kinds.CLUSTER_POLICY, "cluster-policy"), "spec.mig.strategy") == "single"
    assert site.cluster.get(kinds.QUEUE, "vision")
    assert dig(site.cluster.get(kinds.QUEUE, "default-queue"), "spec.resources.gpu.quota") == 1
    assert revisions(site) == before
    assert not site.preflight()[0].has_work


def test_an_upgrade_also_undoes_drift_and_prints_no_secret(site):
    site.cluster.patch(kinds.CLUSTER_POLICY, "cluster-policy", {"spec": {"mig": {"strategy": "mixed"}}})
    values = {
        "toolkit": {"env": [{"name": "UPSTREAM_LOGIN", "value": SECRET}]},
        "operator": {"resources": None},
    }
    site.declare(queues=QUEUES, gpu_operator_values=values)

    output = site.converge("site", "--diff", "-vvv").output

    assert "UPSTREAM_LOGIN" in output
    assert SECRET not in output
    policy = site.cluster.get(kinds.CLUSTER_POLICY, "cluster-policy")
    assert SECRET in json.dumps(policy)
    assert dig(policy, "spec.mig.strategy") == "single"
    assert not site.preflight()[0].has_work


def test_a_change_to_the_enforcer_needs_consent_which_is_then_spent(site):
    site.declare(queues=QUEUES, sm_sharing=False)
    assert 'needs consent: add aliquot_allow: {enforcer_restart: "v0.1.9"}' in site.refused()

    site.declare(queues=QUEUES, sm_sharing=False, allow={"enforcer_restart": "v0.1.9"})
    site.converge()
    assert revisions(site)["gpu-fractioning"] == 2
    assert objects.holds(site.cluster.get(kinds.FRACTIONING_CONFIG, "default"), "Ready")

    site.declare(queues=QUEUES, sm_sharing=True, allow={"enforcer_restart": "v0.1.9"})
    assert 'needs consent: add aliquot_allow: {enforcer_restart: "v0.1.9+' in site.refused()
    site.declare(queues=QUEUES, sm_sharing=False)


def test_uninstall_refuses_while_a_tenant_runs(site):
    site.start_tenant("trainer", fraction="0.5", queue="vision")
    text = site.refused("uninstall")
    assert "default/trainer" in text
    assert "aliquot_allow: {uninstall: lab}" in text


def test_with_consent_uninstall_removes_the_stack_and_keeps_what_is_the_tenants(site):
    site.declare(queues=QUEUES, allow={"uninstall": "lab"})
    with site.writing_nothing():
        assert "KAI Scheduler: remove" in site.converge("uninstall", "--check", "--diff").output

    site.converge("uninstall")

    assert site.releases() == {}
    assert site.cluster.list(kinds.MUTATING_WEBHOOKS) + site.cluster.list(kinds.VALIDATING_WEBHOOKS) == []
    eventually(lambda: not site.cluster.list(kinds.DAEMON_SET))
    assert site.cluster.list(kinds.FRACTIONING_CONFIG) == []
    assert {"vision", "science", "default-queue"} <= set(map(objects.name, site.cluster.list(kinds.QUEUE)))
    assert not objects.is_deleting(site.pod("trainer"))
    site.cluster.create(PLAIN_POD)
    eventually(lambda: dig(site.pod("plain"), "status.phase") == "Running")
    with site.writing_nothing():
        assert site.converge("uninstall").changed == 0


def test_a_reinstall_keeps_the_quota_of_the_default_queue(site):
    site.stop_tenants()
    site.declare(queues=QUEUES)
    assert "is left from an earlier install" in site.converge("site", "--diff").output
    assert dig(site.cluster.get(kinds.QUEUE, "default-queue"), "spec.resources.gpu.quota") == 1
    assert not site.preflight()[0].has_work


def test_when_told_uninstall_deletes_queues_and_crds(site):
    site.converge("uninstall", "-e", "aliquot_uninstall_queues=true", "-e", "aliquot_uninstall_crds=true")
    eventually(lambda: all("nfd" in objects.name(each) for each in site.cluster.list(kinds.CRD)))
    assert site.cluster.list(kinds.QUEUE) == []
    assert site.cluster.get(kinds.NAMESPACE, "vision")
