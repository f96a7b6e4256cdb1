"""Reducing a workload's pods once for all gives each pod what reducing it alone would."""

from copy import deepcopy

from aliquot.kube import kinds
from aliquot.upstream.pod_keys import HAMI_LIMIT, PRELOAD_FILE
from aliquot.util import masking, objects
from aliquot.util.merge import merge
from aliquot.why.bystanders import BystanderReducer
from aliquot.why.collection import gather
from aliquot.why.kept_fields import reduced, trim_if_ready
from aliquot.why.snapshot import ANYWHERE
from aliquot.why.target import Target
from benchmarks.big_cluster import samples
from tests.cluster.test_slim_pods import HALF, PODS


def changed(pod, spec=None, **container):
    return merge(pod, {"spec": {"containers": [objects.containers(pod)[0] | container], **(spec or {})}})


def preloading(path):
    volumes = [{"name": "preload", "hostPath": {"path": path}}, {"name": "data", "emptyDir": {}}]
    return changed(HALF, {"volumes": volumes}, volumeMounts=[{"name": "preload", "mountPath": PRELOAD_FILE}])


def test_each_pod_keeps_what_sets_it_apart():
    variants = [
        *PODS.values(),
        changed(HALF, {"nodeName": "other"}),
        changed(HALF, resources={"limits": {"nvidia.com/gpu": "2"}}),
        changed(HALF, securityContext={"privileged": True}),
        *(changed(HALF, env=[{"name": HAMI_LIMIT, "value": limit}]) for limit in ("1024m", "0m")),
        *map(preloading, ("/usr/local/vgpu/ld.so.preload", "/tmp/empty")),
        merge(HALF, {"metadata": {"ownerReferences": [{"kind": "DaemonSet", "name": "x"}]}}),
    ]
    alone = [reduced(trim_if_ready(deepcopy(pod)), kinds.POD) for pod in variants]

    assert list(map(BystanderReducer(), deepcopy(variants * 2))) == alone * 2


def test_replicas_share_their_containers_whatever_their_nodes_and_tokens():
    def replica(number):
        token = f"kube-api-access-{number}"
        spec = {"nodeName": f"gpu-{number}", "hostname": f"web-{number}", "volumes": [{"name": token}]}
        return changed(HALF, spec, volumeMounts=[{"name": token, "mountPath": "/var/run/secrets"}])

    first, second = map(BystanderReducer(), map(replica, (1, 2)))

    assert first["spec"]["containers"] is second["spec"]["containers"]


def test_an_annotation_is_masked_from_the_moment_that_its_key_is_known_to_hold_a_secret():
    pod = merge(HALF, {"metadata": {"annotations": {"example.com/gpu": "7"}}})
    assert objects.annotations(reduced(pod, kinds.POD))["example.com/gpu"] == "7"

    masking.remember(paths=[["gpu"]])

    assert objects.annotations(reduced(pod, kinds.POD))["example.com/gpu"] == masking.MASK


def test_the_pods_of_all_nodes_are_listed_once_and_only_for_a_pod_that_waits(memory, monkeypatch):
    memory.add(*deepcopy([HALF, PODS["whole"], PODS["waiting"]]))
    lists, answer = [], memory.api.answer

    def count(request, **options):
        lists.extend([request.path] * (request.path == "/api/v1/pods"))
        return answer(request, **options)

    monkeypatch.setattr(memory.api, "answer", count)

    gather(memory.cluster, Target(samples.TEAM, objects.name(PODS["whole"])))
    assert lists == []
    snapshot = gather(memory.cluster, Target(samples.TEAM, objects.name(PODS["waiting"])))
    assert len(lists) == 1
    assert snapshot.is_complete(kinds.POD, ANYWHERE)
    assert snapshot.peek(kinds.POD, objects.name(HALF), samples.TEAM)


def test_a_pod_of_the_same_gang_is_not_cut_down_to_a_bystander(memory):
    waiting, group = samples.waiting("late")
    memory.add(deepcopy(HALF), waiting, merge(group, {"spec": {"minMember": 2}}))

    snapshot = gather(memory.cluster, Target(samples.TEAM, "late"))

    assert snapshot.peek(kinds.POD, objects.name(HALF), samples.TEAM)["status"]["containerStatuses"]
