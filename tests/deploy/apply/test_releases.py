"""What site.yml does to releases and their objects, with the real Helm on an in-memory cluster."""

import json

import pytest

from aliquot.deploy.plan.model import Action
from aliquot.errors import ClusterError
from aliquot.kube import kinds
from aliquot.util import objects
from aliquot.util.trees import dig
from aliquot_lab.shapes import NodeShape
from tests.deploy.support import QUEUES, crd

SECRET = "hunter2-do-not-print"
POLICY = (kinds.CLUSTER_POLICY, "cluster-policy")


@pytest.mark.lasts(10)
def test_the_plan_of_a_first_run_writes_nothing(site):
    site.declare(queues=QUEUES)
    with site.writing_nothing():
        plan = site.converge("site", "--check", "--diff").output
    assert "GPU Operator: install v26.7.2 as gpu-operator/gpu-operator" in plan
    assert '+ global.gpuSharingMode: "NvFractions"' in plan
    assert "+ queue vision:" in plan
    assert "Disruption: none." in plan


def test_the_plan_shows_drift(site):
    site.install(queues=QUEUES).edit(*POLICY, {"spec": {"mig": {"strategy": "mixed"}}})
    site.edit(kinds.DEPLOYMENT, "kai-operator", {"spec": {"replicas": 0}}, "kai-scheduler")
    site.remove(kinds.QUEUE, "vision")

    plan, result = site.preflight()

    repaired = [name for name, step in plan.steps.items() if step.action is Action.REPAIR]
    assert repaired == ["gpu_operator", "kai_scheduler", "tenancy"]
    assert '~ spec.mig.strategy: "mixed" -> "single"' in result.plan
    assert "~ spec.replicas: 0 -> 1" in result.plan
    assert "Queue vision is gone" in result.plan


@pytest.mark.lasts(15)
def test_an_upgrade_prints_no_secret_at_any_verbosity(site):
    values = {
        "toolkit": {"env": [{"name": "UPSTREAM_LOGIN", "value": SECRET}]},
        "operator": {"resources": None},
    }
    site.install().declare(gpu_operator_values=values)

    output = site.converge("site", "--diff", "-vvv").output

    assert "UPSTREAM_LOGIN" in output
    assert SECRET not in output
    assert SECRET in json.dumps(site.cluster.get(*POLICY))
    assert not site.has_work()


def test_a_change_to_the_enforcer_needs_consent_which_is_then_spent(site):
    site.install().declare(sm_sharing=False)
    allow = {"enforcer_restart": "v0.1.9"}
    assert site.consent_needed() == allow

    site.declare(sm_sharing=False, allow=allow)
    site.deploy()
    assert site.revisions()["gpu-fractioning"] == 2

    site.declare(sm_sharing=True, allow=allow)
    assert site.consent_needed()["enforcer_restart"].startswith("v0.1.9+")


def test_a_queue_that_leaves_the_inventory_stays_even_without_its_keep_annotation(site):
    site.install(queues=QUEUES).declare(queues=QUEUES[:1])
    site.edit(kinds.QUEUE, "vision", {"metadata": {"annotations": {"helm.sh/resource-policy": None}}})
    assert "queue vision (stays on the cluster, unmanaged)" in site.deploy().plan
    assert site.cluster.get(kinds.QUEUE, "vision")


def test_a_config_that_the_hooks_never_wrote_is_restored(site):
    site.install().remove(kinds.KAI_CONFIG, "kai-config")
    assert "KAI's Config is missing" in site.deploy().plan
    assert site.cluster.get(kinds.KAI_CONFIG, "kai-config")


def test_an_old_crd_drops_no_field(site):
    closed = {"type": "object", "properties": {"spec": {"type": "object"}}}
    site.add(crd("nvidia.com", "ClusterPolicy", "clusterpolicies", schema=closed))
    site.declare(platform="gke")
    assert "clusterpolicies.nvidia.com" in site.finding("leftover-crd").message

    site.deploy(roles=["gpu_operator"])

    assert dig(site.cluster.get(*POLICY), "spec.driver.version") == "615.71.09"
    assert list(site.releases()) == ["gpu-operator"]
    assert site.cluster.get(kinds.RESOURCE_QUOTA, "aliquot-critical-pods", "gpu-operator")
    assert not site.plan().steps["gpu_operator"].has_work


def test_a_fresh_kai_leaves_the_fractioning_crd_alone(site):
    """KAI v0.18.6 carries an older copy of that CRD, without mpsDaemon.resources, in a subchart that is off."""
    resources = {"limits": {"memory": "2Gi"}}
    site.declare(kai_scheduler_version="v0.18.6", gpu_fractioning_values={"mpsd": {"resources": resources}})
    site.deploy()
    stored = site.cluster.patch(
        kinds.FRACTIONING_CONFIG, "default", {}
    )  # A write prunes by the CRD of today.
    assert dig(stored, "spec.mpsDaemon.resources") == resources


def test_a_pool_that_scales_from_zero_installs_with_no_gpu_node(new_site):
    site = new_site([NodeShape("cpu-1")])
    site.declare(pools=[{"name": "shared", "kind": "fractional", "selector": {"a": "b"}, "autoscaled": True}])
    site.deploy()
    assert site.cluster.get(kinds.DEPLOYMENT, "node-scale-adjuster", "kai-scheduler")
    scaling = site.cluster.get(kinds.NAMESPACE, "kai-scale-adjust")
    assert objects.annotations(scaling) == {"helm.sh/resource-policy": "keep"}
    assert not site.has_work()


def test_an_undeclared_taint_is_not_taken_for_ready(new_site):
    site = new_site(
        [NodeShape("cpu-1"), NodeShape("gpu-1", gpus=1, taints=["example.dev/gpu=yes:NoSchedule"])]
    )
    site.install().declare(timeout=1)
    assert dig(site.cluster.get(*POLICY), "status.state") == "ready"
    with pytest.raises(ClusterError, match=r"pool default: expected a Ready GPU node, but found none.*taint"):
        site.deploy()


def test_a_reader_can_check_a_converged_cluster(site):
    site.install().grant_only(["get", "list"])
    played = site.deploy(check_mode=True)
    assert played.changed == 0
    assert "KAI's webhooks were not tried" in played.remarks


def test_values_that_yaml_or_go_would_change_converge(site):
    odd = {"breaks": "a\u2028 b \u2029c\x85d\x7f", "large": 12345678901234567890}
    site.install().declare(kai_scheduler_values={"global": odd})
    site.deploy()
    assert site.revisions()["kai-scheduler"] == 2
    assert not site.has_work()
