"""Preflight, `why`, `fit` and `usage` all give a pod the queue that KAI's pod grouper would."""

import pytest

from aliquot.cluster.queue_use import QueueNaming, use_by_manifest
from aliquot.kube import kinds
from aliquot.model.finding import Level
from aliquot.why.pod_context import PodContext
from aliquot.why.rules.workloads import Workload
from aliquot.why.stack import ObservedStack
from tests.fit.support import QUEUE, fate, ids, template, workload
from tests.usage.support import busy_world, by_name, usage_of
from tests.why.world import World

NODE_POOL = "kai.scheduler/node-pool"
CASES = {
    "no label": ({}, {}, "default-queue"),
    "the pod's queue": ({}, {QUEUE: "vision"}, "vision"),
    "the owner's queue wins": ({QUEUE: "speech"}, {QUEUE: "vision"}, "speech"),
    "a queue beats a project": ({"project": "faces"}, {QUEUE: "vision", NODE_POOL: "t4"}, "vision"),
    "the pod's project": ({}, {"project": "faces"}, "faces"),
    "the owner's project wins": ({"project": "cars"}, {"project": "faces"}, "cars"),
    "a project and the pod's node pool": ({}, {"project": "faces", NODE_POOL: "t4"}, "faces-t4"),
    "the owner's project and the pod's node pool": ({"project": "cars"}, {NODE_POOL: "t4"}, "cars-t4"),
    "the owner's node pool adds nothing": ({NODE_POOL: "t4"}, {"project": "faces"}, "faces"),
    "a node pool with no project": ({}, {NODE_POOL: "t4"}, "default-queue"),
    "the owner's empty project hides the pod's": ({"project": ""}, {"project": "faces"}, "default-queue"),
    "an empty queue label counts": ({}, {QUEUE: "", "project": "faces"}, ""),
}


def answers(w, of_owner, of_pod):
    """Return the queue according to preflight, `fit` and `why`."""
    job = workload("Job", template(queue=None, labels=of_pod), labels=of_owner)
    naming = QueueNaming.of(w.get(kinds.KAI_CONFIG, "kai-config"))
    predicted = fate(w, job).pods[0].queue
    owner = w.add(kinds.JOB, "api", "team", metadata={"labels": of_owner})
    pod = w.pod(queue=None, labels=of_pod, owner=owner)
    diagnosed = PodContext(ObservedStack(w.snapshot()), pod).queue_name
    return [use_by_manifest(job, naming).queues[0], predicted, diagnosed]


@pytest.mark.parametrize(("of_owner", "of_pod", "queue"), CASES.values(), ids=CASES)
def test_preflight_fit_and_why_choose_the_queue_as_kai_does(of_owner, of_pod, queue):
    assert answers(World(), of_owner, of_pod) == [queue] * 3


def test_they_read_the_node_pool_label_that_kais_config_names():
    w = World()
    w.config(**{"global": {"nodePoolLabelKey": "example.dev/shard"}})
    labels = {"project": "faces", NODE_POOL: "t4", "example.dev/shard": "east"}

    assert answers(w, {}, labels) == ["faces-east"] * 3


def test_usage_chooses_as_kai_does_where_it_may_not_read_the_pod_groups():
    w = busy_world()
    w.forbidden.add(kinds.POD_GROUP)
    labels = w.items[kinds.POD, "team", "half"]["metadata"]["labels"]
    del labels[QUEUE]
    labels |= {"project": "faces", NODE_POOL: "t4"}

    assert by_name(usage_of(w)["pods"], "queue")["half"] == "faces-t4"


def test_a_pod_with_an_empty_queue_label_never_starts():
    found = fate(World(), workload("Job", template(queue=None, labels={QUEUE: ""})))

    assert (found.outcome, ids(found)) == ("never", ["queue-missing"])


def idle_cron_job(of_job, of_pod):
    w = World()
    spec = w.workload(kinds.CRON_JOB)["spec"]
    pod = spec.pop("template")
    pod["metadata"]["labels"] = of_pod
    spec["jobTemplate"] = {"metadata": {"labels": of_job}, "spec": {"template": pod}}
    return w


@pytest.mark.parametrize(("of_owner", "of_pod", "queue"), CASES.values(), ids=CASES)
def test_why_chooses_the_queue_of_an_idle_cron_jobs_next_pod_as_kai_does(of_owner, of_pod, queue):
    w = idle_cron_job(of_owner, of_pod)
    cron_job = Workload(ObservedStack(w.snapshot()), w.get(kinds.CRON_JOB, "api", "team"), [], [])

    assert cron_job.next_queue == queue


def test_why_says_that_the_next_pod_with_an_empty_queue_label_will_not_start():
    assert ids(idle_cron_job({}, {QUEUE: ""}).why(), Level.BLOCKER) == ["queue-missing"]
