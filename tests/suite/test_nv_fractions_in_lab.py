"""The suite on one NvFractions lab with two GPUs: healthy, broken, busy, interrupted and killed."""

import base64
import signal

import pytest

from aliquot.inventory.loader import load_spec
from aliquot.kube import kinds
from aliquot.suite.pods import manifests
from aliquot.suite.pods.manifests import NAMESPACE, QUEUE, STEPS_ANNOTATION
from aliquot.suite.pods.probe_specs import fraction
from aliquot.util import objects
from tests.lab.driver import eventually, python_pod
from tests.shared_labs import NV_FRACTIONS
from tests.suite.support import only

GROUP = "runai-gpu-group"
SMOKE = "--profile=smoke"
CAP = only("memory.past-share")


pytestmark = pytest.mark.lab(NV_FRACTIONS)


def first_pod_with_a_step(site, step):
    for _, pod in site.cluster.watch(kinds.POD, NAMESPACE, seconds=90):
        if step in objects.annotations(pod)[STEPS_ANNOTATION]:
            return pod
    raise AssertionError(f"no probe was given the step {step}")


def test_a_healthy_cluster_is_conformant_with_evidence_in_a_few_lines(site):
    result = site.conform(SMOKE, aliquot_waive={"containerd-version": "until May"})

    report, cap = result.report, result["memory.past-share"]["evidence"]
    assert (result.status, report["verdict"], report["hardware"]) == (0, "conformant", "simulated")
    assert (report["scope"]["profile"], report["scope"]["enforcement_proved"]) == ("smoke", True)
    assert (cap["limit_mib"], cap["reached_mib"], cap["cuda_error"]) == (20480, 20060, 2)
    summary = result.output[result.output.index("lab: CONFORMANT on SIMULATED GPUs") :]
    for text in ("smoke profile", "waived: containerd-version", cap["gpu_uuid"], "20,060 MiB", "intact"):
        assert text in summary
    assert len(summary.splitlines()) <= 9
    assert site.cluster.list(kinds.POD, "kai-resource-reservation") == []


def test_read_only_stores_nothing_claims_no_proof_and_warns_of_a_tenants_slip(site):
    site.tenant("half", 0.5)
    stray = python_pod("stray", "import signal; signal.pause()", terminationGracePeriodSeconds=0)
    stray["metadata"]["annotations"] = {"gpu-fraction": "0.5"}
    site.driver.create(stray)
    eventually(lambda: site.driver.pod("stray")["status"]["phase"] == "Running")
    writes = site.writes()

    result = site.conform("--profile=read-only")

    assert (result.status, site.writes()) == (0, writes)
    scope = result.report["scope"]
    assert (scope["profile"], scope["nodes_tested"], scope["enforcement_proved"]) == ("read-only", 0, False)
    assert result["audit.caps"]["evidence"] == {"fraction_pods": 1, "uncapped": 0}
    assert result["audit.bookings"]["evidence"] == {"shared_gpus": 1, "fullest_percent": 50}
    assert "default/stray asks for a fraction under default-scheduler" in result.output


def test_with_no_room_it_cannot_tell_and_writes_nothing(site):
    site.tenant("whole")
    site.tenant("most", 0.95)
    writes = site.writes()

    result = site.conform("--profile=smoke")

    assert (result.status, result.report["verdict"], result.having("failed")) == (10, "incomplete", set())
    assert list(result.report["scope"]["nodes_not_tested"]) == ["gpu-1"]
    assert result["memory.past-share"]["outcome"] == "untested"
    assert result["memory.past-share"]["finding"]["next_step"] in result.output
    assert site.writes() == writes


def test_a_tenants_card_is_left_alone_even_with_no_enforcer(site):
    tenant = site.tenant("half", 0.5)
    site.lab.inject("memory-hook-skipped")
    run, beside_tenant = site.start(*CAP), []
    for _, pod in site.cluster.watch(kinds.POD, NAMESPACE, seconds=90):
        if objects.labels(pod).get(GROUP) == objects.labels(tenant)[GROUP]:
            beside_tenant.append(pod)
        if "allocate" in objects.annotations(pod)[STEPS_ANNOTATION]:
            break
    result = run.result()

    evidence = result["memory.past-share"]["evidence"]
    assert (result.status, result.report["scope"]["enforcement_proved"]) == (1, False)
    assert (evidence["node"], evidence["reached_mib"], evidence["limit_mib"]) == ("gpu-1", 21504, 20480)
    finding = result["memory.past-share"]["finding"]
    assert finding["next_step"]
    assert f"{finding['message']} {finding['next_step']}" == result["memory.past-share"]["message"]
    assert evidence["gpu_uuid"] not in site.driver.report("half")["gpus"]
    assert {objects.annotations(pod)[STEPS_ANNOTATION] for pod in beside_tenant} == {""}
    assert site.is_undisturbed(tenant)


