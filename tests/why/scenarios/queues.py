"""In these scenarios a limit, a quota or the tree of queues stops the pod."""

from pathlib import Path

import yaml

from aliquot.kube import kinds
from tests.why.scenario import scenario


@scenario("queue-limit-zero", next_step=("spec.resources.gpu.limit", "optics"))
def limit_is_left_out(w):
    for item in yaml.safe_load_all((Path(__file__).parents[1] / "unset-limits.yaml").read_text()):
        w.add(kinds.QUEUE, item["metadata"]["name"], spec=item["spec"])
    w.pending({"gpu-memory": "4096"}, queue="optics")


@scenario("queue-limit-zero", next_step=("spec.resources.memory.limit", "science"))
def parent_has_no_memory_block(w):
    del w.queue("science")["spec"]["resources"]["memory"]
    w.pending(resources={"memory": "1Gi"})


@scenario("queue-limit", next_step=("vision", "2.25 GPUs"))
def own_limit_is_reached(w):
    w.queue("vision", "science", limit=2, used="1750m")
    w.pending()


@scenario("parent-queue-limit", message="science", next_step=("science", "1.5 GPUs"))
def child_is_larger_than_its_parent(w):
    w.queue("science", limit=1, used=1)
    w.queue("vision", "science", limit=8)
    w.pending()


@scenario("queue-quota", details=("inference", "Deployment"))
def deployment_in_a_queue_with_no_quota(w):
    w.pending(queue=None, owner=w.workload(), group={"priorityClassName": "inference"})


@scenario("queue-not-leaf", next_step="vision")
def queue_has_children(w):
    w.pending(queue="science")


@scenario("queue-missing", message=("visoin", "vision"))
def queue_does_not_exist(w):
    w.pending(queue="visoin", message="QueueDoesNotExist: Queue 'visoin' does not exist.")


@scenario("queue-parent-missing", message=("vision", "science"))
def parent_was_deleted(w):
    w.remove(kinds.QUEUE, "science")
    w.pending(message="QueueDoesNotExist: Queue 'vision' does not exist.")


@scenario("queue-cycle", details=("vision", "science", "vision"))
def queues_are_each_others_parents(w):
    w.queue("science", "vision")
    w.pending()


@scenario("queue-label-ignored", "ok", next_step="kai.scheduler/queue=vision")
def queue_is_named_in_an_annotation(w):
    w.running({"gpu-fraction": "0.5", "kai.scheduler/queue": "vision"}, queue=None)


@scenario("queue-deleted", message="vision", in_files=None, verdict_in_files="ok")
def queue_is_deleted_under_a_running_pod(w):
    w.remove(kinds.QUEUE, "vision")
    w.running()


@scenario("queue-deleted", message="science", in_files=None, verdict_in_files="ok")
def parent_queue_is_deleted_under_a_running_pod(w):
    w.remove(kinds.QUEUE, "science")
    w.running()
