"""In these scenarios a limit, a quota or the tree of queues stops the pod."""

from pathlib import Path

import yaml

from aliquot.kube import kinds
from tests.why.scenario import scenario


@scenario("queue-limit-zero", "spec.resources.gpu.limit of optics")
def limit_is_left_out(w):
    for item in yaml.safe_load_all((Path(__file__).parents[1] / "unset-limits.yaml").read_text()):
        w.add(kinds.QUEUE, item["metadata"]["name"], spec=item["spec"])
    w.pending({"gpu-memory": "4096"}, queue="optics")


@scenario("queue-limit-zero", "spec.resources.memory.limit of science")
def parent_has_no_memory_block(w):
    del w.queue("science")["spec"]["resources"]["memory"]
    w.pending(resources={"memory": "1Gi"})


@scenario("queue-limit", "to at least 2.25 GPUs")
def own_limit_is_reached(w):
    w.queue("vision", "science", limit=2, used="1750m")
    w.pending()


@scenario("parent-queue-limit", "Queue science, which is above the pod's own,")
def child_is_larger_than_its_parent(w):
    w.queue("science", limit=1, used=1)
    w.queue("vision", "science", limit=8)
    w.pending()


@scenario("queue-quota", "Deployment's pods by default")
def deployment_in_a_queue_with_no_quota(w):
    w.pending(queue=None, owner=w.workload(), group={"priorityClassName": "inference"})


@scenario("queue-not-leaf", "such as vision")
def queue_has_children(w):
    w.pending(queue="science")


@scenario("queue-missing", "Did you mean vision?")
def queue_does_not_exist(w):
    w.pending(queue="visoin", message="QueueDoesNotExist: Queue 'visoin' does not exist.")


@scenario("queue-parent-missing", "names the parent science")
def parent_was_deleted(w):
    w.remove(kinds.QUEUE, "science")
    w.pending(message="QueueDoesNotExist: Queue 'vision' does not exist.")


@scenario("queue-cycle", "vision < science < vision")
def queues_are_each_others_parents(w):
    w.queue("science", "vision")
    w.pending()


@scenario("queue-label-ignored", "kai.scheduler/queue=vision", "ok")
def queue_is_named_in_an_annotation(w):
    w.running({"gpu-fraction": "0.5", "kai.scheduler/queue": "vision"}, queue=None)
