"""A pod's GPU request is read as Kubernetes and KAI read it, and every user of it gets the same answer."""

from fractions import Fraction

import pytest

from aliquot.cluster import pods
from aliquot.cluster.gpu_requests import effective_requests, read_gpu_request, read_short_limit
from aliquot.deploy.plan.disruptions import is_evicted
from aliquot.model.gpu_request import DeviceKind, GpuRequest
from aliquot.suite.cluster import bookings, occupancy

GPU = "nvidia.com/gpu"
CARD_MIB = 40960
NODE = {"metadata": {"name": "gpu-1"}, "status": {"allocatable": {GPU: "8"}}}


def container(name, amount=None, resource=GPU, section="limits", **fields):
    return {"name": name, "resources": {section: {} if amount is None else {resource: amount}}, **fields}


def sidecar(name, amount=None):
    return container(name, amount, restartPolicy="Always")


def pod(*containers, init=(), annotations=None, **spec):
    spec |= {"containers": [*containers] or [container("main")], "initContainers": [*init]}
    return {
        "metadata": {"name": "work", "namespace": "ml", "annotations": annotations},
        "spec": {"schedulerName": "kai-scheduler", "nodeName": "gpu-1", **spec},
    }


def key(name, suffix):
    return f"nvidia.com/container.{name}.gpu-memory.{suffix}"


def occupancy_with(item):
    return occupancy.survey(NODE, [item], [], "run")


@pytest.mark.parametrize(
    "item",
    [{}, pod(), pod(container("main", "0")), pod(container("main", "0m")), pod(container("a", 1, "cpu"))],
)
def test_a_pod_with_no_gpu_has_the_empty_request(item):
    assert read_gpu_request(item) == GpuRequest()
    assert not pods.requests_gpus(item)


@pytest.mark.parametrize("section", ["limits", "requests"])
def test_a_gpu_counts_as_a_limit_or_as_a_request(section):
    item = pod(container("main", "2", section=section))

    assert (read_gpu_request(item).gpus, pods.requests_gpus(item)) == (2, True)
    assert occupancy_with(item).free_gpus == 6


@pytest.mark.parametrize(
    ("init", "gpus"),
    [
        ([container("setup", 1)], 2),
        ([container("setup", 3), container("warm", 4)], 4),
        ([sidecar("helper", 1)], 3),
        ([sidecar("helper", 1), container("setup", 3)], 4),
        ([container("setup", 3), sidecar("helper", 1)], 3),
    ],
)
def test_sidecars_add_up_and_init_containers_run_one_at_a_time(init, gpus):
    item = pod(container("a", 1), container("b", 1), init=init)

    assert (read_gpu_request(item).gpus, occupancy_with(item).free_gpus) == (gpus, 8 - gpus)


def test_a_request_wins_over_its_limit_and_the_overhead_is_added():
    main = {"name": "main", "resources": {"requests": {"cpu": "1"}, "limits": {"cpu": "4", "memory": "1Ki"}}}

    assert effective_requests(pod(main, overhead={"cpu": "500m"})) == {"cpu": 1.5, "memory": 1024}


@pytest.mark.parametrize(
    ("resource", "kind"),
    [
        ("nvidia.com/gpu.shared", DeviceKind.SLICE),
        ("nvidia.com/mig-1g.5gb", DeviceKind.MIG),
        ("nvidia.com/mig-1g.5gb.shared", DeviceKind.MIG),
    ],
)
def test_a_renamed_slice_or_a_mig_device_makes_a_tenant_and_takes_no_whole_gpu(resource, kind):
    item = pod(container("main", "1", resource))
    request = read_gpu_request(item)

    assert (request.devices, request.gpus, request.wants_gpu) == (((resource, 1, kind),), 0, True)
    assert (occupancy_with(item).tenants, occupancy_with(item).free_gpus) == (["ml/work"], 8)
    assert is_evicted(item)


def test_a_network_card_of_nvidias_is_no_gpu():
    item = pod(container("main", "1", "nvidia.com/hostdev"))

    assert (read_gpu_request(item).wants_gpu, is_evicted(item)) == (False, False)


def test_a_dra_claim_is_counted_and_is_not_taken_for_a_gpu():
    item = pod(resourceClaims=[{"name": "device"}])

    assert (read_gpu_request(item).claims, is_evicted(item)) == (1, False)


@pytest.mark.parametrize(
    ("annotations", "name"),
    [
        ({}, "first"),
        ({"gpu-fraction-container-name": "second"}, "second"),
        ({"gpu-fraction-container-name": "setup"}, "setup"),
        ({key("second", "request"): "20Gi"}, "second"),
        ({"nvidia.com/container.helper.gpu-compute.mode": "sm-sharing"}, "helper"),
        ({"gpu-fraction-container-name": "second", key("first", "request"): "20Gi"}, "second"),
    ],
)
def test_the_fraction_goes_to_the_named_container_or_else_to_the_first(annotations, name):
    item = pod(
        container("first"),
        container("second"),
        init=[sidecar("helper"), container("setup")],
        annotations={"gpu-fraction": "0.5", **annotations},
    )

    assert (read_gpu_request(item).container, bookings.container_of(item)["name"]) == (name, name)


