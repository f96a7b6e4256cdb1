"""The whole suite on one NvFractions lab with two GPUs: healthy, broken, busy and interrupted."""

import signal

import pytest

from aliquot import objects
from aliquot.kube import kinds
from aliquot.suite.manifests import NAMESPACE, STEPS_ANNOTATION
from tests.lab.driver import eventually
from tests.suite.support import installed

GROUP = "runai-gpu-group"


@pytest.fixture(scope="module")
def shared_site(tmp_path_factory):
    with installed(tmp_path_factory.mktemp("lab"), "NvFractions") as site:
        yield site


@pytest.fixture
def site(shared_site):
    yield shared_site
    leftovers = shared_site.leftovers()
    shared_site.lab.clear_faults()
    shared_site.driver.clear_pods()
    assert leftovers == []


def first_pod_with_a_step(site, step):
    for _, pod in site.cluster.watch(kinds.POD, NAMESPACE, seconds=90):
        if step in objects.annotations(pod)[STEPS_ANNOTATION]:
            return pod
    raise AssertionError(f"no probe was given the step {step}")


def test_a_healthy_cluster_is_conformant_with_evidence(site):
    result = site.conform()

    report, cap = result.report, result["memory.past-share"]["evidence"]
    assert (result.status, report["verdict"], report["hardware"]) == (0, "conformant", "simulated")
    assert (len(result.having("passed")), result.having("not_applicable")) == (
        6,
        {"admission.disabled-rejects"},
    )
    assert (report["scope"]["selection"], report["scope"]["enforcement_proved"]) == (None, True)
    assert (cap["limit_mib"], cap["reached_mib"], cap["cuda_error"]) == (20480, 20060, 2)
    assert cap["room_mib"] == cap["refused_mib"] == 21504 - 20060
    assert result["scheduling.third-half"]["evidence"]["third_half_uuid"] != cap["gpu_uuid"]
    for text in ("lab: CONFORMANT on SIMULATED GPUs", cap["gpu_uuid"], "20,060 MiB", "intact"):
        assert text in result.output
    assert site.cluster.list(kinds.POD, "kai-resource-reservation") == []


@pytest.mark.parametrize("fault", ["memory-hook-skipped", "limit-only-reported"])
def test_a_silently_broken_enforcer_is_a_violation(site, fault):
    site.lab.inject(fault)
    result = site.conform()

    assert (result.status, result.having("failed")) == (1, {"memory.past-share"})
    pod = result["memory.past-share"]["evidence"]["pod"]
    assert f"gpu-1: pod {pod} allocated 21,504 MiB; its limit is 20,480 MiB" in result.output
    assert not result.report["scope"]["enforcement_proved"]


def test_with_no_free_gpu_it_cannot_tell_and_writes_nothing(site):
    site.tenant("whole")
    site.tenant("half", 0.5)
    writes = site.writes()

    result = site.conform()

    assert (result.status, result.report["verdict"], len(result.having("untested"))) == (10, "incomplete", 6)
    assert "no free GPU (gpu-1: every GPU is in use)" in result.output
    assert site.writes() == writes


def test_a_tenants_card_is_left_alone_even_with_no_enforcer(site):
    tenant = site.tenant("half", 0.5)
    site.lab.inject("memory-hook-skipped")
    run, beside_tenant = site.start(), []
    for _, pod in site.cluster.watch(kinds.POD, NAMESPACE, seconds=90):
        if objects.labels(pod).get(GROUP) == objects.labels(tenant)[GROUP]:
            beside_tenant.append(pod)
        if objects.name(pod).startswith("whole"):
            break
    result = run.result()

    assert (result.status, result.having("failed"), result.having("untested")) == (
        1,
        {"memory.past-share"},
        set(),
    )
    assert result["memory.past-share"]["evidence"]["gpu_uuid"] not in site.driver.report("half")["gpus"]
    assert {objects.annotations(pod)[STEPS_ANNOTATION] for pod in beside_tenant} == {""}
    assert site.is_undisturbed(tenant)


def test_an_evicted_probe_makes_its_check_untested_and_the_next_books_again(site):
    run = site.start("-k", "neighbour or within")
    site.cluster.delete(kinds.POD, objects.name(first_pod_with_a_step(site, "open")), NAMESPACE)
    result = run.result()

    assert (result.status, result.having("failed")) == (10, set())
    assert "evicted or deleted" in result["isolation.neighbour-data"]["message"]
    assert result.having("passed") == {"memory.within-share"}


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_is_incomplete_and_cleans_up(site, how):
    run = site.start()
    first_pod_with_a_step(site, "open")
    run.process.send_signal(how)
    result = run.result()

    assert (result.status, result.report["problems"]) == (10, ["the run was interrupted"])


def test_the_pods_of_a_killed_run_expire_and_the_next_run_removes_them(site):
    run = site.start("--wait", "pod_life=5")
    first_pod_with_a_step(site, "open")
    run.process.kill()
    assert run.result().report is None

    eventually(
        lambda: {pod["status"]["phase"] for pod in site.cluster.list(kinds.POD, NAMESPACE)} == {"Failed"}
    )
    assert site.conform("-k", "whole").status == 0
    eventually(lambda: not site.leftovers())


def test_the_wrong_cluster_is_refused_before_any_write(site):
    writes = site.writes()
    result = site.conform(aliquot_cluster_uid="00000000-0000-0000-0000-000000000000")

    assert (result.status, site.writes()) == (10, writes)
    assert "but aliquot_cluster_uid is" in result.output


def test_a_taint_is_tolerated_only_if_a_pool_declares_it(site):
    taint = {"key": "team", "value": "ml", "effect": "NoSchedule"}
    pool = {"name": "shared", "kind": "fractional", "selector": {"nvidia.com/gpu.present": "true"}}
    site.cluster.patch(kinds.NODE, "gpu-1", {"spec": {"taints": [taint]}})
    try:
        undeclared = site.conform("-k", "whole")
        declared = site.conform("-k", "whole", aliquot_pools=[pool | {"taints": [taint]}])
    finally:
        site.cluster.patch(kinds.NODE, "gpu-1", {"spec": {"taints": None}})

    assert (undeclared.status, declared.status) == (10, 0)
    assert "has the taint team" in undeclared.output
    assert "only -k whole" in declared.output
