"""Each way of leaving a pod uncapped gets its cause, from the audit and from `why` alike. Healthy pods get none."""

from copy import deepcopy

import pytest

from aliquot.cluster import caps, pods
from aliquot.cluster.caps.reading import read_config_maps
from aliquot.cluster.listing import slim
from aliquot.kube import ApiError, kinds
from aliquot.model.finding import Level
from aliquot.model.modes import Mode
from aliquot.suite.cluster.snapshot import is_tenant
from aliquot.why.dump import read_dump, write_dump
from tests.cluster.fraction_pods import (
    CUDA_IMAGE,
    DEVICE,
    FOLDER,
    HAMI,
    LIMIT,
    NV,
    POOLS,
    VISIBLE,
    BoundHalf,
    container,
    from_config_map,
    variable,
)
from tests.why.world import World

BOTH = (NV, HAMI)
ALL, VOID = variable(VISIBLE, "all"), variable(VISIBLE, "void")
NAMED, OPT_OUT = "gpu-fraction-container-name", {"kai-resource-isolator.io/inject": "false"}
PRIVILEGED, ONE_GPU = {"privileged": True}, {"limits": {"nvidia.com/gpu": "1"}}
DAEMON_SET = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "controller": True}
CASES = {}


def case(*causes, modes=BOTH, cautions=()):
    """Register a function that edits a healthy half, or returns another one, with what must then be found."""

    def register(edit):
        CASES.update({f"{edit.__name__}-{mode}": (mode, edit, [*causes], [*cautions]) for mode in modes})
        return edit

    return register


def ended(name, code=0):
    return {"name": name, "ready": code == 0, "state": {"terminated": {"exitCode": code}}}


def without_share(half, *containers, **spec):
    """Make the half a pod that requests no fraction, and names the nvidia runtime."""
    half.annotations.clear()
    half.labels.clear()
    half.spec |= {"containers": list(containers), "volumes": [], **spec}


def set_toolkit(half, name, value):
    half.policy["spec"]["toolkit"]["env"].append(variable(name, value))


def use_nri_plugin(half):
    half.policy["spec"]["cdi"]["nriPluginEnabled"] = True
    half.annotations["nvidia.cdi.k8s.io/container.main"] = DEVICE


@case("other-container")
def second_container_asks_for_every_gpu(half):
    half.add("exporter", ALL)


@case("other-container")
def second_container_asks_for_one_gpu_by_index(half):
    half.add("exporter", VOID, variable(VISIBLE, "0"))


@case("other-container")
def second_container_runs_a_cuda_image(half):
    half.add("exporter", image=CUDA_IMAGE)


@case("other-container")
def second_container_takes_the_variable_from_a_config_map(half):
    half.data["settings"] = {VISIBLE: "all"}
    half.add("exporter", from_config_map(VISIBLE, "settings"))


@case("other-container")
def second_container_takes_all_variables_of_a_config_map_with_a_prefix(half):
    half.data["settings"] = {"VISIBLE_DEVICES": "all"}
    half.add("exporter", envFrom=[{"prefix": "NVIDIA_", "configMapRef": {"name": "settings"}}])


@case("other-container")
def second_container_takes_the_variable_from_a_label(half):
    half.labels["devices"] = "all"
    half.add(
        "exporter", {"name": VISIBLE, "valueFrom": {"fieldRef": {"fieldPath": "metadata.labels['devices']"}}}
    )


@case("other-container")
def native_sidecar_asks_for_every_gpu(half):
    half.spec["initContainers"] = [container("exporter", ALL, restartPolicy="Always")]
    half.status["initContainerStatuses"] = [ended("exporter")]


@case("other-container")
def debug_container_runs_a_cuda_image(half):
    half.spec["ephemeralContainers"] = [container("debugger", image=CUDA_IMAGE)]


