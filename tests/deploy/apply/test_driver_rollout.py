"""The driver's restart on nodes that have no kubelet. The test plays the GPU Operator."""

import math
from functools import partial

import pytest

from aliquot.deploy.apply import driver_rollout
from aliquot.deploy.apply.driver_pods import DriverPods
from aliquot.deploy.apply.driver_rollout import DriverRollout
from aliquot.deploy.apply.run import DeployRun
from aliquot.deploy.gates.waiting import GateContext
from aliquot.deploy.lock import Lock
from aliquot.deploy.plan import driver_holds
from aliquot.deploy.preflight.engine import PreflightError
from aliquot.errors import ClusterError, RefusedError
from aliquot.inventory.loader import Inventory
from aliquot.kube import Cluster, kinds
from aliquot.model.finding import Level
from aliquot.upstream.node_labels import UPGRADE_STATE_LABEL
from aliquot.util import objects
from aliquot.util.trees import dig
from tests.deploy.support import node, workload
from tests.kube.api_faults import faults
from tests.kube.api_faults.faults import Fault
from tests.kube.api_faults.proxy import proxy_for
from tests.lab.driver import eventually
from tests.shared_labs import EMPTY

NAMESPACE = "default"
KERNEL = "feature.node.kubernetes.io/kernel-version.full"


def operator_deployment():
    deployment = workload("Deployment", NAMESPACE, "gpu-operator", image="example.com/silent:v26.7.2")
    deployment["spec"]["replicas"] = 1
    deployment["spec"]["template"]["spec"]["nodeSelector"] = {"kubernetes.io/hostname": "cpu-1"}
    return deployment


def rollout_on(client, inventory, seconds=60, show_progress=print, confirm_lock=lambda: None):
    spec = Inventory(inventory).spec("lab", {"aliquot_gpu_operator_namespace": NAMESPACE})
    return DriverRollout(GateContext(client, spec, None), seconds, show_progress, confirm_lock)


@pytest.fixture
def proxy(memory, tmp_path):
    with proxy_for(memory, tmp_path) as proxy:
        yield proxy


@pytest.fixture
def new_rollout(memory, proxy):
    """Yield a function that returns a rollout on the in-memory cluster, reached through the proxy."""
    memory.add(operator_deployment())
    memory.settle()
    with proxy.client() as client:
        yield partial(rollout_on, client, memory.inventory)


@pytest.fixture
def cluster(lab):
    """Yield a client of a real control plane, whose DaemonSet controller keeps revisions."""
    with Cluster("lab", lab.kubeconfig) as cluster:
        yield cluster
        # The lab's reset would delete the nodes first, and then wait a minute for their pods to be collected.
        for kind in (kinds.DAEMON_SET, kinds.POD):
            for item in cluster.list(kind, NAMESPACE):
                cluster.delete(kind, objects.name(item), NAMESPACE, grace_seconds=0)


def gpu_node(name, state=driver_holds.REQUIRED, **labels):
    return node(name, labels={UPGRADE_STATE_LABEL: state, **labels})


def operator(cluster, outcomes, turns):
    """Return a fault that moves each released node to its next outcome, and notes the cordoned nodes in `turns`."""

    def effect(exchange):
        answer = exchange.forward().read()
        name = exchange.path.partition("?")[0].rpartition("/")[2]
        if (
            f'"{driver_holds.SKIP_LABEL}": null'.encode() in exchange.body
            and driver_holds.HELD.encode() not in exchange.body
        ):
            turns.append(
                [objects.name(each) for each in cluster.list(kinds.NODE, fields="spec.unschedulable=true")]
            )
            state = outcomes[name].pop(0) if outcomes.get(name) else driver_holds.DONE
            cluster.patch(kinds.NODE, name, {"metadata": {"labels": {UPGRADE_STATE_LABEL: state}}})
        exchange.answer(200, answer)

    return Fault(effect, "^PATCH /api/v1/nodes/", times=math.inf)


def start_drivers(cluster, *kernels):
    """Create a DaemonSet for each kernel, as with precompiled drivers, and a pod of it on a node of that name."""
    daemon_sets = [workload("DaemonSet", NAMESPACE, f"nvidia-driver-daemonset-{each}") for each in kernels]
    for daemon_set, kernel in zip(daemon_sets, kernels, strict=True):
        daemon_set["spec"]["updateStrategy"] = {"type": "OnDelete"}
        daemon_set["spec"]["template"]["spec"] |= {
            "nodeSelector": {KERNEL: kernel},
            "tolerations": [{"operator": "Exists"}],
        }
    status = {"allocatable": {"pods": "10"}}
    hosts = [
        node(each, labels={UPGRADE_STATE_LABEL: driver_holds.DONE, KERNEL: each}, **status)
        for each in kernels
    ]
    for manifest in (*hosts, *daemon_sets):
        cluster.create(manifest)
    eventually(lambda: all(map(DriverPods(cluster, NAMESPACE).is_current, kernels)))


