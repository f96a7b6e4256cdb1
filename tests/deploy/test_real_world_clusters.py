"""Installs on clusters that are not plain: mixed pools, a dead node, other platforms, an old CRD."""

import pytest
import yaml

from aliquot.kube import kinds
from aliquot.util import objects
from aliquot.util.trees import dig
from aliquot_lab.lifecycle import NodeShape
from tests.deploy.support import crd, node, running_site

pytestmark = pytest.mark.slow

TAINT = {"key": "example.dev/gpu", "value": "yes"}


def pool(name, kind, **more):
    return {"name": name, "kind": kind, "selector": {"pool": name}, "taints": [TAINT], **more}


def test_mixed_pools_with_a_dead_node_end_conformant_and_name_it(tmp_path):
    taints = ["example.dev/gpu=yes:NoSchedule"]
    nodes = [
        NodeShape("cpu-1"),
        NodeShape("shared-1", gpus=2, labels={"pool": "shared"}, taints=taints),
        NodeShape("whole-1", gpus=1, labels={"pool": "whole"}, taints=taints, host_driver="595.91.07"),
        # The toolkit cannot reach this node's runtime, so no operand and no fractioning daemon runs on it.
        NodeShape("shared-3", gpus=1, labels={"pool": "shared"}, taints=taints, runtime_socket="/run/other"),
    ]
    labels = {
        "pool": "shared",
        "feature.node.kubernetes.io/pci-10de.present": "true",
        "kubernetes.io/os": "linux",
    }
    with running_site(tmp_path / "lab", nodes=nodes) as site:
        site.cluster.create(node("shared-2", labels=labels, ready=False))
        site.cluster.patch(kinds.NODE, "shared-3", {"spec": {"unschedulable": True}})
        site.declare(pools=[pool("shared", "fractional"), pool("whole", "exclusive")])
        text = site.converge().text
        config = site.cluster.get(kinds.FRACTIONING_CONFIG, "default")
        assert objects.condition(config, "Ready")["reason"] == "GPUOperatorNotReady"
        assert not objects.holds(site.cluster.get(kinds.KAI_CONFIG, "kai-config"), "DependenciesFulfilled")
        assert "pool shared: left out shared-2 (NotReady)" in text
        assert "shared-3 (cordoned)" in text
        assert "node whole-1 keeps its host driver 595.91.07" in text
        assert site.conform()["verdict"] == "conformant"


def test_an_undeclared_taint_is_not_taken_for_ready(tmp_path):
    nodes = [NodeShape("cpu-1"), NodeShape("gpu-1", gpus=1, taints=["example.dev/gpu=yes:NoSchedule"])]
    with running_site(tmp_path / "lab", nodes=nodes) as site:
        site.declare(timeout=8)
        failure = site.play()
        assert dig(site.cluster.get(kinds.CLUSTER_POLICY, "cluster-policy"), "status.state") == "ready"
        assert failure.code != 0
        assert "pool default: expected a Ready GPU node; saw none. If its nodes have a taint" in failure.text


def test_a_pool_that_scales_from_zero_installs_with_no_gpu_node(tmp_path):
    with running_site(tmp_path / "lab", nodes=[NodeShape("cpu-1")]) as site:
        site.declare(pools=[pool("shared", "fractional", autoscaled=True)])
        site.converge()
        assert site.cluster.get(kinds.DEPLOYMENT, "node-scale-adjuster", "kai-scheduler")
        scaling = site.cluster.get(kinds.NAMESPACE, "kai-scale-adjust")
        assert objects.annotations(scaling) == {"helm.sh/resource-policy": "keep"}
        assert not site.preflight()[0].has_work


def test_rke2_with_its_own_socket_ends_conformant(tmp_path):
    nodes = [
        NodeShape("cpu-1"),
        NodeShape("gpu-1", gpus=1, runtime_socket="/run/k3s/containerd/containerd.sock"),
    ]
    with running_site(tmp_path / "lab", nodes=nodes) as site:
        site.declare(platform="rke2", pull_secrets=["mirror-login"])
        assert "the pull Secret mirror-login is not in" in site.converge().text
        assert not site.preflight()[0].has_work
        site.declare(platform="rke2")
        assert site.conform()["verdict"] == "conformant"


def test_an_old_crd_drops_no_field_and_a_role_works_alone(tmp_path):
    old = crd(
        "nvidia.com",
        "ClusterPolicy",
        "clusterpolicies",
        schema={"type": "object", "properties": {"spec": {"type": "object"}}},
    )
    play = {"hosts": "gpu_clusters", "gather_facts": False, "roles": ["aliquot.gpu.gpu_operator"]}
    (playbook := tmp_path / "own.yml").write_text(yaml.safe_dump([play]))
    with running_site(tmp_path / "lab") as site:
        site.cluster.create(old)
        site.declare(platform="gke")
        assert (
            "clusterpolicies.nvidia.com is left from an earlier install"
            in site.converge(playbook, "--diff").text
        )
        assert (
            dig(site.cluster.get(kinds.CLUSTER_POLICY, "cluster-policy"), "spec.driver.version")
            == "615.71.09"
        )
        assert list(site.releases()) == ["gpu-operator"]
        assert site.cluster.get(kinds.RESOURCE_QUOTA, "aliquot-critical-pods", "gpu-operator")
        assert not site.preflight()[0].steps["gpu_operator"].has_work


def test_a_fresh_kai_leaves_the_fractioning_crd_alone(tmp_path):
    """KAI v0.18.6 carries an older copy of that CRD, without mpsDaemon.resources, in a subchart that is off."""
    resources = {"limits": {"memory": "2Gi"}}
    with running_site(tmp_path / "lab") as site:
        site.declare(
            kai_scheduler_version="v0.18.6", gpu_fractioning_values={"mpsd": {"resources": resources}}
        )
        site.converge()
        config = site.cluster.get(kinds.FRACTIONING_CONFIG, "default")
        assert dig(config, "spec.mpsDaemon.resources") == resources