@case("other-container")
def second_container_mounts_a_device_name(half):
    set_toolkit(half, "ACCEPT_NVIDIA_VISIBLE_DEVICES_AS_VOLUME_MOUNTS", "true")
    half.add(
        "exporter",
        VOID,
        volumeMounts=[{"name": "null", "mountPath": "/var/run/nvidia-container-devices/all"}],
    )


@case("other-container")
def nri_annotation_for_the_whole_pod(half):
    use_nri_plugin(half)
    half.annotations["nvidia.cdi.k8s.io/pod"] = DEVICE
    half.add("exporter", VOID)


@case("other-container", modes=[NV])
def second_container_has_devices_of_its_own(half):
    half.annotations["nvidia.com/container.exporter.gpus.devices"] = DEVICE
    half.add("exporter", VOID)


@case("other-container", modes=[HAMI])
def second_container_shares_kais_variable(half):
    half.add("exporter", half.main["env"][0])


@case("wrong-container")
def injected_proxy_takes_the_share(half):
    return BoundHalf(half.mode, container("istio-proxy"), container("main"))


@case("wrong-container")
def kumas_sidecar_takes_the_share(half):
    return BoundHalf(half.mode, container("kuma-sidecar"), container("main"))


@case("wrong-container")
def consuls_sidecar_takes_the_share(half):
    return BoundHalf(half.mode, container("consul-dataplane"), container("main"))


@case("wrong-container")
def argos_helper_takes_the_share(half):
    workflow = BoundHalf(half.mode, container("wait"), container("main"))
    workflow.pod["metadata"]["labels"]["workflows.argoproj.io/workflow"] = "nightly"
    return workflow


@case("wrong-container")
def a_storage_sidecar_behind_a_proxy_is_not_the_workload(half):
    first = container("istio-proxy"), container("gke-gcsfuse-sidecar", VOID)
    return BoundHalf(half.mode, *first, container("main"))


@case("wrong-container", "no-library", "other-container", modes=[HAMI])
def proxy_is_injected_after_the_isolator(half):
    half.spec["containers"].insert(0, container("linkerd-proxy", *half.main["env"][:2]))
    del half.annotations["nvidia.com/container.main.gpu-memory.request"]


@case("no-library", modes=[HAMI])
def init_container_has_the_share_and_opts_out(half):
    return BoundHalf(HAMI, annotations=OPT_OUT | {NAMED: "load"}, initContainers=[container("load")])


@case("no-enforcer")
def fraction_in_an_exclusive_pool(half):
    half.node_labels["pool"] = "exclusive"


@case("limit-too-high", modes=[HAMI])
def limit_for_one_device_in_the_pod(half):
    half.main["env"].append(variable(f"{LIMIT}_0", "40g"))


@case("limit-too-high", modes=[HAMI])
def limit_for_one_device_in_kais_other_config_map(half):
    half.evar_data[f"{LIMIT}_0"] = "40g"


@case("limit-too-high", modes=[HAMI])
def limit_for_one_device_from_a_secret(half):
    half.main["env"].append({"name": f"{LIMIT}_1", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}})


@case("limit-too-high", modes=[HAMI])
def limit_raised_in_kais_config_map(half):
    half.kai_data[LIMIT] = "40960m"


@case("limit-too-low", modes=[HAMI])
def limit_lowered_in_kais_config_map(half):
    half.kai_data[LIMIT] = "1024m"


@case("no-limit", modes=[HAMI])
def limit_removed_from_kais_config_map(half):
    del half.kai_data[LIMIT]


@case("other-gpus", modes=[HAMI])
def devices_edited_in_kais_config_map(half):
    half.kai_data[VISIBLE] = "all"


@case("other-gpus")
def nri_annotation_edited(half):
    use_nri_plugin(half)
    half.annotations["nvidia.cdi.k8s.io/container.main"] = "k8s.device-plugin.nvidia.com/gpu=all"


@case("library-bypassed", modes=[HAMI])
def pod_brings_a_volume_with_the_isolators_name(half):
    half.spec["volumes"][0] = {"name": half.spec["volumes"][0]["name"], "emptyDir": {}}


