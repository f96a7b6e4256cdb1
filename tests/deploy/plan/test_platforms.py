"""The plan follows the cluster's platform and the image of its nodes."""

import pytest

from aliquot.deploy.plan.model import Action
from aliquot.util.trees import dig
from tests.deploy.support import crd, node, workload


@pytest.mark.parametrize(
    ("mark", "platform", "node_image"),
    [
        ({"kubeletVersion": "v1.34.1+rke2r1"}, "rke2", "standard"),
        ({"kubeletVersion": "v1.34.1+k3s1"}, "k3s", "standard"),
        ({"kubeletVersion": "v1.34.1-eks-113cf36", "osImage": "Amazon Linux 2023.9"}, "eks", "amazon_linux"),
        (
            {"kubeletVersion": "v1.34.1-gke.100", "osImage": "Container-Optimized OS from Google"},
            "gke",
            "cos",
        ),
        ({"labels": {"kubernetes.azure.com/cluster": "prod"}}, "aks", "standard"),
        ({}, "generic", "standard"),
    ],
)
def test_the_platform_and_node_image_are_detected(new_site, mark, platform, node_image):
    site = new_site([])
    site.declare(platform="auto", sharing_mode="HamiCore")
    site.add(node("n", **mark))
    plan, _ = site.preflight()
    assert (plan.wiring.platform, plan.wiring.node_image) == (platform, node_image)
    operator = plan.steps["gpu_operator"]
    assert dig(operator.values, "driver.enabled", True) is (node_image == "standard")
    assert any(item["kind"] == "ResourceQuota" for item in operator.prerequisites) is (platform == "gke")


def test_on_openshift_the_gpu_operator_of_olm_is_verified(site):
    site.declare(platform="auto", sharing_mode="NonMemoryEnforced")
    site.add(crd("config.openshift.io", "ClusterVersion", "clusterversions"))
    assert "OLM" in site.finding("verified-component").next_step
    assert "verified-component" in site.blockers()

    olm = {
        "labels": {"olm.owner": "gpu-operator-certified.v25.3.4"},
        "image": "example.com/gpu-operator@sha256:" + "0" * 64,
    }
    policy = {"apiVersion": "nvidia.com/v1", "kind": "ClusterPolicy", "metadata": {"name": "gpu"}, "spec": {}}
    site.add(workload("Deployment", "nvidia-gpu-operator", "gpu-operator", **olm), policy)
    plan, _ = site.preflight()

    assert plan.steps["gpu_operator"].action is Action.VERIFY
    assert dig(plan.steps["kai_scheduler"].values, "admission.gpuFractionRuntimeClassName") == ""
    assert dig(plan.steps["kai_scheduler"].values, "openshift") is True
