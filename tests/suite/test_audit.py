"""The audit finds a missing or wrong cap, from a tenant's Pod object and from inside its container."""

import subprocess
from types import SimpleNamespace

import pytest

from aliquot.model.modes import Mode
from aliquot.model.spec import PoolKind
from aliquot.suite.cluster import bookings
from aliquot.suite.guarantees import GUARANTEES
from aliquot.suite.outcomes import CheckResult, Untested, conclude
from aliquot.upstream.pod_keys import CDI_KIND, HAMI_LIMIT
from conformance.audit import test_inside as inside
from conformance.audit import test_tenants as tenants
from tests.cluster.fraction_pods import BoundHalf, container
from tests.naming import names

CARD_MIB = 40960
UUID = "GPU-51b0a7ed-0000-4000-8000-000000000000"
KEY = "nvidia.com/container.main."
BOUND = {
    "gpu-fraction": "0.5",
    f"{KEY}gpu-memory.request": "20Gi",
    f"{KEY}gpus.devices": f"{CDI_KIND}={UUID}",
}
PRELOADED = {"volumeMounts": [{"mountPath": "/etc/ld.so.preload"}]}
FROM_CONFIG_MAP = {"env": [{"name": HAMI_LIMIT, "valueFrom": {"configMapKeyRef": {"name": "c", "key": "k"}}}]}


def pod(annotations, **container):
    kept = {key: value for key, value in annotations.items() if value is not None}
    return {"metadata": {"annotations": kept}, "spec": {"containers": [{"name": "main", **container}]}}


def says(fault, words):
    return fault is None if words is None else words in (fault or "")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({}, None),
        ({"gpu-fraction": "0.777", f"{KEY}gpu-memory.request": "31948Mi"}, None),
        ({"gpu-fraction": None, f"{KEY}gpu-memory.request": "4096"}, "under 1 MiB"),
        ({f"{KEY}gpu-memory.request": "lots"}, "no memory request"),
        ({f"{KEY}gpu-memory.request": "40Gi"}, "given 40,960 MiB, but asked for 20,480"),
        ({"gpu-fraction": "1.0"}, "not valid"),
        ({f"{KEY}gpus.devices": UUID}, "not as a CDI device"),
        ({f"{KEY}gpus.devices": None}, "no gpus.devices"),
        ({"gpu-fraction-container-name": "gone"}, "a container that it does not have"),
    ],
)
def test_a_cap_under_nv_fractions(changes, words):
    assert says(bookings.nv_fractions_fault(pod(BOUND | changes), CARD_MIB), words)


@pytest.mark.parametrize(
    ("container", "limit", "words"),
    [
        (PRELOADED | FROM_CONFIG_MAP, "20480m", None),
        (PRELOADED | FROM_CONFIG_MAP, "20070m", None),
        (PRELOADED | FROM_CONFIG_MAP, "20G", None),
        (PRELOADED | FROM_CONFIG_MAP, "40960m", "given 40,960 MiB"),
        (PRELOADED | FROM_CONFIG_MAP, "0m", "no usable"),
        (PRELOADED | FROM_CONFIG_MAP, None, "no usable"),
        (PRELOADED, "20480m", "no usable"),
        (FROM_CONFIG_MAP, "20480m", "no HAMi library"),
    ],
)
def test_a_cap_under_hami_core(container, limit, words):
    fault = bookings.hami_fault(
        pod({"gpu-fraction": "0.5"}, **container), CARD_MIB, lambda _: {"data": {"k": limit}}
    )
    assert says(fault, words)


