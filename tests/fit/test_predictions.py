"""The outcome, the limits and the queue's answer, for manifests on a healthy cluster with two GPUs of 40 GiB."""

import json

import pytest

from aliquot.fit.outcomes import FitRequirement
from aliquot.fit.prediction import predict
from aliquot.fit.resource_quotas import QuotaLedger, usage
from aliquot.kube import kinds
from aliquot.model.finding import Level
from aliquot.why.dump import read_dump
from tests.fit.support import (
    MIN_MEMBER,
    QUEUE,
    custom,
    fate,
    gang,
    ids,
    manifest_of,
    pod,
    predict_in,
    template,
    workload,
)
from tests.why.scenarios.autoscaling import empty_pool
from tests.why.world import HALF, OPEN, POOL, SHARED, World, condition

KEY = "nvidia.com/container.main"
BURST = {f"{KEY}.gpu-memory.request": "8Gi", f"{KEY}.gpu-memory.limit": "16Gi"}
SM_SHARING = HALF | {f"{KEY}.gpu-compute.mode": "sm-sharing"}


@pytest.fixture
def w():
    return World()


def in_mode(w, mode, version="v0.18.9"):
    w.config(**{"global": {"gpuSharingMode": mode}})
    w.service("kai-operator", version=version)
    for (kind, _, _), node in w.items.items():
        if kind is kinds.NODE:
            node["status"]["conditions"].append(condition("gpu-fractioning.nvidia.com/Ready", True))


def add_t4(w):
    w.node("t4", labels={"nvidia.com/gpu.memory": "15360", "nvidia.com/gpu.product": "Tesla-T4"})


def summary(found):
    return found.outcome, found.start_now, found.total


@pytest.mark.parametrize(
    ("mode", "version", "request_", "on_t4", "on_a100"),
    [
        ("NvFractions", "v0.18.9", HALF, (7680, 7680), (20480, 20480)),
        ("NvFractions", "v0.18.9", {"gpu-fraction": "0.777"}, (11980, 11980), (31948, 31948)),
        ("NvFractions", "v0.18.9", {"gpu-memory": "4096"}, (4096, 4096), (4096, 4096)),
        ("NvFractions", "v0.18.9", BURST, (8192, 16384), (8192, 16384)),
        ("NvFractions", "v0.19.0", HALF | {"gpu-fraction.limit": "0.75"}, (7680, 11520), (20480, 30720)),
        ("NvFractions", "v0.18.9", HALF | {"gpu-fraction.limit": "0.75"}, (7680, 7680), (20480, 20480)),
        # KAI's manual gives the 4147. Before v0.18 it divides by 40,900 MiB, and so comes to 0.11.
        ("HamiCore", "v0.17.0", {"gpu-memory": "4096"}, (4096, 4147), (4096, 4505)),
        ("HamiCore", "v0.18.9", {"gpu-memory": "4096"}, (4096, 4147), (4096, 4096)),
        ("NonMemoryEnforced", "v0.18.9", HALF, (7680, None), (20480, None)),
    ],
)
def test_the_booking_and_the_limit_on_each_model(w, mode, version, request_, on_t4, on_a100):
    add_t4(w)
    in_mode(w, mode, version)

    (pods,) = fate(w, pod(request_)).pods

    assert [(each.booked_mib, each.limit_mib) for each in pods.limits] == [on_t4, on_a100]
    assert (pods.containers, pods.limits[0].model) == (("main",), "Tesla-T4")


def test_a_model_that_is_too_small_is_listed_last_with_the_reason(w):
    add_t4(w)

    found = fate(w, pod({"gpu-memory": "20000"}))

    assert [(each.card_mib, bool(each.obstacle)) for each in found.pods[0].limits] == [
        (40960, False),
        (15360, True),
    ]
    assert found.outcome == "start"


def test_the_named_container_gets_the_gpu(w):
    containers = [{"name": "loader"}, {"name": "trainer"}]

    unnamed, named = (
        fate(w, pod(HALF | more, containers=containers))
        for more in ({}, {"gpu-fraction-container-name": "trainer"})
    )

    assert (unnamed.pods[0].containers, named.pods[0].containers) == (("loader",), ("trainer",))


