import pytest

from aliquot.deploy.plan.differences import between
from aliquot.util import objects
from aliquot.util.trees import dig, has, leaves
from tests.naming import names

K3S_SOCKET = "/run/k3s/containerd/containerd.sock"
OLD = {"pins": "2026-08", "sharing_mode": "NonMemoryEnforced"}


@pytest.mark.parametrize(
    ("pins", "mode", "sharing", "hami"),
    [
        ("2026-06", "Disabled", {"gpuSharing": False}, None),
        ("2026-06", "NonMemoryEnforced", {"gpuSharing": True}, None),
        ("2026-08", "HamiCore", {"gpuSharing": True}, True),
        ("2026-11", "Disabled", {"gpuSharingMode": "Disabled"}, None),
        ("2026-11", "HamiCore", {"gpuSharingMode": "HamiCore"}, None),
        ("2026-10", "NvFractions", {"gpuSharingMode": "NvFractions"}, None),
    ],
)
def test_the_mode_is_always_sent_as_that_kai_version_needs(user, pins, mode, sharing, hami):
    values = user.values("kai_scheduler", pins=pins, sharing_mode=mode)
    assert values["global"] == sharing
    assert dig(values, "binder.plugins.hamicore.enabled") is hami


@pytest.mark.parametrize("mode", ["NvFractions", "HamiCore", "NonMemoryEnforced", "Disabled"])
def test_the_driver_is_pinned_whatever_the_mode(user, mode):
    values = user.values("gpu_operator", sharing_mode=mode)
    assert values == user.values("gpu_operator")
    assert values["driver"] == {"version": "615.71.09"}


def test_without_cdi_reservation_pods_get_the_runtime_class(user):
    assert user.values("kai_scheduler", **OLD)["binder"] == {"cdiEnabled": True}
    binder = user.values("kai_scheduler", **OLD, gpu_operator_values={"cdi": {"enabled": False}})["binder"]
    assert binder == {"cdiEnabled": False, "runtimeClassName": "nvidia"}


def test_all_components_agree_on_the_runtime_class(user):
    settings = {"platform": "aks", "node_image": "aks_gpu"}
    assert {
        user.values("gpu_operator", **settings)["operator"]["runtimeClass"],
        user.values("gpu_fractioning", **settings)["runtimeClassName"],
        user.values("kai_scheduler", **settings)["admission"]["gpuFractionRuntimeClassName"],
    } == {"nvidia-container-runtime"}


def test_the_nri_plugin_takes_the_runtime_class_away_everywhere(user):
    settings = {"platform": "rke2", "gpu_operator_values": {"cdi": {"nriPluginEnabled": True}}}
    assert user.values("kai_scheduler", **settings)["admission"]["gpuFractionRuntimeClassName"] == ""
    assert user.values("gpu_fractioning", **settings)["runtimeClassName"] == ""
    assert user.values("gpu_operator", **settings)["toolkit"]["env"] == [
        {"name": "NRI_MANAGEMENT_CDI_DEVICE_NAMESPACES", "value": "gpu-fractioning"}
    ]


@pytest.mark.parametrize("platform", ["rke2", "k3s"])
def test_the_toolkit_and_fractiond_use_the_same_socket(user, platform):
    assert {"name": "CONTAINERD_SOCKET", "value": K3S_SOCKET} in user.values(
        "gpu_operator", platform=platform
    )["toolkit"]["env"]
    assert (
        user.values("gpu_fractioning", platform=platform)["fractioningAgent"]["criSocketPath"] == K3S_SOCKET
    )


@pytest.mark.parametrize("image", ["amazon_linux", "bottlerocket", "cos", "talos", "aks_gpu"])
def test_an_image_with_its_own_driver_gets_none_from_the_operator(user, image):
    assert user.values("gpu_operator", **OLD, node_image=image)["driver"] == {"enabled": False}


def test_on_gke_the_isolator_avoids_critical_priority_and_a_read_only_usr(user):
    values = user.values("hami_isolator", platform="gke", node_image="cos", sharing_mode="HamiCore")
    assert values["librarySync"]["priorityClassName"] == ""
    assert values["paths"]["containerVgpuMount"].startswith("/home/kubernetes/")


