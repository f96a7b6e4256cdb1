"""The suite on real KAI, among preemptible tenants that consolidation would gladly move."""

import pytest

from tests.rig.pods import CDI_PREFIX, GROUP_LABEL, Tenant

MOST, SOME = {"gpu-fraction": "0.6"}, {"gpu-fraction": "0.3"}
NEED_MORE_THAN_ONE_FREE_GPU = {"scheduling.reclaim", "scheduling.multi-device", "memory.per-device"}


@pytest.fixture(scope="module")
def scattered(real, settings):
    """A tenant on each GPU but one, so small that repacking them would free another GPU."""
    with real.namespace("scattered") as namespace:
        tenant, names = Tenant(real, namespace), [f"small-{n}" for n in range(settings.gpus - 1)]
        for name in names:  # bin-packing would put them together, were it not for the fillers
            for pod, request in ((f"{name}-filler", MOST), (name, SOME)):
                tenant.submit(tenant.manifest(pod, request, queue="default-queue"))
                tenant.running(pod)
        real.kubectl("delete", "pods", "-n", namespace, *(f"{name}-filler" for name in names))
        pods = [tenant.running(name) for name in names]
        assert len({pod["metadata"]["labels"][GROUP_LABEL] for pod in pods}) == len(names) > 1
        yield tenant, pods


def outcomes(report):
    return {check["id"]: check["outcome"] for check in report["checks"]}


def survivors(real, namespace):
    pods = real.items("pods", "-n", namespace)
    return {pod["metadata"]["uid"] for pod in pods if "deletionTimestamp" not in pod["metadata"]}


def test_exec_shows_each_tenant_on_its_booked_gpu(real, scattered):
    tenant, pods = scattered

    (check,) = real.conform("--opt-in=exec", "--check=audit.inside")["checks"]

    expected = {
        f"{tenant.namespace}/{pod['metadata']['name']}": [tenant.device(pod).removeprefix(CDI_PREFIX)]
        for pod in pods
    }
    assert (check["outcome"], check["evidence"]["gpus_seen"]) == ("passed", expected)


def test_the_audit_finds_them_uncapped_if_the_inventory_promises_a_cap(real, scattered):
    report = real.with_variables("capped", aliquot_sharing_mode="HamiCore").conform(
        "--opt-in=exec", "--check=audit.*"
    )

    assert (outcomes(report)["audit.inside"], outcomes(report)["audit.caps"]) == ("failed", "failed")


def test_the_full_suite_evicts_nobody_although_a_careless_pod_does(real, scattered):
    tenant, pods = scattered
    before = {pod["metadata"]["uid"] for pod in pods}

    report = real.conform("--opt-in=reclaim")

    assert survivors(real, tenant.namespace) == before
    untested = {check for check, outcome in outcomes(report).items() if outcome in ("untested", "failed")}
    assert untested <= NEED_MORE_THAN_ONE_FREE_GPU, report["checks"]
    assert outcomes(report)["scheduling.gang"] == "passed"

    tenant.submit(tenant.manifest("careless", {}, gpus=2, queue="default-queue"))
    tenant.running("careless")
    assert before - survivors(real, tenant.namespace)
