"""Upgrades and downgrades under tenants, with the lab's real drains and its driver upgrade controller."""

import json
import signal
import subprocess

import pytest

from aliquot.deploy.lock import Lock
from aliquot.deploy.plan import driver_holds
from aliquot.errors import AliquotError
from aliquot.kube import kinds
from aliquot.upstream.node_labels import DRIVER_LABEL
from aliquot.util import objects
from aliquot.util.trees import dig
from aliquot_lab.shapes import NodeShape
from tests.deploy.support import QUEUES, running_site
from tests.lab.driver import eventually

pytestmark = pytest.mark.slow

GPU_NODES = ("gpu-1", "gpu-2")
NODES = [NodeShape("cpu-1"), *(NodeShape(name, gpus=1) for name in GPU_NODES)]
OLD, NEW = "580.126.20", "595.91.07"
STACK = {"sharing_mode": "NonMemoryEnforced", "queues": QUEUES}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with running_site(tmp_path_factory.mktemp("lab"), nodes=NODES) as site:
        yield site


@pytest.fixture
def own_site(tmp_path):
    """Return a lab for one test, since no run takes the GPU Operator back to an old release line."""
    with running_site(tmp_path / "lab", nodes=NODES) as site:
        yield site


def start_with(site, driver):
    """Bring the lab to the pins 2026-08 and this driver with no tenant, from whatever state it is in."""
    site.stop_tenants()
    site.deploy_with_consent(**STACK, pins="2026-08", driver_version=driver)


def with_consent(site, driver):
    """Return the variables of a change to this driver, with the consent that it needs after any earlier change."""
    change = {"pins": "2026-08", "driver_version": driver}
    site.declare(**STACK, **change, waive={"driver-eviction": "only asking"})
    allow = site.consent_needed()
    assert list(allow) == ["driver_restart"]
    return change | {"allow": allow}


def node(site, name):
    return site.cluster.get(kinds.NODE, name)


def drivers(site):
    return [objects.labels(node(site, name)).get(DRIVER_LABEL) for name in GPU_NODES]


def assert_at_rest(site):
    for each in (node(site, name) for name in GPU_NODES):
        assert not dig(each, "spec.unschedulable")
        assert driver_holds.state_of(each) == driver_holds.DONE
        assert driver_holds.SKIP_LABEL not in objects.labels(each)
        assert not {driver_holds.HELD, driver_holds.CORDONED} & objects.annotations(each).keys()


def one_tenant_on_each_node(site):
    """Start a fraction pod on each GPU node, and return their names by node."""
    for name in ("notebook", "trainer"):
        site.start_tenant(name, fraction="0.6")
    return {dig(site.pod(name), "spec.nodeName"): name for name in ("notebook", "trainer")}


def guard(site, pod):
    """Return a context in which a disruption budget lets nobody evict this pod."""
    site.cluster.patch(kinds.POD, pod, {"metadata": {"labels": {"guarded": "yes"}}}, "default")
    selector = {"matchExpressions": [{"key": "guarded", "operator": "In", "values": ["yes"]}]}
    head = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget"}
    return site.having(
        head
        | {
            "metadata": {"name": "stay", "namespace": "default"},
            "spec": {"minAvailable": 1, "selector": selector},
        }
    )


def history(site, release):
    return [each["chart"] for each in json.loads(site.helm("history", release, "-n", release, "-o", "json"))]


@pytest.mark.lasts(100)
def test_an_upgrade_goes_line_by_line_and_clears_one_node_at_a_time(own_site):
    site = own_site
    site.declare(**STACK, pins="2026-06", gpu_operator_version="v25.10.1")
    site.deploy()
    tenants = one_tenant_on_each_node(site)
    site.declare(**STACK, pins="2026-08")
    plan = site.preflight(check_mode=True, with_charts=False)[1].plan
    assert "upgrade v25.10.1 -> v26.3.3 -> v26.7.0" in plan
    assert "with no controller to replace them: default/notebook, default/trainer" in plan

    site.declare(**STACK, pins="2026-08", allow={"driver_restart": NEW})
    _, since = site.cluster.snapshot(kinds.NODE)
    site.converge()
    assert history(site, "gpu-operator")[-3:] == [
        f"gpu-operator-{each}" for each in ("v25.10.1", "v26.3.3", "v26.7.0")
    ]
    assert drivers(site) == [NEW, NEW]
    assert [site.pod(name) for name in tenants.values()] == [None, None]
    assert_at_rest(site)

    cordoned, most, states = {}, 0, set()
    for _, seen in site.cluster.watch(kinds.NODE, since=since, seconds=2):
        cordoned[objects.name(seen)] = dig(seen, "spec.unschedulable", False)
        most = max(most, sum(cordoned.values()))
        states.add(driver_holds.state_of(seen))
    assert most == 1
    assert driver_holds.FAILED not in states
    assert not site.has_work()