@pytest.mark.parametrize(
    ("manifest", "expected", "cause"),
    [
        (workload("Deployment", replicas=4), ("start", 4, 4), None),
        (workload("Deployment", replicas=5), ("never", 4, 5), "too-many-replicas"),
        (
            workload("Deployment", template({"gpu-fraction": "0.6"}), replicas=3),
            ("never", 2, 3),
            "too-many-replicas",
        ),
        (workload("Deployment", replicas=0), ("start", 1, 1), "no-pods-wanted"),
        (workload("Job", parallelism=5), ("wait", 4, 5), "gpus-full"),
        (workload("Job", parallelism=5, completions=3), ("start", 3, 3), None),
        (workload("Job", suspend=True), ("wait", 0, 1), "workload-suspended"),
        (gang(4, 4), ("start", 4, 4), None),
        (gang(5, 5), ("never", 0, 5), "gang-does-not-fit"),
        (gang(6, 3), ("wait", 4, 6), "gpus-full"),
        (
            workload("DaemonSet", template(nodeSelector={"nvidia.com/gpu.present": "true"})),
            ("start", 1, 1),
            None,
        ),
        (workload("DaemonSet"), ("never", 0, 2), "no-matching-node"),
        (pod(HALF | {"gpu-fraction-num-devices": "2"}), ("start", 1, 1), None),
        (pod(HALF | {"gpu-fraction-num-devices": "3"}), ("never", 0, 1), "request-too-large"),
        (pod({"gpu-fraction": 0.5}), ("never", 0, 1), "value-not-quoted"),
        (pod(SM_SHARING), ("start", 1, 1), "setting-ignored"),
        (pod(BURST | HALF), ("never", 0, 1), "request-invalid"),
        (pod({}, gpus=1, nodeName="gpu-1"), ("start", 1, 1), None),
        (pod({}, gpus=1, schedulerName="volcano"), ("unknown", None, 1), None),
        (pod(topologySpreadConstraints=[{"whenUnsatisfiable": "DoNotSchedule"}]), ("unknown", None, 1), None),
    ],
)
def test_replicas_gangs_and_other_shapes(w, manifest, expected, cause):
    w.service("kai-operator", version="v0.18.9")

    found = fate(w, manifest)

    assert (summary(found), ids(found)[:1]) == (expected, [cause] if cause else [])


def test_a_gang_waits_as_a_whole(w):
    w.fill(gpus=1)

    assert summary(fate(w, gang(3, 3))) == ("wait", 0, 3)


def test_earlier_documents_take_room_first(w):
    first, second = predict_in(w, pod({}, gpus=2, name="big"), pod()).workloads

    assert (first.outcome, second.outcome, ids(second)) == ("start", "wait", ["gpus-full"])


def test_compute_modes_do_not_share_a_gpu(w):
    in_mode(w, "NvFractions")
    w.running(name="a", namespace="others")
    w.running(name="b", namespace="others", card="b")

    assert (fate(w, pod()).outcome, fate(w, pod(SM_SHARING)).outcome) == ("start", "wait")


def test_a_queue_is_charged_for_the_card_that_the_pod_can_have(w):
    add_t4(w)
    w.queue("vision", "science", limit=0.5)
    request = {"gpu-memory": "12000"}

    on_t4 = fate(w, pod(request, nodeSelector={"nvidia.com/gpu.product": "Tesla-T4"}))

    assert fate(w, pod(request)).outcome == "start"
    assert (on_t4.outcome, on_t4.queue_allows, ids(on_t4)) == ("never", "never", ["queue-limit"])


def test_the_queue_is_judged_also_where_the_nodes_stop_the_pods_first(w):
    w.queue("vision", "science", limit=3)

    assert [fate(w, workload("Deployment", replicas=each)).queue_allows for each in (6, 7)] == [
        "start",
        "never",
    ]


@pytest.mark.parametrize(
    ("manifest", "is_preemptible"),
    [
        (pod(), True),
        (workload("StatefulSet"), True),
        (workload("Deployment"), False),
        (workload("Deployment", labels={"kai.scheduler/preemptibility": "preemptible"}), True),
        (workload("Deployment", template(priorityClassName="train")), True),
        (workload("Job", labels={"priorityClassName": "inference"}), False),
        (custom("serving.knative.dev/v1", "Service", template=template()), False),
    ],
)
def test_only_a_preemptible_pod_runs_without_quota(w, manifest, is_preemptible):
    w.queue("vision", "science", quota=0)

    found = fate(w, manifest)

    assert (found.pods[0].is_preemptible, found.outcome) == (
        is_preemptible,
        "start" if is_preemptible else "never",
    )


def test_the_owners_label_names_the_queue_and_for_a_cron_job_that_is_its_job(w):
    job = {"metadata": {"labels": {QUEUE: "of-job"}}, "spec": {"template": template()}}
    cron = custom("batch/v1", "CronJob", labels={QUEUE: "of-cron-job"}, jobTemplate=job)

    assert fate(w, workload("Deployment", labels={QUEUE: "own"})).pods[0].queue == "own"
    assert fate(w, cron).pods[0].queue == "of-job"


