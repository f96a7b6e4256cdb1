"""The driver's restart on nodes that have no kubelet. The test plays the GPU Operator."""

import math
from contextlib import contextmanager
from dataclasses import replace

import pytest

from aliquot.deploy.apply import driver_rollout
from aliquot.deploy.apply.driver_pods import DriverPods
from aliquot.deploy.apply.driver_rollout import DriverRollout
from aliquot.deploy.gates.waiting import GateContext
from aliquot.deploy.lock import Lock
from aliquot.deploy.plan import driver_holds
from aliquot.errors import ClusterError, RefusedError
from aliquot.inventory.loader import load_spec
from aliquot.kube import kinds
from aliquot.upstream.node_labels import UPGRADE_STATE_LABEL
from aliquot.util import objects
from aliquot.util.trees import dig
from aliquot_lab.shapes import NodeShape
from tests.deploy.support import node, running_site, workload
from tests.kube.api_faults import faults
from tests.kube.api_faults.faults import Fault
from tests.lab.driver import eventually

NAMESPACE = "gpu-operator"
KERNEL = "feature.node.kubernetes.io/kernel-version.full"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with running_site(tmp_path_factory.mktemp("lab"), nodes=[NodeShape("cpu-1")]) as site:
        site.ensure_namespace(NAMESPACE)
        operator = workload("Deployment", NAMESPACE, "gpu-operator", image="example.com/silent:v26.7.2")
        operator["spec"]["replicas"] = 1
        operator["spec"]["template"]["spec"]["nodeSelector"] = {"kubernetes.io/hostname": "cpu-1"}
        site.cluster.create(operator)
        eventually(
            lambda: objects.holds(site.cluster.get(kinds.DEPLOYMENT, "gpu-operator", NAMESPACE), "Available")
        )
        yield site


@pytest.fixture
def rollout(site, proxy):
    with proxy.client() as client:
        yield DriverRollout(
            GateContext(client, load_spec(site.inventory, "lab"), None), 60, print, lambda: None
        )


def gpu_node(name, state=driver_holds.REQUIRED, **labels):
    return node(name, labels={UPGRADE_STATE_LABEL: state, **labels})


def operator(site, outcomes, turns):
    """Takes each node that is let through to its next outcome, by default done. `turns` notes who was cordoned."""

    def effect(exchange):
        answer = exchange.forward().read()
        name = exchange.path.partition("?")[0].rpartition("/")[2]
        if (
            f'"{driver_holds.SKIP_LABEL}": null'.encode() in exchange.body
            and driver_holds.HELD.encode() not in exchange.body
        ):
            turns.append(
                [
                    objects.name(each)
                    for each in site.cluster.list(kinds.NODE, fields="spec.unschedulable=true")
                ]
            )
            state = outcomes[name].pop(0) if outcomes.get(name) else driver_holds.DONE
            site.cluster.patch(kinds.NODE, name, {"metadata": {"labels": {UPGRADE_STATE_LABEL: state}}})
        exchange.answer(200, answer)

    return Fault(effect, "^PATCH /api/v1/nodes/", times=math.inf)


@contextmanager
def drivers(site, *kernels):
    """A DaemonSet for each kernel, as with precompiled drivers, and a pod of it on a node of that name."""
    daemon_sets = [workload("DaemonSet", NAMESPACE, f"nvidia-driver-daemonset-{each}") for each in kernels]
    for daemon_set, kernel in zip(daemon_sets, kernels, strict=True):
        daemon_set["spec"]["updateStrategy"] = {"type": "OnDelete"}
        daemon_set["spec"]["template"]["spec"] |= {
            "nodeSelector": {KERNEL: kernel},
            "tolerations": [{"operator": "Exists"}],
        }
    room = {"allocatable": {"pods": "10"}}
    hosts = [
        node(each, labels={UPGRADE_STATE_LABEL: driver_holds.DONE, KERNEL: each}, **room) for each in kernels
    ]
    with site.having(*hosts, *daemon_sets):
        eventually(lambda: all(map(DriverPods(site.cluster, NAMESPACE).is_current, kernels)))
        yield


def change_driver(site, kernel):
    name = f"nvidia-driver-daemonset-{kernel}"
    template = {"spec": {"containers": [{"name": "main", "image": "example.com/app:v2"}]}}
    site.cluster.patch(kinds.DAEMON_SET, name, {"spec": {"template": template}}, NAMESPACE)
    eventually(
        lambda: dig(site.cluster.get(kinds.DAEMON_SET, name, NAMESPACE), "status.observedGeneration") == 2
    )


def test_the_bytes_read_grow_in_step_with_the_nodes_and_one_node_is_out_at_a_time(site, proxy, rollout):
    cost = {}
    for size in (3, 9):
        names, turns = [f"gpu-{size}-{number:02}" for number in range(size)], []
        with site.having(*map(gpu_node, names)), proxy.failing(operator(site, {}, turns)):
            rollout.hold_all()
            rollout.finish()
            cost[size] = proxy.bytes_relayed
            assert turns == [[name] for name in names]
            assert not any(map(driver_holds.is_held, site.cluster.list(kinds.NODE)))
    assert cost[9] <= 3 * cost[3]


def test_a_node_that_keeps_failing_stops_the_restart_before_the_next(site, proxy, rollout):
    turns, outcomes = [], {"first": [driver_holds.FAILED], "second": [driver_holds.FAILED] * 9}
    lost = Fault(faults.drop_after, "^GET /api/v1/nodes", times=math.inf, every=5)
    names = ("first", "second", "third")
    with site.having(*map(gpu_node, names)), proxy.failing(operator(site, outcomes, turns), lost):
        rollout.hold_all()
        with pytest.raises(ClusterError, match="the driver's restart fails on second"):
            rollout.finish()
    assert turns == [["first"]] * 2 + [["second"]] * driver_rollout.MOST_TRIES


def test_a_run_that_has_lost_its_lock_takes_no_further_node(site, proxy, rollout):
    turns, lock = [], Lock(site.cluster, "here/1", "default", "rollout")
    lock.acquire()

    def lapse_after_one(_):
        site.cluster.patch(kinds.LEASE, "rollout", {"spec": {"holderIdentity": "there/1"}}, "default")

    with site.having(*map(gpu_node, ("one", "two"))), proxy.failing(operator(site, {}, turns)):
        rollout.hold_all()
        with pytest.raises(RefusedError, match="no longer holds"):
            replace(rollout, show_progress=lapse_after_one, confirm_lock=lock.renew).finish()
    assert turns == [["one"]]


def test_a_silent_operator_leaves_the_nodes_held(site, rollout):
    with drivers(site, "quiet"):
        rollout.hold_all()
        change_driver(site, "quiet")
        with pytest.raises(ClusterError, match="does not begin the driver's restart") as failure:
            replace(rollout, seconds=1).finish()
        assert "node quiet: expected upgrade-required" in str(failure.value)
        after = site.cluster.get(kinds.NODE, "quiet")
        assert objects.labels(after)[driver_holds.SKIP_LABEL] == "true"
        assert not dig(after, "spec.unschedulable")


def test_precompiled_drivers_are_judged_kernel_by_kernel(site):
    with drivers(site, "6-8-0-51", "6-8-0-79"):
        change_driver(site, "6-8-0-79")
        pods = DriverPods(site.cluster, NAMESPACE)
        assert pods.outdated_nodes() == {"6-8-0-79"}
        assert (pods.is_current("6-8-0-51"), pods.keeps_settings("6-8-0-51")) == (True, True)
        assert (pods.is_current("6-8-0-79"), pods.keeps_settings("6-8-0-79")) == (False, False)