def change_driver(cluster, kernel):
    name = f"nvidia-driver-daemonset-{kernel}"
    template = {"spec": {"containers": [{"name": "main", "image": "example.com/app:v2"}]}}
    cluster.patch(kinds.DAEMON_SET, name, {"spec": {"template": template}}, NAMESPACE)
    eventually(lambda: dig(cluster.get(kinds.DAEMON_SET, name, NAMESPACE), "status.observedGeneration") == 2)


def test_the_bytes_read_grow_in_step_with_the_nodes_and_one_node_is_out_at_a_time(memory, proxy, new_rollout):
    cost, rollout = {}, new_rollout()
    for size in (3, 9):
        names, turns = [f"gpu-{size}-{number:02}" for number in range(size)], []
        memory.add(*map(gpu_node, names))
        with proxy.failing(operator(memory.cluster, {}, turns)):
            rollout.hold_all()
            rollout.finish()
        cost[size] = proxy.bytes_relayed
        assert turns == [[name] for name in names]
        assert not any(map(driver_holds.is_held, memory.cluster.list(kinds.NODE)))
        for name in names:
            memory.remove(kinds.NODE, name)
    assert cost[9] <= 3 * cost[3]


def test_a_node_that_keeps_failing_stops_the_restart_before_the_next(memory, proxy, new_rollout):
    turns, outcomes = [], {"first": [driver_holds.FAILED], "second": [driver_holds.FAILED] * 9}
    lost = Fault(faults.drop_after, "^GET /api/v1/nodes", times=math.inf, every=5)
    memory.add(*map(gpu_node, ("first", "second", "third")))
    rollout = new_rollout()
    with proxy.failing(operator(memory.cluster, outcomes, turns), lost):
        rollout.hold_all()
        with pytest.raises(ClusterError, match="second"):
            rollout.finish()
    assert turns == [["first"]] * 2 + [["second"]] * driver_rollout.MOST_TRIES


def test_a_run_that_has_lost_its_lock_takes_no_further_node(memory, proxy, new_rollout):
    turns, lock = [], Lock(memory.cluster, "here/1", "default", "rollout")
    lock.acquire()

    def lapse_after_one(_):
        memory.edit(kinds.LEASE, "rollout", {"spec": {"holderIdentity": "there/1"}}, "default")

    memory.add(*map(gpu_node, ("one", "two")))
    rollout = new_rollout(show_progress=lapse_after_one, confirm_lock=lock.renew)
    with proxy.failing(operator(memory.cluster, {}, turns)):
        rollout.hold_all()
        with pytest.raises(RefusedError):
            rollout.finish()
    assert turns == [["one"]]


def test_a_restart_is_refused_for_pods_that_it_must_not_or_cannot_evict(memory):
    memory.install().add_tenant("trainer", fraction="0.5")
    pinned = workload("DaemonSet", "default", "burn-in")
    pinned["spec"]["template"]["spec"]["nodeSelector"] = {"kubernetes.io/hostname": "gpu-1"}
    pinned["spec"]["template"]["spec"]["containers"][0]["resources"] = {"limits": {"nvidia.com/gpu": 1}}
    memory.add(pinned)
    memory.settle()
    awaited = {"driver": {"upgradePolicy": {"waitForCompletion": {"podSelector": "kai.scheduler/queue"}}}}
    memory.declare(
        driver_version="615.80.01", allow={"driver_restart": "615.80.01"}, gpu_operator_values=awaited
    )
    run = DeployRun(memory.spec(), memory.cluster, Lock(memory.cluster, "test"), False, print)

    with memory.writing_nothing(), pytest.raises(PreflightError) as refusal:
        run.preflight(with_charts=False)

    for_pinned, for_awaited = (each for each in refusal.value.findings if each.level is Level.BLOCKER)
    assert (for_pinned.id, "default/burn-in" in for_pinned.message) == ("driver-eviction", True)
    assert (for_awaited.id, "default/trainer" in for_awaited.message) == ("driver-eviction", True)


@pytest.mark.lab(EMPTY)
def test_a_silent_operator_leaves_the_nodes_held(lab, cluster):
    cluster.create(operator_deployment())
    start_drivers(cluster, "quiet")
    eventually(lambda: objects.holds(cluster.get(kinds.DEPLOYMENT, "gpu-operator", NAMESPACE), "Available"))
    rollout = rollout_on(cluster, lab.inventory, seconds=1)
    rollout.hold_all()
    change_driver(cluster, "quiet")
    with pytest.raises(ClusterError, match=f"node quiet: expected {driver_holds.REQUIRED}"):
        rollout.finish()
    after = cluster.get(kinds.NODE, "quiet")
    assert objects.labels(after)[driver_holds.SKIP_LABEL] == "true"
    assert not dig(after, "spec.unschedulable")


@pytest.mark.lab(EMPTY)
def test_precompiled_drivers_are_judged_kernel_by_kernel(cluster):
    start_drivers(cluster, "6-8-0-51", "6-8-0-79")
    change_driver(cluster, "6-8-0-79")
    pods = DriverPods(cluster, NAMESPACE)
    assert pods.outdated_nodes() == {"6-8-0-79"}
    assert (pods.is_current("6-8-0-51"), pods.keeps_settings("6-8-0-51")) == (True, True)
    assert (pods.is_current("6-8-0-79"), pods.keeps_settings("6-8-0-79")) == (False, False)