@pytest.mark.parametrize(
    ("metadata", "blocker"),
    [
        ({"labels": {"kai.scheduler/node-pool": "absent"}}, "shard-missing"),
        ({"annotations": {"kai.scheduler/topology": "absent"}}, "topology-missing"),
    ],
)
def test_a_cron_jobs_node_pool_and_topology_are_those_of_its_job(w, metadata, blocker):
    job = {"spec": {"template": template()}}

    on_job = fate(w, custom("batch/v1", "CronJob", jobTemplate=job | {"metadata": metadata}))
    on_cron_job = fate(w, custom("batch/v1", "CronJob", jobTemplate=job, **metadata))

    assert (on_job.outcome, ids(on_job, Level.BLOCKER)) == ("never", [blocker])
    assert on_cron_job.outcome == "start"


def test_a_gang_that_kai_does_not_read_is_no_gang_and_gets_a_warning(w):
    asked = {MIN_MEMBER: "2"}
    job = {"metadata": {"annotations": asked}, "spec": {"parallelism": 2, "template": template()}}
    ignored = [
        custom("batch/v1", "CronJob", jobTemplate=job),
        custom("batch/v1", "CronJob", annotations=asked, jobTemplate={"spec": job["spec"]}),
        workload("Job", template(HALF | asked), parallelism=2),
        workload("Deployment", annotations=asked, replicas=2),
    ]

    def judged(item):
        found = fate(w, item)
        return found.outcome, found.gang, "gang-ignored" in ids(found, Level.WARNING)

    assert list(map(judged, ignored)) == [("start", 1, True)] * len(ignored)
    assert judged(gang(2, 2)) == ("start", 2, False)
    assert judged(custom("batch/v1", "CronJob", jobTemplate={"spec": job["spec"]})) == ("start", 1, False)
    w.service("kai-operator", version="v0.18.9")
    assert judged(ignored[-1]) == ("start", 2, False)


def test_a_queue_that_the_manifest_creates_counts(w):
    resources = {"gpu": OPEN, "cpu": OPEN, "memory": OPEN}
    queue = custom(kinds.QUEUE.api_version, "Queue", name="new", resources=resources)

    assert [fate(w, *more, pod(queue="new")).outcome for more in ((), (queue,))] == ["never", "start"]


def test_a_workload_that_runs_already_has_its_own_room_but_none_for_a_rolling_update(w):
    owner = w.workload()
    w.queue("vision", "science", limit=1, used=1)
    for name in ("api-a", "api-b"):
        w.running(name=name, owner=owner)
    w.fill(gpus=1)

    rolling, recreated = (
        fate(w, workload("Deployment", replicas=2, **more))
        for more in ({}, {"strategy": {"type": "Recreate"}})
    )

    assert (rolling.outcome, rolling.replaces, ids(rolling)) == ("start", 2, ["rollout-needs-room"])
    assert (recreated.outcome, ids(recreated)) == ("start", [])
    assert fate(w, workload("Deployment", name="other")).outcome == "wait"


def test_a_wait_says_when_kai_may_evict_for_it(w):
    w.fill()
    assert ids(fate(w, pod())) == ["gpus-full"]

    w.queue("borrower", quota=0, used=2)
    assert ids(fate(w, pod())) == ["gpus-full", "may-evict"]


def test_new_nodes_are_bought_up_to_the_pools_limit(w):
    empty_pool(w)
    w.remove(kinds.POD)
    w.node_pool(spec={"limits": {"nvidia.com/gpu": 2}})

    four, five = (fate(w, workload("Deployment", template(**SHARED), replicas=each)) for each in (4, 5))

    assert summary(four) == ("new-node", 0, 4)
    assert (five.outcome, "node-pool-limit" in ids(five)) == ("never", True)


@pytest.mark.parametrize(
    ("request_", "pool"),
    [
        ({"gpu-memory": "50000"}, {}),
        (
            {"gpu-fraction": "0.5"},
            {"spec": {"limits": {"cpu": 24}}, "status": {"resources": {"cpu": "16", "nodes": "1"}}},
        ),
    ],
    ids=["larger-than-its-nodes", "less-than-a-node-left"],
)
def test_a_new_node_is_not_promised_where_it_may_not_help(w, request_, pool):
    w.config(nodeScaleAdjuster={"service": {"enabled": True}})
    w.node("gpu-1", labels={POOL: "gpu-shared"})
    w.node_pool(**pool)
    w.fill()

    assert fate(w, pod(request_, **SHARED)).outcome in ("unknown", "wait")


