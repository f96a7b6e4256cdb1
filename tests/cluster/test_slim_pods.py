"""A pod that is cut down for a long list gives the same answers as the whole one."""

from copy import deepcopy

import pytest

from aliquot.cluster import pods
from aliquot.cluster.gpu_requests import read_gpu_request
from aliquot.cluster.listing import read_pods, slim
from aliquot.deploy.plan.disruptions import is_evicted
from aliquot.kube import kinds
from aliquot.suite.cluster import bookings
from aliquot.upstream.pod_keys import HAMI_LIMIT, PRELOAD_FILE
from aliquot.util import objects
from aliquot.util.merge import merge
from benchmarks.big_cluster import samples

HALF, _, WHOLE, RESERVATION, *_ = samples.tenants()
UNREADY = [{"type": "Ready", "status": "False"}]
CRASHING = [{"name": "setup", "ready": False, "state": {"waiting": {"reason": "CrashLoopBackOff"}}}]
CAPPED = {
    "name": "main",
    "env": [{"name": "OTHER", "value": "1"}, {"name": HAMI_LIMIT, "value": "20480m"}],
    "volumeMounts": [{"mountPath": "/data"}, {"mountPath": PRELOAD_FILE}],
}
SIDECAR = objects.containers(WHOLE)[0] | {"name": "sidecar", "restartPolicy": "Always"}
PLAIN = merge(WHOLE, {"spec": {"containers": [{"name": "main"}]}})
PODS = {
    "half": HALF,
    "whole": WHOLE,
    "reservation": RESERVATION,
    "waiting": samples.waiting("late")[0],
    "hami": merge(HALF, {"spec": {"containers": [CAPPED]}}),
    "plain": PLAIN,
    "gpu at first": merge(PLAIN, {"spec": {"initContainers": objects.containers(WHOLE)}}),
    "gpu in a sidecar": merge(WHOLE, {"spec": {"initContainers": [SIDECAR]}}),
    "claim": merge(PLAIN, {"spec": {"resourceClaims": [{"name": "gpu"}]}}),
    "crashing": merge(PLAIN, {"status": {"conditions": UNREADY, "initContainerStatuses": CRASHING}}),
}


def answers(pod):
    return (
        pods.trouble(pod),
        pods.is_fraction(pod),
        pods.is_reservation(pod),
        is_evicted(pod),
        read_gpu_request(pod),
        bookings.nv_fractions_fault(pod, 40960),
        bookings.hami_fault(pod, 40960, lambda _: None),
    )


@pytest.mark.parametrize("pod", PODS.values(), ids=PODS)
def test_the_answers_stay(pod):
    assert answers(slim(deepcopy(pod))) == answers(pod)


def test_a_fraction_that_a_renamed_kai_has_booked_is_one():
    renamed = {"spec": {"schedulerName": "gpu-scheduler"}}

    assert pods.is_fraction(merge(HALF, renamed))
    assert not pods.is_fraction(merge(PODS["waiting"], renamed))


def test_listed_pods_share_only_their_equal_parts(memory):
    other = merge(HALF, {"metadata": {"name": "other"}, "spec": {"containers": [CAPPED]}})
    memory.add(*deepcopy([HALF, merge(HALF, {"metadata": {"name": "twin"}}), other]))
    whole = memory.cluster.list(kinds.POD, samples.TEAM)

    listed = read_pods(memory.cluster, samples.TEAM)

    assert listed == list(map(slim, whole))
    assert (len(listed), len({id(pod["spec"]["containers"]) for pod in listed})) == (3, 2)
