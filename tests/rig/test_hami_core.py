"""The main job on real parts: the roles install the stack under HamiCore, and the real libvgpu.so caps the probe."""

import hashlib

import pytest

from aliquot_lab import lifecycle as lab_lifecycle
from aliquot_lab.shapes import NodeShape
from tests.rig.inventory import queues
from tests.rig.node_library import ON_NODE, library_gone, on_node
from tests.rig.pods import HALF, Tenant
from tests.rig.sites import Site, by_id

ESCAPES = {
    f"memory.{name}"
    for name in (
        *("cleared-environment", "worker-killed", "worker-exited"),
        *("from-pool", "pool-cache", "further-contexts", "fork"),
    )
}


@pytest.fixture(scope="module")
def report(capped):
    return capped.conform()


def test_the_full_suite_proves_the_real_librarys_cap(capped, library, report):
    proof = by_id(report)["memory.past-share"]["evidence"]

    assert (
        on_node(capped, "sha256sum", ON_NODE).split()[0] == hashlib.sha256(library.read_bytes()).hexdigest()
    )
    assert capped.get("clusterpolicies.nvidia.com", "cluster-policy")["spec"]["cdi"]["enabled"]
    assert (report["verdict"], report["scope"]["enforcement_proved"]) == ("conformant", True)
    assert proof["limit_mib"] - 1024 < proof["reached_mib"] <= proof["limit_mib"] <= 20480
    assert (proof["cuda_error"], proof["room_mib"]) == (2, proof["refused_mib"])


def test_the_escapes_are_known_limits_with_their_figures(report):
    escape = by_id(report)["memory.worker-killed"]

    assert {name for name, check in by_id(report).items() if check["outcome"] == "known_limit"} == ESCAPES
    assert escape["evidence"]["reached_mib"] == escape["evidence"]["limit_mib"] + 1024
    assert f"{escape['evidence']['reached_mib']:,} MiB" in escape["message"]


def test_every_check_has_the_same_outcome_in_the_lab(settings, report, tmp_path):
    nodes = [NodeShape("cpu-1"), NodeShape("gpu-1", gpus=settings.gpus)]
    with lab_lifecycle.running(tmp_path, mode="HamiCore", pins=settings.pins, nodes=nodes) as lab:
        site = Site("lab", tmp_path, lab.inventory).with_variables("parity", aliquot_queues=queues(settings))
        site.install()
        in_lab = site.conform()

    def outcomes(report):
        return {name: check["outcome"] for name, check in by_id(report).items()}

    assert outcomes(in_lab) == outcomes(report)


def test_a_second_run_of_the_roles_changes_nothing(capped):
    assert capped.install() == 0


def test_the_audit_sees_a_tenants_cap_from_inside(capped):
    with capped.namespace("capped") as namespace:
        tenant = Tenant(capped, namespace)
        tenant.submit(tenant.manifest("half", HALF))
        tenant.running("half")

        checks = by_id(capped.conform("--opt-in=exec", "--check=audit.*"))

    assert (checks["audit.caps"]["outcome"], checks["audit.inside"]["outcome"]) == ("passed", "passed")
    assert checks["audit.inside"]["evidence"]["entered"] == 1


def test_with_the_library_gone_from_the_node_the_suite_exits_1(capped):
    with library_gone(capped):
        status, report = capped.conform_with_status("--profile=smoke")
    mended = capped.conform("--check=memory.past-share")

    assert mended["verdict"] == "conformant"
    proof = by_id(report)["memory.past-share"]
    assert (status, proof["outcome"]) == (1, "failed")
    assert proof["evidence"]["reached_mib"] > proof["evidence"]["limit_mib"]