def test_a_pools_taint_is_tolerated_by_nfd_the_operands_and_the_daemons(user):
    pools = [{"name": "a", "kind": "fractional", "taints": [{"key": "gpu", "effect": "NoExecute"}]}]
    toleration = {"key": "gpu", "operator": "Exists", "effect": "NoExecute"}
    operator = user.values("gpu_operator", pools=pools)
    assert toleration in operator["daemonsets"]["tolerations"]
    assert toleration in operator["node-feature-discovery"]["worker"]["tolerations"]
    assert toleration in user.values("gpu_fractioning", pools=pools)["daemonTolerations"]
    assert (
        toleration
        in user.values("hami_isolator", pools=pools, sharing_mode="HamiCore")["librarySync"]["tolerations"]
    )


def test_on_openshift_the_runtime_class_goes_before_v25_10(user):
    def runtime_class(version):
        values = user.values("kai_scheduler", **OLD, platform="openshift", gpu_operator_version=version)
        assert not has(values, "binder.cdiEnabled")
        return values["admission"]["gpuFractionRuntimeClassName"]

    assert (runtime_class("v25.3.4"), runtime_class("v25.10.0")) == ("", "nvidia")


@pytest.mark.parametrize(
    ("component", "mode"),
    [
        ("gpu_operator", "Disabled"),
        ("gpu_fractioning", "NvFractions"),
        ("hami_isolator", "HamiCore"),
        ("kai_scheduler", "Disabled"),
    ],
)
def test_a_mirror_and_its_secret_reach_every_chart(user, component, mode):
    values = user.values(
        component, sharing_mode=mode, registry="oci://mirror.example.com/gpu/", pull_secrets=["login"]
    )
    sources = [
        value for path, value in leaves(values) if path[-1] in ("repository", "registry", "imageRegistry")
    ]
    assert sources
    assert all(source.startswith("mirror.example.com/gpu") and "//" not in source for source in sources)
    assert any(path[-1] == "imagePullSecrets" for path, _ in leaves(values))


@pytest.mark.parametrize(
    ("variables", "cluster", "component", "expected"),
    [
        ({"platform": "auto"}, "prod", "kai_scheduler", ["aliquot_platform", "auto"]),
        ({}, "prod", "hami_isolator", ["HAMi isolator", "NvFractions"]),
        ({}, "prod", "kai-schedular", ["kai_scheduler?"]),
        ({}, "prd", "kai_scheduler", ["prd", "prod?"]),
        ({"pins": "2026-06"}, "prod", "kai_scheduler", ["NvFractions", "2026-10"]),
    ],
)
def test_values_that_cannot_be_given_print_nothing(user, variables, cluster, component, expected):
    code, out, err = user.run("values", "-i", user.inventory(**variables), cluster, component)
    assert (code, out) == (2, "")
    assert names(err, *expected), err


@pytest.mark.parametrize("settings", [{}, OLD], ids=["new", "old"])
def test_visible_devices_are_blocked_only_on_request(user, settings):
    key = "global.blockNvidiaVisibleDevices"
    assert not has(user.values("kai_scheduler", **settings), key)
    assert dig(user.values("kai_scheduler", block_nvidia_visible_devices=True, **settings), key) is True


@pytest.mark.parametrize("mode", ["NvFractions", "HamiCore"])
def test_admission_adds_one_toleration_to_the_daemons_and_changes_nothing_else(user, mode):
    settings = {"sharing_mode": mode, "pool_policy": "refuse", "node_admission_taint": "example.com/new"}
    enforcer = "gpu_fractioning" if mode == "NvFractions" else "hami_isolator"
    changed = set()
    for component in ("gpu_operator", enforcer, "kai_scheduler", "gpu_pools"):
        off = user.values(component, **settings)
        assert off == user.values(component, sharing_mode=mode, pool_policy="refuse")
        on = user.values(component, **settings, node_admission=True)
        for change in between(off, on):
            assert objects.tolerates(change.after, {"key": "example.com/new", "effect": "NoSchedule"})
            changed.add(change.key)

    of_operator = {"daemonsets.tolerations", "node-feature-discovery.worker.tolerations"}
    # The isolator's DaemonSet already tolerates every NoSchedule taint.
    assert changed == of_operator | ({"daemonTolerations"} if mode == "NvFractions" else set())
