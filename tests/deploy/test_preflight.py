"""Preflight on a real API server. `Site.preflight` checks the audit log: passed or refused, it writes nothing."""

import pytest

from aliquot.errors import RefusedError
from aliquot.kube import kinds
from aliquot.util.trees import dig
from aliquot_lab.lifecycle import NodeShape
from tests.deploy.support import crd, kubeconfig_of, node, running_site, workload
from tests.lab.driver import eventually

DRIVER = "nvidia.com/cuda.driver-version.full"
MEMORY = {"nvidia.com/gpu.memory": "40960"}
HOST_595 = {DRIVER: "595.91.07", "nvidia.com/gpu.deploy.driver": "pre-installed", **MEMORY}
POOLS = [
    {"name": "shared", "kind": "fractional", "selector": {"pool": "shared"}},
    {"name": "whole", "kind": "exclusive", "selector": {"pool": "whole"}},
]


@pytest.fixture(scope="module")
def empty(tmp_path_factory):
    with running_site(tmp_path_factory.mktemp("lab"), nodes=[NodeShape("cpu-1")]) as site:
        yield site


@pytest.fixture
def site(empty):
    empty.declare()
    return empty


def refusal(site):
    with pytest.raises(RefusedError) as raised:
        site.preflight()
    return str(raised.value)


def remarks(site):
    return "\n".join(site.preflight()[1].remarks)


def test_an_empty_cluster_passes_and_says_what_cannot_be_known_yet(site):
    assert "cannot be known until the GPU Operator has labelled them" in remarks(site)


def test_every_blocker_is_reported_at_once_by_pool_with_its_fix(site):
    site.declare(pools=POOLS, kai_scheduler_version="v0.18.99")
    old = node("old", labels={"pool": "shared", **HOST_595}, containerRuntimeVersion="containerd://1.7.27")
    tainted = node("tainted", labels={"pool": "whole"}, taints=[{"key": "team", "effect": "NoSchedule"}])
    with site.having(old, tainted):
        text = site.refused()
    cluster, _, pools = text.partition("Pool shared:")
    shared, _, whole = pools.partition("Pool whole:")
    assert "preflight found 5 blockers. Nothing was changed." in cluster
    assert "[charts] cannot pull KAI Scheduler v0.18.99" in cluster
    assert "[host-driver] old: NvFractions needs driver 615 or later, found 595.91.07. Fix: Upgrade" in shared
    assert "[containerd-version] old:" in shared
    assert "[runtime-nri] old:" in shared
    assert "[node-taints] tainted: the taint team:NoSchedule keeps the GPU daemons off" in whole


def test_a_wrong_cluster_is_refused_before_anything_else(site):
    site.declare(cluster_uid="another-cluster")
    assert "leads to another cluster" in site.refused()


def test_a_wrong_context_is_refused_and_the_current_one_is_not_used(site):
    site.declare(context="labs")
    assert "has no context named labs. Did you mean lab?" in site.refused()


def test_bad_input_stops_the_playbook_with_every_error(site):
    site.declare(sharing_mode="nvfraction", queue=[])
    text = site.refused()
    assert "Did you mean NvFractions?" in text
    assert "Did you mean aliquot_queues?" in text


@pytest.mark.parametrize(
    ("unfit", "expected"),
    [
        (node("n", labels=HOST_595), "[host-driver] n: NvFractions needs driver 615"),
        (
            node("n", labels={DRIVER: "615.71.09"}),
            "[gpu-memory-label] n: the label nvidia.com/gpu.memory is missing",
        ),
        (
            node("n", labels={"nvidia.com/mig.config": "all-1g.5gb"}),
            "[double-sharing] n: its GPUs are split by MIG",
        ),
        (
            node("n", labels={"nvidia.com/gpu.count": "1"}, allocatable={"nvidia.com/gpu": "4"}),
            "[double-sharing] n: the device plugin already shares",
        ),
        (
            node("n", osImage="Bottlerocket OS 1.50.0 (aws-k8s-1.34-nvidia)"),
            "[gpu-delivery] Bottlerocket's runtime ignores",
        ),
    ],
    ids=["old-host-driver", "no-memory-label", "mig", "time-slicing", "bottlerocket"],
)
def test_a_node_that_cannot_take_fractions_is_named(site, unfit, expected):
    with site.having(unfit):
        assert expected in refusal(site)