def replicated(count, **more):
    return {"replicas": count, "template": template(), **more}


@pytest.mark.parametrize(
    ("manifest", "counts", "gang_size"),
    [
        (
            custom(
                "kubeflow.org/v1",
                "PyTorchJob",
                pytorchReplicaSpecs={"Master": replicated(1), "Worker": replicated(3)},
            ),
            {"Master": 1, "Worker": 3},
            4,
        ),
        (
            custom(
                "kubeflow.org/v1",
                "PyTorchJob",
                pytorchReplicaSpecs={"Worker": replicated(4)},
                elasticPolicy={"minReplicas": 2},
            ),
            {"": 4},
            2,
        ),
        (
            custom(
                "ray.io/v1",
                "RayCluster",
                headGroupSpec={"template": template({})},
                workerGroupSpecs=[replicated(3, groupName="gpu", minReplicas=2)],
            ),
            {"headGroupSpec": 1, "gpu": 3},
            3,
        ),
        (
            custom(
                "leaderworkerset.x-k8s.io/v1",
                "LeaderWorkerSet",
                replicas=2,
                leaderWorkerTemplate={"size": 2, "leaderTemplate": template(), "workerTemplate": template()},
            ),
            {"leaderTemplate": 2, "workerTemplate": 2},
            2,
        ),
        (
            custom(
                "jobset.x-k8s.io/v1alpha2",
                "JobSet",
                replicatedJobs=[
                    {
                        "name": "a",
                        "replicas": 2,
                        "template": {"spec": {"parallelism": 2, "template": template()}},
                    }
                ],
            ),
            {"": 4},
            4,
        ),
        (custom("example.dev/v1", "Sweep", trials=replicated(3)), {"": 3}, 1),
    ],
    ids=lambda each: each.get("kind", "") if isinstance(each, dict) else "",
)
def test_custom_workloads_have_their_templates_counts_and_gangs(w, manifest, counts, gang_size):
    found = fate(w, manifest)

    assert {each.role: each.count for each in found.pods} == counts
    assert (found.gang, *summary(found)) == (gang_size, "start", sum(counts.values()), sum(counts.values()))


def test_a_request_on_a_custom_workload_itself_is_misplaced(w):
    manifest = custom("example.dev/v1", "Sweep", annotations=HALF, template=template({}))

    assert ids(fate(w, manifest)) == ["request-misplaced"]


@pytest.mark.parametrize(
    ("arrange", "manifest", "codes"),
    [
        (lambda w: None, pod(), (10, 0, 0)),
        (World.fill, pod(), (10, 0, 1)),
        (lambda w: None, pod({"gpu_fraction": "0.5"}), (1, 1, 1)),
        (lambda w: None, pod(queue="nowhere"), (1, 1, 1)),
        (lambda w: w.forbidden.add("abroad"), pod(), (10, 10, 10)),
        (lambda w: w.forbidden.add("abroad"), pod({"gpu_fraction": "0.5"}), (1, 1, 1)),
    ],
)
def test_the_exit_code_for_each_requirement_with_no_dry_run(w, arrange, manifest, codes):
    arrange(w)

    assert tuple(map(predict_in(w, manifest).exit_code, FitRequirement)) == codes


@pytest.mark.parametrize(
    ("without", "outcome"), [((), "wait"), ((kinds.POD,), "unknown"), ((kinds.QUEUE,), "unknown")]
)
def test_kubectls_output_gives_an_answer_only_if_it_has_the_kinds(w, tmp_path, without, outcome):
    w.fill()
    (tmp_path / "saved.json").write_text(json.dumps(w.as_kubectl(without)))

    assert predict(manifest_of(pod()), read_dump([tmp_path / "saved.json"])).outcome == outcome


@pytest.mark.parametrize(
    ("pods", "used", "freed", "level"),
    [(2, "0", 0, None), (2, "1", 0, Level.NOTE), (2, "2", 2, None), (3, "0", 0, Level.BLOCKER)],
)
def test_a_resource_quota_counts_every_replica(pods, used, freed, level):
    key, one = "requests.nvidia.com/gpu", pod({}, gpus=1)
    quota = {"metadata": {"name": "gpus"}, "status": {"hard": {key: "2"}, "used": {key: used}}}
    wanted = usage([(one, pods)])

    found = QuotaLedger().charge("team", [quota], wanted, wanted, usage([(one, freed)]))

    assert (found and found.level) is level