@case("library-bypassed", modes=[HAMI])
def pod_opts_out_and_mounts_a_preload_file_of_its_own(half):
    mount = {"name": "mine", "mountPath": "/etc/ld.so.preload", "subPath": "ld.so.preload"}
    volume = {"name": "mine", "configMap": {"name": "empty"}}
    return BoundHalf(HAMI, container("main", volumeMounts=[mount]), annotations=OPT_OUT, volumes=[volume])


@case("library-bypassed", modes=[HAMI])
def file_mounted_over_the_library(half):
    half.main["volumeMounts"].append({"name": "mine", "mountPath": f"{FOLDER}/libvgpu.so"})


@case("library-bypassed", modes=[HAMI])
def hooks_redirected_to_the_driver(half):
    half.main["env"].append(variable("CUDA_REDIRECT", "libcuda.so.1"))


@case("privileged")
def fraction_is_privileged(half):
    half.main["securityContext"] = PRIVILEGED


@case("limit-too-high")
def request_lowered_after_the_start(half):
    half.annotations["gpu-fraction"] = "0.05"


@case("invalid-request", modes=[HAMI])
def request_removed_after_the_start(half):
    del half.annotations["gpu-fraction"], half.annotations["nvidia.com/container.main.gpu-memory.request"]


@case("not-booked", modes=[NV])
def fractiond_is_asked_directly_under_another_scheduler(half):
    half.labels.clear()
    half.spec["schedulerName"] = "default-scheduler"


@case("no-request")
def pod_requests_nothing_and_asks_for_every_gpu(half):
    without_share(half, container("main", ALL))


@case("no-request")
def cuda_image_requests_nothing_where_nvidia_is_the_default_runtime(half):
    without_share(half, container("main", image=CUDA_IMAGE), runtimeClassName=None)
    set_toolkit(half, "NVIDIA_RUNTIME_SET_AS_DEFAULT", "true")


@case("other-gpus")
def whole_gpu_pod_asks_for_every_gpu_without_cdi(half):
    without_share(half, container("main", ALL, resources=ONE_GPU))
    half.policy["spec"]["cdi"]["enabled"] = False


@case()
def plain_half(half):
    assert (half.judge().container, half.judge().request_mib, half.judge().limit_mib) == (
        "main",
        20480,
        20480,
    )


@case()
def mesh_proxy_comes_second(half):
    half.add("istio-proxy")


@case()
def mesh_proxy_comes_first_and_the_container_is_named(half):
    return BoundHalf(half.mode, container("istio-proxy"), container("main"), annotations={NAMED: "main"})


@case()
def the_only_container_is_called_a_proxy(half):
    return BoundHalf(half.mode, container("model-proxy"), container("istio-proxy"))


@case()
def cuda_sidecars_that_ask_for_no_gpu(half):
    for name, value in {"a": "void", "b": "none", "c": "", "d": "0,void"}.items():
        half.add(name, variable(VISIBLE, value), image=CUDA_IMAGE)


@case()
def init_and_debug_containers_that_have_ended(half):
    half.spec |= {
        "initContainers": [container("load", ALL)],
        "ephemeralContainers": [container("debugger", ALL)],
    }
    half.status |= {
        "initContainerStatuses": [ended("load")],
        "ephemeralContainerStatuses": [ended("debugger", 1)],
    }


@case()
def toolkit_ignores_the_variable(half):
    set_toolkit(half, "ACCEPT_NVIDIA_VISIBLE_DEVICES_ENVVAR_WHEN_UNPRIVILEGED", "false")
    half.add("exporter", ALL)


@case()
def nri_plugin_ignores_the_variable(half):
    use_nri_plugin(half)
    half.add("exporter", ALL)


@case(modes=[NV])
def fractiond_overwrites_the_variable_of_the_fractions_container(half):
    half.main["env"].append(ALL)


