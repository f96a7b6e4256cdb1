"""The stand-in scheduler's gangs and evictions, and the two hazards of a pod left Pending."""

import pytest

from aliquot_lab.kube import kinds
from aliquot_lab.kube.objects import new
from tests.lab.driver import Driver, condition, eventually, kai_pod
from tests.lab.specs import HAMI_CORE_V17

pytestmark = pytest.mark.lab(HAMI_CORE_V17)

DELAYED = {"kai.scheduler/preemption-delay": "1h"}


@pytest.fixture
def cluster(lab):
    return Driver(lab)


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


def fragment(cluster):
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


def test_consolidation_evicts_for_a_pod_of_lower_priority_and_no_quota(cluster):
    fragment(cluster)
    start(cluster, share("big", 0.75, queue="no-quota"))
    assert names(cluster) == {"a", "big"}
    assert "resource consolidation" in eventually(lambda: evictions(cluster))[0]


def test_a_preemption_delay_holds_evictions_back_until_it_ends(cluster):
    fragment(cluster)
    cluster.refusal(share("delayed", 0.75, DELAYED))
    assert reasons(cluster, "delayed") == ["PodSchedulingErrors", "PreemptionDelayNotElapsed"]
    assert names(cluster) == {"a", "b", "delayed"}
    cluster.delete(kinds.POD, "delayed", "default")
    start(cluster, share("brief", 0.75, {"kai.scheduler/preemption-delay": "2s"}))
    assert names(cluster) == {"a", "brief"}


def test_only_a_queue_below_its_share_reclaims_and_no_more_than_it_needs(cluster):
    start(cluster, share("a", 0.9), share("b", 0.9))
    cluster.refusal(share("over-share", 0.5, queue="no-quota"))
    assert evictions(cluster) == []
    cluster.delete(kinds.POD, "over-share", "default")
    start(cluster, share("owed", 0.5, queue="with-quota"))
    assert names(cluster) == {"a", "owed"}
    assert "Pod default/b was preempted by workload" in eventually(lambda: evictions(cluster))[0]


def test_priority_preempts_within_a_queue_but_never_a_non_preemptible_pod(cluster):
    start(
        cluster,
        share("non-preemptible", 0.9, queue="with-quota", priorityClassName="build"),
        share("low", 0.9, queue="with-quota"),
    )
    cluster.refusal(share("equal", 0.9, queue="with-quota"))
    start(cluster, share("high", 0.9, queue="with-quota", priorityClassName="build-preemptible"))
    assert names(cluster) == {"non-preemptible", "equal", "high"}
    assert "by higher priority workload" in eventually(lambda: evictions(cluster))[0]


@pytest.mark.spoils_lab
def test_one_impossible_fraction_stalls_every_new_gpu_group(cluster):
    cluster.install("kai-scheduler", "v0.17.0", {"global": {"gpuSharing": True, "clusterAutoscaling": True}})
    cluster.await_kai()
    cluster.refusal(share("impossible", 0.5, nodeSelector={"pool": "none"}))
    scaling = eventually(lambda: cluster.all(kinds.POD, "kai-scale-adjust"))[0]
    assert scaling["spec"]["containers"][0]["resources"]["limits"] == {"nvidia.com/gpu": "1"}
    eventually(lambda: condition(cluster.all(kinds.POD, "kai-scale-adjust")[0], "PodScheduled"))

    cluster.create(share("placeable", 0.5))
    assert (
        "cluster is scaling up"
        in eventually(lambda: condition(cluster.pod("placeable"), "PodBound"))["message"]
    )
    cluster.delete(kinds.POD, "impossible", "default")
    eventually(lambda: cluster.pod("placeable")["status"]["phase"] == "Running")
    assert cluster.all(kinds.POD, "kai-scale-adjust") == []