@pytest.mark.parametrize(
    ("annotations", "booked_mib", "limit_mib"),
    [
        ({"gpu-fraction": "0.25"}, 10240, None),
        ({"gpu-fraction": "25e-2", key("main", "request"): "40Gi"}, 10240, None),
        ({"gpu-fraction": "1/2", key("main", "request"): "1Gi"}, 1024, None),
        ({"gpu-memory": "4096", key("main", "request"): "8Gi"}, 4096, None),
        ({key("main", "request"): "1000M", key("main", "limit"): "8Gi"}, 954, 8192),
        ({key("main", "limit"): "8Gi"}, 8192, 8192),
        ({key("main", "request"): "1Gi", key("other", "request"): "8Gi"}, 1024, None),
    ],
)
def test_the_size_is_the_one_that_the_author_gave_for_that_container(annotations, booked_mib, limit_mib):
    item = pod(annotations=annotations)

    assert (bookings.booked_mib(item, CARD_MIB), read_gpu_request(item).limit_mib) == (booked_mib, limit_mib)


@pytest.mark.parametrize(
    "annotations",
    [
        *({"gpu-fraction": text} for text in ("0", "1", "1.5", "-0.5", "1/2", "half", "NaN", "")),
        *({"gpu-memory": text} for text in ("0", "-1", "4Gi", "1.5", "4_096", " 4096")),
        *({key("main", "request"): text} for text in ("0", "lots", "1e99")),
    ],
    ids=str,
)
def test_an_invalid_size_is_a_fault_and_the_pod_is_still_audited(annotations):
    item = pod(annotations=annotations)
    request = read_gpu_request(item)

    assert (len(request.faults), request.is_fraction, request.booked_mib(CARD_MIB)) == (1, False, None)
    assert (request.has_fraction_annotation, pods.is_fraction(item)) == (True, True)


@pytest.mark.parametrize(
    "item",
    [
        pod(annotations={"gpu-fraction-num-devices": "2"}),
        pod(annotations={"gpu-fraction": "0.5", "gpu-fraction-num-devices": "0"}),
        pod(annotations={"gpu-fraction": "0.5", "gpu-memory": "4096"}),
        pod(init=[container("setup", 1)], annotations={"gpu-fraction": "0.5"}),
    ],
)
def test_a_combination_that_kai_refuses_is_a_fault(item):
    assert len(read_gpu_request(item).faults) == 1


@pytest.mark.parametrize(
    "name", [key("main", "requests"), "gpu-fraction-num-devices", "example.dev/gpu-memory"]
)
def test_a_key_that_gives_kai_no_size_makes_no_fraction(name):
    item = pod(annotations={name: "2"})

    assert (pods.asks_for_fraction(item), is_evicted(item)) == (False, False)


def test_a_request_is_a_value():
    item = pod(annotations={"gpu-memory": "4096", "gpu-fraction-num-devices": "2"})
    (request,) = {read_gpu_request(item), read_gpu_request(item)}

    assert (request.device_count, request.share_of(CARD_MIB)) == (2, Fraction(1, 10))
    assert str(request) == "4,096 MiB of each of 2 GPUs"


@pytest.mark.parametrize(
    ("annotations", "on_card"),
    [
        ({"gpu-fraction": "0.5", "gpu-fraction.limit": "0.75"}, 30720),
        ({"gpu-memory": "4096", "gpu-memory.limit": "8Gi"}, 8192),
        ({"gpu-memory": "4096", "gpu-memory.limit": "8192"}, None),
        ({"gpu-memory": "4096", "gpu-memory.limit": "2Gi"}, None),
        ({"gpu-memory": "4096", "gpu-memory.limit": "-2Gi"}, None),
        ({"gpu-memory": "4096", "gpu-fraction.limit": "0.75"}, None),
        ({"gpu-fraction": "0.5", "gpu-fraction.limit": "0.25"}, None),
        ({"gpu-fraction": "0.5", "gpu-fraction.limit": "1"}, None),
        ({"gpu-fraction": "0.5", "gpu-fraction.limit": "0.750001"}, None),
        ({"gpu-fraction": "0.5", "gpu-fraction.limit": "0.75", "gpu-memory.limit": "8Gi"}, None),
    ],
)
def test_a_short_limit_has_a_size_or_a_fault(annotations, on_card):
    pod = {"metadata": {"annotations": annotations}, "spec": {"containers": [{"name": "main"}]}}
    limit = read_short_limit(pod)
    assert (limit.on_card(40960), bool(limit.fault)) == (on_card, on_card is None)
    assert read_gpu_request(pod).limit_mib is None, "it is no limit until KAI has copied it"


def test_a_template_whose_container_name_is_no_text_is_still_read():
    annotations = {"gpu-fraction": "0.5", "gpu-fraction-container-name": ["main"]}

    request = read_gpu_request({"metadata": {"annotations": annotations}})

    assert (request.fraction, request.container) == (0.5, ["main"])