@pytest.mark.lasts(70)
def test_a_budget_stops_the_restart_with_no_node_cordoned_and_the_rerun_finishes(site):
    start_with(site, NEW)
    tenants = one_tenant_on_each_node(site)
    change = with_consent(site, OLD)
    site.declare(**STACK, **change)
    with guard(site, tenants["gpu-2"]):
        assert "driver-eviction" in site.blockers()
        assert f"default/{tenants['gpu-2']}" in site.finding("driver-eviction").message
        site.declare(**STACK, **change, waive={"driver-eviction": "it will lift"}, timeout=20)
        with pytest.raises(AliquotError, match="cannot be evicted from gpu-2"):
            site.deploy()
    assert drivers(site) == [OLD, NEW]
    assert dig(site.pod(tenants["gpu-2"]), "status.phase") == "Running"
    assert not dig(node(site, "gpu-2"), "spec.unschedulable")

    site.cluster.patch(kinds.NODE, "gpu-2", {"spec": {"unschedulable": True}})
    site.declare(**STACK, **change)
    assert "on 1 node, one after another (an earlier run did not finish it)" in site.deploy().plan
    assert dig(node(site, "gpu-2"), "spec.unschedulable"), "a person's cordon stays"
    site.cluster.patch(kinds.NODE, "gpu-2", {"spec": {"unschedulable": None}})
    eventually(lambda: drivers(site) == [OLD, OLD])
    assert_at_rest(site)


@pytest.mark.lasts(40)
def test_a_run_killed_half_way_and_taken_back_spares_the_node_that_it_never_reached(site):
    start_with(site, OLD)
    tenants = one_tenant_on_each_node(site)
    survivor = site.pod(tenants["gpu-2"])["metadata"]["uid"]
    with guard(site, tenants["gpu-1"]):
        site.declare(**STACK, **with_consent(site, NEW), waive={"driver-eviction": "x"})
        quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(site.command("site"), env=site.environment, **quiet) as run:
            try:
                eventually(lambda: driver_holds.is_cordoned_by_us(node(site, "gpu-1")))
            finally:
                run.send_signal(signal.SIGKILL)

    eventually(
        lambda: not Lock(site.cluster, "test").rival()
    )  # The killed run's workers take a moment to end.
    site.declare(**STACK, **with_consent(site, OLD))
    site.deploy()
    assert drivers(site) == [OLD, OLD]
    assert site.pod(tenants["gpu-2"])["metadata"]["uid"] == survivor
    assert_at_rest(site)


@pytest.mark.lasts(50)
def test_kai_keeps_the_mode_on_the_way_up_and_queues_and_workloads_on_the_way_down(site):
    stack = STACK | {"pins": "2026-08", "driver_version": OLD}
    start_with(site, OLD)
    site.declare(**stack | {"sharing_mode": "Disabled"}, kai_scheduler_version="v0.18.9")
    site.deploy()
    assert dig(site.cluster.get(kinds.KAI_CONFIG, "kai-config"), "spec.global.gpuSharingMode") == "Disabled"

    uid = site.start_tenant("trainer")
    site.cluster.patch(kinds.QUEUE, "default-queue", {"spec": {"resources": {"gpu": {"quota": 1.5}}}})
    before = {
        objects.name(each): (each["metadata"]["uid"], each["spec"]) for each in site.cluster.list(kinds.QUEUE)
    }
    site.declare(**stack)
    assert site.consent_needed() == {"kai_downgrade": "v0.17.0"}
    site.declare(**stack, allow={"kai_downgrade": "v0.17.0"})
    site.deploy()

    assert history(site, "kai-scheduler") == ["kai-scheduler-v0.17.0"]
    after = {
        objects.name(each): (each["metadata"]["uid"], each["spec"]) for each in site.cluster.list(kinds.QUEUE)
    }
    assert after == before
    assert site.pod("trainer")["metadata"]["uid"] == uid
    site.start_tenant("newcomer", fraction="0.5")
    assert not site.has_work()