@case(modes=[HAMI])
def lower_limit_for_one_device(half):
    half.main["env"].append(variable(f"{LIMIT}_0", "4g"))


@case()
def privileged_fraction_on_the_only_gpu_of_its_node(half):
    half.main["securityContext"], half.node_labels["nvidia.com/gpu.count"] = PRIVILEGED, "1"


@case()
def cuda_image_under_the_default_runtime(half):
    without_share(
        half, container("main", ALL, image=CUDA_IMAGE, securityContext=PRIVILEGED), runtimeClassName=None
    )


@case()
def whole_gpu_pod_with_a_cuda_image(half):
    without_share(half, container("main", image=CUDA_IMAGE, resources=ONE_GPU), container("istio-proxy"))


@case()
def kais_reservation_pod(half):
    without_share(half, container("resource-reservation", resources=ONE_GPU))
    half.labels["runai-gpu-group"] = "a"


@case()
def the_gpu_operators_validator(half):
    without_share(half, container("main", ALL))
    half.pod["metadata"]["namespace"] = "gpu-operator"


@case()
def every_gpu_of_an_exclusive_node(half):
    without_share(half, container("main", ALL))
    half.node_labels["pool"] = "exclusive"


@case(cautions=["no-request"])
def monitoring_agent_sees_every_gpu(half):
    without_share(half, container("agent", ALL))
    half.pod["metadata"]["ownerReferences"] = [DAEMON_SET]


@case(cautions=["no-request"])
def every_gpu_where_the_hosts_own_toolkit_may_be_the_default_runtime(half):
    without_share(half, container("main", ALL), runtimeClassName=None)
    half.policy["spec"]["toolkit"]["enabled"] = False


@case(cautions=["no-request"])
def every_gpu_under_a_runtime_class_of_another_name(half):
    without_share(half, container("main", ALL), runtimeClassName="gpu")


