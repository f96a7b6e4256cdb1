"""The plan follows the cluster's platform and the image of its nodes."""

import pytest

from aliquot.deploy.plan.model import Action
from aliquot.kube import kinds
from aliquot.model.finding import Level
from aliquot.util.trees import dig
from tests.deploy.support import crd, node, workload
from tests.naming import names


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
    site.add(node("n", **mark), workload("DaemonSet", "kube-system", "nvidia-driver-installer"))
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


COS = {"kubeletVersion": "v1.34.1-gke.100", "osImage": "Container-Optimized OS from Google"}


@pytest.mark.parametrize(
    ("labels", "has_installer", "is_named"),
    [
        ({}, False, True),
        ({}, True, False),
        (
            {"nvidia.com/cuda.driver-version.full": "580.95.05", "nvidia.com/gpu.memory": "40960"},
            False,
            False,
        ),
        ({"cloud.google.com/gke-gpu-driver-version": "latest"}, False, False),
    ],
)
def test_a_cos_node_needs_something_to_install_its_driver(new_site, labels, has_installer, is_named):
    site = new_site([])
    site.declare(platform="gke", sharing_mode="HamiCore")
    site.add(node("n", labels=labels, **COS))
    if has_installer:
        site.add(workload("DaemonSet", "kube-system", "nvidia-driver-installer"))
    found = [each for each in site.findings() if each.id == "cos-driver"]
    assert [each.level for each in found] == [Level.WARNING] * is_named
    assert all("daemonset-preloaded.yaml" in each.next_step for each in found)


def test_a_cos_pool_with_no_node_yet_gets_a_warning(new_site):
    site = new_site([])
    pools = [{"name": "gpu", "kind": "fractional", "selector": {"pool": "gpu"}, "autoscaled": True}]
    site.declare(platform="gke", node_image="cos", sharing_mode="HamiCore", pools=pools)
    assert site.finding("cos-driver").level is Level.WARNING


@pytest.mark.parametrize(
    ("variables", "is_refused"),
    [
        ({}, True),
        ({"platform": "auto"}, True),
        ({"waive": {"openshift-isolator": "granted in ticket 7"}}, False),
        ({"hami_isolator_ownership": "verify"}, False),
        ({"sharing_mode": "NvFractions"}, False),
    ],
)
def test_hami_core_on_openshift_is_refused_until_its_grants_are_made(site, variables, is_refused):
    site.declare(**{"platform": "openshift", "sharing_mode": "HamiCore"} | variables)
    site.add(crd("config.openshift.io", "ClusterVersion", "clusterversions"))
    assert ("openshift-isolator" in site.blockers()) is is_refused
    assert not is_refused or names(site.finding("openshift-isolator").next_step, "privileged", "hostPath")


def test_hami_core_on_openshift_is_only_warned_of_where_the_grants_may_exist(site, user):
    variables = {"platform": "openshift", "sharing_mode": "HamiCore"}
    site.declare(**variables)
    site.add({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kai-resource-isolator"}})

    assert site.finding("openshift-isolator").level is Level.WARNING
    assert user.only_problem(**variables).startswith("warning: [openshift-isolator]")


FROM_AKS = [
    {"key": "control-plane", "operator": "NotIn", "values": ["true"]},
    {"key": "kubernetes.azure.com/managedby", "operator": "NotIn", "values": ["aks"]},
]


@pytest.mark.parametrize(
    ("added", "is_drift"),
    [
        (FROM_AKS, False),
        ([*FROM_AKS, {"key": "team", "operator": "NotIn", "values": ["vision"]}], True),
        ([FROM_AKS[1] | {"operator": "In"}], True),
    ],
)
def test_what_aks_adds_to_a_webhooks_selector_is_no_drift(site, added, is_drift):
    site.install(sharing_mode="HamiCore")
    for configuration in site.cluster.list(kinds.MUTATING_WEBHOOKS):
        for webhook in configuration["webhooks"]:
            selector = webhook.setdefault("namespaceSelector", {})
            selector["matchExpressions"] = [*selector.get("matchExpressions", []), *added]
        site.cluster.replace(configuration)

    plan = site.plan()

    assert (plan.has_work, bool(plan.steps["hami_isolator"].drift)) == (is_drift, is_drift)