def test_reclaim_is_not_tried_while_a_tenant_could_lose(site):
    tenant, writes = site.tenant("half", 0.5), site.writes()

    result = site.conform("--opt-in=reclaim", *only("scheduling.reclaim"))

    assert (result.status, site.writes()) == (10, writes)
    assert "only while KAI has no tenant, and it has default/half" in result.output
    assert site.is_undisturbed(tenant)


def test_an_administrators_queue_with_quota_is_neither_used_nor_removed(site):
    site.cluster.create(manifests.queue(gpu_quota=2) | {"metadata": {"name": QUEUE}})

    result = site.conform(*CAP)

    assert site.cluster.delete(kinds.QUEUE, QUEUE)
    assert (result.status, result.report["scope"]["nodes_tested"]) == (10, 0)
    assert "could evict a tenant" in result.output


def test_a_check_whose_probe_is_evicted_starts_over(site):
    run = site.start(*only("memory.past-share", "isolation.neighbour-oom"))
    evicted = objects.name(first_pod_with_a_step(site, "open"))
    site.cluster.delete(kinds.POD, evicted, NAMESPACE)
    result = run.result()

    assert (result.status, result.having("passed")) == (0, {"memory.past-share", "isolation.neighbour-oom"})
    assert result["isolation.neighbour-oom"]["evidence"]["pod"] != evicted
    assert result["memory.past-share"]["evidence"]["pod"] != evicted


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_is_incomplete_and_cleans_up(site, how):
    run = site.start(*only("memory.*"))
    first_pod_with_a_step(site, "open")
    run.process.send_signal(how)
    result = run.result()

    assert (result.status, result.report["problems"]) == (10, ["the run was interrupted"])


def test_a_second_run_stays_out_and_after_a_kill_the_next_sweeps_up(site):
    site.tenant("whole")  # so that the first run's halves hold the last GPU
    first = site.start(*only("memory.*"))
    first_pod_with_a_step(site, "open")
    first.process.send_signal(signal.SIGSTOP)
    dead_run = manifests.ProbeManifests(load_spec(site.lab.inventory, "lab"), "dead", life_seconds=600)
    site.cluster.create(dead_run.pod(fraction(0.9), "never-bound"))
    pods = {objects.name(pod) for pod in site.cluster.list(kinds.POD, NAMESPACE)}

    try:
        second = site.conform(*CAP)
        assert {objects.name(pod) for pod in site.cluster.list(kinds.POD, NAMESPACE)} == pods
    finally:
        first.process.kill()
        first.result()
    third = site.conform(*CAP)

    assert second.status == 10
    assert f"holds the Lease {NAMESPACE}/aliquot-run" in second.output
    assert (third.status, set(third.report["swept"])) == (0, pods)


def test_the_pods_of_a_killed_run_expire_and_leave_no_report(site):
    run = site.start("--wait", "pod_life=8", *only("memory.*"))
    first_pod_with_a_step(site, "open")
    run.process.kill()
    assert run.result().report is None

    eventually(
        lambda: {pod["status"]["phase"] for pod in site.cluster.list(kinds.POD, NAMESPACE)} == {"Failed"}
    )
    assert site.conform(*only("scheduling.whole-gpu")).status == 0


def test_pull_secrets_are_lent_to_the_temporary_namespace_and_never_shown(site):
    content = base64.b64encode(b'{"auths": {"mirror.example": {"auth": "c2VzYW1l"}}}').decode()
    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "mirror", "namespace": "kai-scheduler"},
    }
    site.cluster.create(
        secret | {"type": "kubernetes.io/dockerconfigjson", "data": {".dockerconfigjson": content}}
    )

    run = site.start(*CAP, aliquot_pull_secrets=["mirror"])
    pod, lent = first_pod_with_a_step(site, "open"), site.cluster.get(kinds.SECRET, "mirror", NAMESPACE)
    result = run.result()

    assert (pod["spec"]["imagePullSecrets"], lent["data"]) == (
        [{"name": "mirror"}],
        {".dockerconfigjson": content},
    )
    assert result.status == 0
    assert content not in result.output + str(result.report)


def test_the_wrong_cluster_is_refused_before_any_write(site):
    writes = site.writes()
    result = site.conform(aliquot_cluster_uid="00000000-0000-0000-0000-000000000000")

    assert (result.status, site.writes()) == (10, writes)
    assert "but aliquot_cluster_uid is" in result.output