def test_the_same_node_is_fine_in_an_exclusive_pool_or_when_it_is_dead(site):
    site.declare(pools=POOLS)
    fleet = [
        node("good", labels={"pool": "shared"}),
        node("dead", labels={"pool": "shared", **HOST_595}, ready=False),
        node("old", labels={"pool": "whole", **HOST_595}),
    ]
    with site.having(*fleet):
        assert "pool shared: left out: dead (NotReady)" in remarks(site)


def test_zero_nodes_is_normal_only_for_an_autoscaled_pool(site):
    site.declare(pools=POOLS[:1])
    assert "[pool-nodes] no Ready node matches pool=shared" in refusal(site)
    site.declare(pools=[POOLS[0] | {"autoscaled": True}])
    plan, _ = site.preflight()
    assert dig(plan.steps["kai_scheduler"].values, "global.clusterAutoscaling") is True


def test_a_waiver_passes_over_its_rule_and_is_shown(site):
    site.declare(waive={"host-driver": "replaced on Friday"})
    with site.having(node("n", labels=HOST_595)):
        assert "waived [host-driver]: replaced on Friday" in site.preflight()[1].plan


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"driver_version": "595.91.07"}, "[mode-versions] NvFractions needs driver 615"),
        ({"gpu_operator_version": "v26.7.0"}, "[mode-versions] NvFractions needs GPU Operator v26.7.1"),
        (
            {"gpu_operator_values": {"toolkit": {"version": "v1.20.0"}}},
            "[operand-versions] NvFractions needs toolkit",
        ),
        (
            {"pins": "2026-06", "sharing_mode": "Disabled", "gpu_operator_version": "v26.3.1"},
            "[known-bad-version]",
        ),
        (
            {
                "gpu_operator_values": {
                    "toolkit": {
                        "env": [
                            {"name": "ACCEPT_NVIDIA_VISIBLE_DEVICES_ENVVAR_WHEN_UNPRIVILEGED", "value": False}
                        ]
                    }
                }
            },
            "fraction pods would run with no GPU",
        ),
        (
            {
                "gpu_operator_values": {"cdi": {"nriPluginEnabled": True}},
                "kai_scheduler_values": {"admission": {"gpuFractionRuntimeClassName": "nvidia"}},
            },
            "[runtime-class] KAI gives fraction pods the RuntimeClass nvidia, but the GPU Operator's NRI plugin",
        ),
        (
            {
                "gpu_operator_values": {
                    "devicePlugin": {"config": {"default": "all", "data": {"all": "replicas: 4"}}}
                }
            },
            "[double-sharing] the device plugin's default profile, all, shares GPUs",
        ),
        (
            {"sharing_mode": "Disabled", "gpu_operator_values": {"gfd": {"enabled": False}}},
            "[gpu-memory-label]",
        ),
        ({"gpu_operator_ownership": "verify"}, "[verified-component] GPU Operator is not installed"),
        ({"helm": "no-such-helm"}, "[helm-version] cannot run no-such-helm"),
        ({"registry_ca_file": None}, "[charts] cannot pull GPU Operator"),
    ],
)
def test_settings_that_cannot_work_are_refused(site, variables, expected):
    site.declare(**variables)
    assert expected in refusal(site)


def test_values_that_the_chart_does_not_read_are_named(site):
    values = {"scheduler": {"placementStratgy": "spread"}, "global": {"nodeSelector": {"any": "label"}}}
    site.declare(kai_scheduler_values=values)
    text = remarks(site)
    assert "does not read scheduler.placementStratgy. Did you mean placementStrategy?" in text
    assert "nodeSelector" not in text


@pytest.mark.parametrize(
    ("metadata", "owner"),
    [
        (
            {"annotations": {"argocd.argoproj.io/tracking-id": "gpu:apps/Deployment:x/y"}},
            "Argo CD (default/gpu)",
        ),
        ({"labels": {"helm.toolkit.fluxcd.io/name": "gpu"}}, "Flux (default/gpu)"),
        ({"labels": {"olm.owner": "gpu-operator-certified.v26.7.2"}}, "OLM"),
        (
            {"annotations": {"meta.helm.sh/release-name": "nvidia"}},
            "Helm (default/nvidia), and gpu-operator/gpu-operator would be a second copy",
        ),
        ({}, "plain manifests in default"),
    ],
)
def test_another_manager_is_never_fought(site, metadata, owner):
    site.declare(allow={"adopt": ["gpu_operator"]})
    with site.having(workload("Deployment", "default", "gpu-operator", **metadata)):
        text = refusal(site)
    assert f"[ownership] GPU Operator is already installed by {owner}" in text
    assert "aliquot_gpu_operator_ownership: verify" in text


