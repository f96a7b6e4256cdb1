"""KAI groups a CronJob's pods by their Job, so `why` reads the Job, or the template of the next one."""

import pytest

from aliquot.kube import kinds
from aliquot.why.pod_context import PodContext
from aliquot.why.rules.topology import constraint_of
from aliquot.why.rules.workloads import Workload
from aliquot.why.stack import ObservedStack
from tests.why.world import HALF, World, reference

NODE_POOL = "kai.scheduler/node-pool"
EAST_RACKS = {"labels": {NODE_POOL: "east"}, "annotations": {"kai.scheduler/topology": "racks"}}
WEST_ROWS = {"labels": {NODE_POOL: "west"}, "annotations": {"kai.scheduler/topology": "rows"}}


def add_cron_job(w, own, of_job, request=HALF):
    spec = w.workload(kinds.CRON_JOB, request)["spec"]
    spec["jobTemplate"] = {"metadata": of_job, "spec": {"template": spec.pop("template")}}
    return w.add(kinds.CRON_JOB, "api", "team", metadata=own)


def present_pod(own, of_job):
    w = World()
    cron_job = add_cron_job(w, own, of_job)
    job = w.add(kinds.JOB, "api-1", "team", metadata=of_job | {"ownerReferences": [reference(cron_job)]})
    pod = w.pod(owner=job)
    return PodContext(ObservedStack(w.snapshot()), pod)


def next_pod(own, of_job):
    w = World()
    cron_job = add_cron_job(w, own, of_job)
    return Workload(ObservedStack(w.snapshot()), cron_job, [], []).next_pod


@pytest.mark.parametrize("pod_of", [present_pod, next_pod])
@pytest.mark.parametrize(
    ("of_job", "shard", "constraint"), [(EAST_RACKS, "east", {"topology": "racks"}), ({}, "", {})]
)
def test_the_node_pool_and_the_topology_are_those_of_the_job(pod_of, of_job, shard, constraint):
    pod = pod_of(WEST_ROWS, of_job)

    assert (pod.shard, constraint_of(pod)) == (shard, constraint)


@pytest.mark.parametrize("pod_of", [present_pod, next_pod])
def test_the_queue_is_unknown_if_the_cron_job_has_an_owner_that_was_not_seen(pod_of):
    backup = {"apiVersion": "example.dev/v1", "kind": "Backup", "name": "nightly", "controller": True}
    of_job = {"labels": {"kai.scheduler/queue": "batch"}}
    pod = pod_of({"ownerReferences": [backup]}, of_job)

    assert pod.attempt(lambda: pod.queue_name, None) is None
    assert pod_of({}, of_job).queue_name == "batch"


@pytest.mark.parametrize(
    ("own", "of_job", "owner"),
    [({"annotations": HALF}, {}, "CronJob api"), ({}, {"annotations": HALF}, "Job api")],
)
def test_a_request_outside_the_pod_template_is_found_before_the_first_job(own, of_job, owner):
    w = World()
    add_cron_job(w, own, of_job, request={})

    (found,) = (each for each in w.why().findings if each.id == "request-misplaced")

    assert f"the metadata of {owner}," in found.message
    assert found.next_step == "Move it to spec.jobTemplate.spec.template.metadata.annotations."