@case(cautions=["no-request"])
def pod_requests_nothing_and_takes_the_variable_from_a_secret(half):
    from_secret = {"name": VISIBLE, "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}
    without_share(half, container("main", from_secret))


@case()
def whole_gpu_pod_on_a_host_with_its_own_toolkit(half):
    without_share(half, container("main", image=CUDA_IMAGE, resources=ONE_GPU), runtimeClassName=None)
    half.policy["spec"]["toolkit"]["enabled"] = False


@case(cautions=["other-gpus"])
def whole_gpu_pod_asks_for_every_gpu_under_cdi(half):
    without_share(half, container("main", ALL, resources=ONE_GPU))


@case(cautions=["privileged"])
def privileged_sidecar(half):
    half.add("fuse", securityContext=PRIVILEGED)


@case(cautions=["bursts-to-card"], modes=[NV])
def burst_limit_of_the_whole_card(half):
    half.annotations["nvidia.com/container.main.gpu-memory.limit"] = "40Gi"
    assert (half.judge().request_mib, half.judge().limit_mib) == (20480, 40960)


@case(cautions=["library-bypassed"] * 3, modes=[HAMI])
def settings_that_may_get_round_hami_core(half):
    half.main["env"] += [
        variable("LD_PRELOAD", "libcuda.so.1"),
        variable("CUDA_DEVICE_MEMORY_SHARED_CACHE", "/a"),
    ]
    half.main["volumeMounts"].append({"name": "mine", "mountPath": "/overrideEnv"})


def arranged(mode, edit):
    half = BoundHalf(mode)
    return edit(half) or half


every_case = pytest.mark.parametrize(("mode", "edit", "causes", "cautions"), CASES.values(), ids=CASES)


@every_case
def test_the_causes_are_found_in_a_whole_pod_and_in_a_listed_one(mode, edit, causes, cautions):
    half = arranged(mode, edit)

    found = half.judge()

    assert ([each.cause for each in found.faults], [each.cause for each in found.warnings]) == (
        causes,
        cautions,
    )
    assert (found.is_capped, found.is_uncapped) == (not causes, causes not in ([], ["limit-too-low"]))
    assert half.judge(slim(deepcopy(half.pod))) == found


def world_of(half):
    world, metadata = World(), half.pod["metadata"]
    world.pools, world.target = POOLS, f"{metadata['namespace']}/work"
    world.config(**{"global": {"gpuSharingMode": half.mode.value}})
    world.service("kai-operator", version="v0.18.9")
    world.policy(**half.policy["spec"])
    world.node("gpu-1", gpus=int(half.node_labels["nvidia.com/gpu.count"]), labels=half.node_labels)
    world.add(kinds.POD, "work", metadata["namespace"], metadata=metadata, spec=half.spec, status=half.status)
    for name, data in half.data.items():
        world.add(kinds.CONFIG_MAP, name, metadata["namespace"], data=data)
    return world


@every_case
def test_why_gives_the_audits_reasons(mode, edit, causes, cautions, tmp_path):
    half = arranged(mode, edit)
    world, found = world_of(half), half.judge()
    write_dump(world.snapshot(), tmp_path / "saved.json")

    for diagnosis in (world.why(), world.why(read_dump([tmp_path / "saved.json"]))):
        ids = [each.id for each in diagnosis.of_level(Level.BLOCKER)]
        details = {line for each in diagnosis.findings for line in each.details}
        assert bool(ids) == bool(causes), diagnosis
        assert ids == ["wrong-scheduler"] or details >= {
            f"It {each.text}." for each in (*found.faults, *found.warnings)
        }


def test_why_does_not_judge_caps_in_a_file_that_lacks_their_fields(tmp_path):
    world = world_of(BoundHalf(HAMI, annotations=OPT_OUT))
    snapshot = world.snapshot()
    snapshot.has_cap_fields = False
    write_dump(snapshot, tmp_path / "saved.json")

    diagnosis = world.why(read_dump([tmp_path / "saved.json"]))

    assert (diagnosis.findings, any("caps" in each for each in diagnosis.not_seen)) == ([], True)


def test_why_judges_a_tenants_pod_without_kais_config():
    world = world_of(BoundHalf(HAMI, annotations=OPT_OUT))
    world.forbidden = {"abroad"}

    assert [each.id for each in world.why().findings] == ["not-capped"]


@pytest.mark.parametrize("mode", BOTH)
@pytest.mark.parametrize(
    "env",
    [
        [],
        [variable(VISIBLE, "$(OTHER)")],
        [{"name": VISIBLE, "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}],
    ],
    ids=["image", "expansion", "secret"],
)
def test_a_container_whose_variable_cannot_be_read_is_named_and_no_fault(mode, env):
    half = BoundHalf(mode, container("main"), container("helper", *env), container("blocked", VOID))

    assert (half.judge().is_capped, half.judge().undecided) == (True, ("helper",))


@pytest.mark.parametrize("mode", BOTH)
@pytest.mark.parametrize(
    ("namespace", "uuid", "causes"),
    [
        ("kai", DEVICE.rpartition("=")[2], []),
        ("kai", "", []),
        ("kai", "GPU-another", ["other-gpus"]),
        ("team", "GPU-another", []),
    ],
)
def test_a_fraction_is_held_to_the_gpu_that_kai_reserved_for_it(mode, namespace, uuid, causes):
    half = BoundHalf(mode)
    marks = {"labels": half.labels, "annotations": {"run.ai/reserve_for_gpu_index": uuid}}
    reservation = {"metadata": {"name": "gpu-reservation-a", "namespace": namespace, **marks}}
    judge = caps.CapJudge(mode, trusted_namespaces={"kai"}).knowing_reservations([reservation, half.pod])

    found = judge.judge(half.pod, {("team", name): {"data": data} for name, data in half.data.items()})

    assert [each.cause for each in found.faults] == causes


@pytest.mark.parametrize("mode", BOTH)
@pytest.mark.parametrize(("uuid", "ids"), [(DEVICE.rpartition("=")[2], []), ("GPU-another", ["not-capped"])])
def test_why_holds_a_fraction_to_its_reserved_gpu_too(mode, uuid, ids):
    world = world_of(BoundHalf(mode))
    world.reservation("a", {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]})
    reserved = {"annotations": {"run.ai/reserve_for_gpu_index": uuid}}
    world.add(kinds.POD, "gpu-reservation-a", "kai-resource-reservation", metadata=reserved)

    assert [each.id for each in world.why().findings] == ids


def test_a_limit_that_was_not_read_is_neither_capped_nor_uncapped():
    found = caps.CapJudge(HAMI).judge(BoundHalf(HAMI).pod)

    assert (found.is_capped, found.is_uncapped, found.limit_mib) == (False, False, None)


@pytest.mark.parametrize(
    ("mode", "annotations", "drops_limit", "causes"),
    [
        (NV, {}, False, []),
        (HAMI, {}, False, []),
        (HAMI, OPT_OUT, False, ["no-library"]),
        (HAMI, {}, True, ["no-limit"]),
    ],
)
def test_a_pod_that_is_not_bound_is_judged_on_what_admission_gives(mode, annotations, drops_limit, causes):
    half = BoundHalf(mode, annotations=annotations)
    half.data.clear()
    half.labels.clear()
    del half.spec["nodeName"]
    for key in [key for key in half.annotations if key.startswith("nvidia.com/")]:
        del half.annotations[key]
    half.main["env"] = [each for each in half.main["env"] if not (drops_limit and each["name"] == LIMIT)]

    found = half.judge()

    assert ([each.cause for each in found.faults], found.is_capped) == (causes, not causes)


def test_a_mode_without_an_enforcer_has_no_cap_to_miss():
    assert (
        caps.CapJudge(Mode.NON_MEMORY_ENFORCED).judge(BoundHalf(HAMI, annotations=OPT_OUT).pod).faults == ()
    )


SUITE_LABEL, DELETED = (
    {"aliquot.dev/conformance-run": "abc123"},
    {"deletionTimestamp": "2026-01-01T00:00:00Z"},
)
IN_INIT = {"phase": "Pending", "initContainerStatuses": [{"name": "load", "state": {"running": {}}}]}


@pytest.mark.parametrize(
    ("metadata", "status", "is_audited"),
    [
        ({}, IN_INIT, True),
        ({}, {"phase": "Pending"}, False),
        ({}, {"phase": "Succeeded"}, False),
        ({"labels": SUITE_LABEL}, {}, True),
        ({"namespace": "aliquot-conformance"}, {}, True),
        ({"labels": SUITE_LABEL, "namespace": "aliquot-conformance"}, {}, False),
        ({"name": "gpu-reservation-0123456789abcdef"}, {}, True),
        ({"annotations": {}}, {}, True),
        (DELETED | {"deletionGracePeriodSeconds": 30}, {}, False),
        (DELETED | {"deletionGracePeriodSeconds": 86400}, {}, True),
    ],
)
def test_which_pods_count_as_running_fractions(metadata, status, is_audited):
    pod = BoundHalf(HAMI).pod
    pod = slim(pod | {"metadata": pod["metadata"] | metadata, "status": pod["status"] | status})

    assert (is_tenant(pod) and caps.is_running(pod) and caps.holds_share(pod)) == is_audited
    assert not (is_audited and pods.is_reservation(pod))


def test_a_namespace_whose_config_maps_are_forbidden_is_asked_once():
    asked = []

    class Api:
        def get(self, _kind, name, namespace):
            asked.append(namespace)
            if namespace == "closed":
                raise ApiError("GET", 403, "forbidden")
            return {"data": {}} if name == "a" else None

    found = read_config_maps(Api(), {(space, name) for space in ("closed", "open") for name in "ab"})

    assert (found, asked.count("closed")) == ({("open", "a"): {"data": {}}, ("open", "b"): None}, 1)