def test_a_helm_chart_object_of_rke2_is_a_manager(site):
    site.cluster.create(crd("helm.cattle.io", "HelmChart", "helmcharts", scope="Namespaced"))
    eventually(lambda: "helm.cattle.io" in str(site.cluster.read("/apis")))
    chart = {"apiVersion": "helm.cattle.io/v1", "kind": "HelmChart", "spec": {"targetNamespace": "default"}}
    chart["metadata"] = {"name": "gpu-operator", "namespace": "kube-system"}
    deployment = workload(
        "Deployment", "default", "gpu-operator", annotations={"meta.helm.sh/release-name": "gpu-operator"}
    )
    with site.having(chart, deployment):
        assert "already installed by HelmChart (default/gpu-operator)" in refusal(site)


def test_a_second_nfd_is_not_installed(site):
    with site.having(workload("DaemonSet", "default", "nfd-worker")):
        assert "[second-nfd] Node Feature Discovery already runs as default/nfd-worker" in refusal(site)
        site.declare(gpu_operator_values={"nfd": {"enabled": False}})
        assert "second-nfd" not in remarks(site)


def test_missing_permissions_are_named_and_a_reader_can_still_plan(site):
    reader = kubeconfig_of(
        site, "reader", [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]
    )
    site.declare(kubeconfig=reader)
    assert "[permissions] the kubeconfig's user may not bind clusterroles" in site.refused()
    assert "GPU Operator: install v26.7.2" in site.converge("preflight").output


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
def test_the_platform_and_node_image_are_detected(site, mark, platform, node_image):
    site.declare(platform="auto", sharing_mode="HamiCore")
    with site.having(node("n", **mark)):
        plan, _ = site.preflight()
    assert (plan.wiring.platform, plan.wiring.node_image) == (platform, node_image)
    operator = plan.steps["gpu_operator"]
    assert dig(operator.values, "driver.enabled", True) is (node_image == "standard")
    assert any(item["kind"] == "ResourceQuota" for item in operator.prerequisites) is (platform == "gke")


def test_gpu_nodes_of_two_kinds_of_image_are_refused(site):
    site.declare(sharing_mode="HamiCore")
    with site.having(node("a"), node("b"), node("c", osImage="Amazon Linux 2023.9")):
        assert "[node-image] c: there is no driver image for Amazon Linux 2023.9" in refusal(site)


def test_on_openshift_the_gpu_operator_of_olm_is_verified(site):
    site.declare(platform="auto", sharing_mode="NonMemoryEnforced")
    site.ensure_namespace("nvidia-gpu-operator")
    olm = {
        "labels": {"olm.owner": "gpu-operator-certified.v25.3.4"},
        "image": "example.com/gpu-operator@sha256:" + "0" * 64,
    }
    policy = {
        "apiVersion": "nvidia.com/v1",
        "kind": "ClusterPolicy",
        "metadata": {"name": "gpu-cluster-policy"},
        "spec": {},
    }
    definitions = (
        crd("config.openshift.io", "ClusterVersion", "clusterversions"),
        crd("nvidia.com", "ClusterPolicy", "clusterpolicies"),
    )
    with site.having(*definitions):
        eventually(
            lambda: all(
                group in str(site.cluster.read("/apis")) for group in ("config.openshift.io", "nvidia.com")
            )
        )
        assert "Install it through OLM" in refusal(site)
        with site.having(workload("Deployment", "nvidia-gpu-operator", "gpu-operator", **olm), policy):
            plan, _ = site.preflight()
    eventually(
        lambda: not [each for each in definitions if site.cluster.get(kinds.CRD, each["metadata"]["name"])]
    )
    assert plan.steps["gpu_operator"].action == "verify"
    assert dig(plan.steps["kai_scheduler"].values, "admission.gpuFractionRuntimeClassName") == ""
    assert dig(plan.steps["kai_scheduler"].values, "openshift") is True