@pytest.mark.parametrize(
    ("mode", "environment", "shown_mib", "words"),
    [
        ("NvFractions", {"NVIDIA_GPU_MEMORY_REQUEST": "100", "NVIDIA_GPU_MEMORY_LIMIT": "200"}, 200, None),
        (
            "NvFractions",
            {"NVIDIA_GPU_MEMORY_REQUEST": "100", "NVIDIA_GPU_MEMORY_LIMIT": "200"},
            40960,
            "40,960 MiB",
        ),
        ("NvFractions", {"NVIDIA_GPU_MEMORY_LIMIT": "200"}, 200, "no memory limit"),
        ("HamiCore", {HAMI_LIMIT: "200m"}, 200, "no readable libvgpu.so"),
        ("NonMemoryEnforced", {}, 40960, None),
    ],
)
def test_the_script_that_looks_from_inside(tmp_path, mode, environment, shown_mib, words):
    (smi := tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{UUID}, {shown_mib}'\n")
    smi.chmod(0o755)
    printed = subprocess.check_output(
        ["/bin/sh", "-c", inside.SCRIPT], env=environment | {"PATH": str(tmp_path)}, text=True
    )
    cluster = SimpleNamespace(spec=SimpleNamespace(mode=Mode(mode)), guarantees=GUARANTEES[mode])

    faults = inside.cap_faults(cluster, dict(line.split("=", 1) for line in printed.splitlines()))

    assert says(next(faults, None), words)


def looked_inside(half, answers):
    """Run the check on one pod, whose containers print these answers or else have no shell."""

    def in_pod(_pod, name, _script):
        if name not in answers:
            raise Untested("no shell ran")
        return dict.fromkeys(("visible", "hami_limit", "nv_request", "nv_limit", "smi"), "") | answers[name]

    half.pod["metadata"]["uid"] = "uid-1"
    half.status["containerStatuses"] = [
        {"name": each["name"], "state": {"running": {}}} for each in half.spec["containers"]
    ]
    cluster = SimpleNamespace(
        spec=SimpleNamespace(mode=half.mode),
        guarantees=GUARANTEES[half.mode],
        options=SimpleNamespace(parallel=1),
        snapshot=SimpleNamespace(tenants=[], running_fractions=[half.pod], still_running=list),
        judge_caps=lambda pods: list(map(half.judge, pods)),
    )
    result = CheckResult()
    conclude(
        result,
        lambda: inside.test_running_fractions_from_inside(cluster, SimpleNamespace(in_pod=in_pod), result),
    )
    return result


def limited_to(mib, shown_mib):
    return {"nv_request": str(mib), "nv_limit": str(mib), "smi": f"{UUID}, {shown_mib}" if shown_mib else ""}


@pytest.mark.parametrize(
    ("answers", "outcome", "is_seen_capped"),
    [
        ({"main": limited_to(20480, 20480), "helper": {}}, "passed", True),
        ({"main": limited_to(20480, 20480)}, "passed", True),
        ({"main": limited_to(20480, None), "helper": {}}, "passed", False),
        ({"main": limited_to(20480, CARD_MIB), "helper": {}}, "failed", False),
        ({"main": limited_to(30000, 30000), "helper": {}}, "failed", False),
        ({"main": limited_to(20480, 20480), "helper": {"smi": f"{UUID}, {CARD_MIB}"}}, "failed", False),
        ({"helper": {}}, "untested", False),
    ],
    ids=[
        "capped",
        "helper has no shell",
        "no nvidia-smi",
        "uncapped",
        "edited since",
        "helper has a gpu",
        "no shell",
    ],
)
def test_a_pod_is_seen_capped_only_if_nvidia_smi_shows_its_limit_and_no_other_container_a_gpu(
    answers, outcome, is_seen_capped
):
    result = looked_inside(BoundHalf(Mode.NV_FRACTIONS, container("main"), container("helper")), answers)

    assert (result.outcome, result.evidence["seen_capped"]) == (outcome, ["uid-1"] * is_seen_capped)
    assert result.evidence["uncapped_pods"] == ["team/work"] * (outcome == "failed")


@pytest.mark.parametrize(
    ("mode", "answers", "is_sure"),
    [
        (Mode.NV_FRACTIONS, {"main": limited_to(20480, CARD_MIB)}, True),
        (Mode.NV_FRACTIONS, {"main": {"smi": f"{UUID}, {CARD_MIB}"}}, True),
        (Mode.NV_FRACTIONS, {"main": {}}, True),
        (Mode.NV_FRACTIONS, {"main": {"smi": f"{UUID}, 20480"}}, False),
        (Mode.NV_FRACTIONS, {"main": limited_to(30000, 30000)}, False),
        (Mode.NV_FRACTIONS, {"main": limited_to(20480, 20480), "helper": {"smi": f"{UUID}, 1"}}, False),
        (Mode.HAMI_CORE, {"main": {"hami_limit": "20480m"}}, True),
        (Mode.HAMI_CORE, {"main": {"hami_limit": "20480m", "smi": f"{UUID}, 20480"}}, False),
    ],
)
def test_only_a_container_with_no_cap_of_its_own_is_to_be_remembered(mode, answers, is_sure):
    result = looked_inside(BoundHalf(mode, container("main"), container("helper")), answers)

    assert (result.outcome, list(result.evidence["seen_uncapped"])) == ("failed", ["team/work"] * is_sure)


DRAINED = {"deletionTimestamp": "2026-01-01T00:00:00Z", "deletionGracePeriodSeconds": 600}


@pytest.mark.parametrize(("metadata", "outcome"), [({}, "failed"), (DRAINED, "passed")])
def test_a_fraction_may_outlive_its_reservation_pod_only_while_it_shuts_down(metadata, outcome):
    tenant = BoundHalf(Mode.NV_FRACTIONS).pod
    tenant["metadata"] |= metadata
    snapshot = SimpleNamespace(tenants=[tenant], running_fractions=[tenant])
    cluster, result = SimpleNamespace(snapshot=snapshot, card_mib=lambda _: CARD_MIB), CheckResult()

    conclude(result, lambda: tenants.test_no_gpu_is_overbooked(cluster, result))

    assert result.outcome == outcome


def test_a_caution_fails_nothing_and_is_among_the_warnings():
    half = BoundHalf(Mode.NV_FRACTIONS)
    half.add("fuse", securityContext={"privileged": True})
    cluster = SimpleNamespace(
        guarantees=GUARANTEES[half.mode],
        snapshot=SimpleNamespace(running=[half.pod], running_fractions=[half.pod], still_running=list),
        judge_caps=lambda pods: list(map(half.judge, pods)),
    )
    result = CheckResult()

    conclude(result, lambda: tenants.test_running_fractions_have_their_cap(cluster, result))

    assert result.outcome == "passed"
    assert names(result.evidence["warnings"], "team/work", "fuse")


POOLS = [
    SimpleNamespace(name="whole", kind=PoolKind.EXCLUSIVE, selector={"pool": "whole"}),
    SimpleNamespace(name="sliced", kind=PoolKind.TIME_SLICED, selector={"pool": "sliced"}),
]
BY_NAME = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["gpu-1"]}]}
PINNED = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [BY_NAME]}}


@pytest.mark.parametrize(
    ("resource", "spec", "is_stray"),
    [
        ("nvidia.com/gpu", {}, True),
        ("nvidia.com/gpu", {"nodeSelector": {"zone": "a"}}, True),
        ("nvidia.com/gpu", {"nodeSelector": {"pool": "sliced"}}, False),
        ("nvidia.com/gpu", {"affinity": {"nodeAffinity": PINNED}}, False),
        ("nvidia.com/gpu.shared", {}, False),
    ],
)
def test_a_slice_is_stray_only_if_the_pod_may_have_meant_a_whole_gpu(resource, spec, is_stray):
    node = {"metadata": {"name": "gpu-1", "labels": {"pool": "sliced"}}}
    cluster = SimpleNamespace(nodes={"gpu-1": node}, spec=SimpleNamespace(pools=POOLS))
    tenant = pod({}, resources={"limits": {resource: "1"}})
    tenant["spec"] |= {"nodeName": "gpu-1", **spec}

    assert any(tenants.stray_requests(cluster, tenant)) == is_stray
