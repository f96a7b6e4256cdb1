"""The stand-in scheduler's gangs and evictions, and the two hazards of a pod left Pending."""

import pytest

from aliquot_lab import lifecycle
from aliquot_lab.kube import kinds
from aliquot_lab.kube.objects import new
from aliquot_lab.lifecycle import NodeShape
from tests.lab.driver import Driver, condition, eventually, kai_pod

VALUES = {"global": {"gpuSharing": True}}
DELAYED = {"kai.scheduler/preemption-delay": "1h"}


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with lifecycle.running(tmp_path_factory.mktemp("lab"), nodes=[NodeShape("gpu-1", 2)]) as lab:
        driver = Driver(lab)
        driver.install("gpu-operator", "v26.7.0")
        driver.await_gpus()
        driver.install("kai-scheduler", "v0.17.0", VALUES)
        driver.await_kai()
        for name, quota, weight in (("owner", 1, 1), ("humble", 0, 0)):
            free = {"quota": -1, "limit": -1}
            gpu = {"quota": quota, "limit": -1, "overQuotaWeight": weight}
            driver.create(
                new(kinds.QUEUE, name, spec={"resources": {"cpu": free, "memory": free, "gpu": gpu}})
            )
        yield driver


@pytest.fixture
def cluster(stack):
    yield stack
    stack.delete(kinds.JOB, "", "default")
    stack.delete(kinds.EVENT, "", "default")
    stack.clear_pods()


def share(name, fraction, annotations=None, **options):
    pod = kai_pod(name, {"gpu-fraction": str(fraction), **(annotations or {})}, **options)
    pod["spec"]["containers"] = [{"name": "main", "image": "busybox"}]
    return pod


def start(cluster, *pods):
    for pod in pods:
        name = cluster.create(pod)["metadata"]["name"]
        eventually(lambda name=name: cluster.pod(name)["status"]["phase"] == "Running")


def names(cluster):
    return {pod["metadata"]["name"] for pod in cluster.all(kinds.POD, "default")}


def evictions(cluster):
    return [event["message"] for event in cluster.all(kinds.EVENT, "default") if event["reason"] == "Evict"]


def reasons(cluster, name):
    group = cluster.get(
        kinds.POD_GROUP, cluster.pod(name)["metadata"]["annotations"]["pod-group-name"], "default"
    )
    return [entry["reason"] for entry in group["status"]["schedulingConditions"][0]["reasons"]]


def scatter(cluster):
    """Leave one preemptible half on each of the two GPUs."""
    start(cluster, *(share(name, 0.5, priorityClassName="build-preemptible") for name in ("a", "gap", "b")))
    cluster.delete(kinds.POD, "gap", "default")
    eventually(lambda: names(cluster) == {"a", "b"})


def test_a_gang_starts_whole_or_not_at_all(cluster):
    start(cluster, share("blocker", 0.75))
    pod = share("member", 0.5)
    template = {"metadata": pod["metadata"], "spec": pod["spec"]}
    minimum = {"kai.scheduler/batch-min-member": "3"}
    cluster.create(
        new(kinds.JOB, "gang", "default", annotations=minimum, spec={"parallelism": 3, "template": template})
    )

    def members():
        return [pod for pod in cluster.all(kinds.POD, "default") if pod["metadata"]["name"] != "blocker"]

    message = eventually(lambda: condition(members()[2], "PodScheduled")["message"])
    assert "found for 2 pods while 3 are required for gang scheduling" in message
    assert not any("nodeName" in pod["spec"] for pod in members())
    cluster.delete(kinds.POD, "blocker", "default")
    eventually(lambda: [pod["status"]["phase"] for pod in members()] == ["Running"] * 3)
    cluster.request("DELETE", kinds.JOB.path("default", "gang") + "?propagationPolicy=Background")


def test_consolidation_evicts_for_a_pod_of_lower_priority_and_no_quota(cluster):
    scatter(cluster)
    start(cluster, share("big", 0.75, queue="humble"))
    assert names(cluster) == {"a", "big"}
    assert "resource consolidation" in eventually(lambda: evictions(cluster))[0]


def test_a_preemption_delay_holds_evictions_back_until_it_ends(cluster):
    scatter(cluster)
    cluster.refusal(share("patient", 0.75, DELAYED))
    assert reasons(cluster, "patient") == ["PodSchedulingErrors", "PreemptionDelayNotElapsed"]
    assert names(cluster) == {"a", "b", "patient"}
    cluster.delete(kinds.POD, "patient", "default")
    start(cluster, share("brief", 0.75, {"kai.scheduler/preemption-delay": "2s"}))
    assert names(cluster) == {"a", "brief"}


def test_only_a_queue_below_its_share_reclaims_and_no_more_than_it_needs(cluster):
    start(cluster, share("a", 0.9), share("b", 0.9))
    cluster.refusal(share("beggar", 0.5, queue="humble"))
    assert evictions(cluster) == []
    cluster.delete(kinds.POD, "beggar", "default")
    start(cluster, share("owed", 0.5, queue="owner"))
    assert names(cluster) == {"a", "owed"}
    assert "Pod default/b was preempted by workload" in eventually(lambda: evictions(cluster))[0]


def test_priority_preempts_within_a_queue_but_never_a_non_preemptible_pod(cluster):
    start(
        cluster,
        share("firm", 0.9, queue="owner", priorityClassName="build"),
        share("low", 0.9, queue="owner"),
    )
    cluster.refusal(share("equal", 0.9, queue="owner"))
    start(cluster, share("high", 0.9, queue="owner", priorityClassName="build-preemptible"))
    assert names(cluster) == {"firm", "equal", "high"}
    assert "by higher priority workload" in eventually(lambda: evictions(cluster))[0]


def test_one_impossible_fraction_stalls_every_new_gpu_group(cluster):
    cluster.install("kai-scheduler", "v0.17.0", {"global": VALUES["global"] | {"clusterAutoscaling": True}})
    cluster.await_kai()
    cluster.refusal(share("impossible", 0.5, nodeSelector={"pool": "none"}))
    scaling = eventually(lambda: cluster.all(kinds.POD, "kai-scale-adjust"))[0]
    assert scaling["spec"]["containers"][0]["resources"]["limits"] == {"nvidia.com/gpu": "1"}
    eventually(lambda: condition(cluster.all(kinds.POD, "kai-scale-adjust")[0], "PodScheduled"))

    cluster.create(share("innocent", 0.5))
    assert (
        "cluster is scaling up"
        in eventually(lambda: condition(cluster.pod("innocent"), "PodBound"))["message"]
    )
    cluster.delete(kinds.POD, "impossible", "default")
    eventually(lambda: cluster.pod("innocent")["status"]["phase"] == "Running")
    assert cluster.all(kinds.POD, "kai-scale-adjust") == []
