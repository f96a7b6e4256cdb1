"""In these scenarios the pod has a node, and does not start or does not last."""

from aliquot.kube import kinds
from tests.why.scenario import scenario
from tests.why.world import ago


@scenario("image-pull-failed", "imagePullSecrets")
def image_cannot_be_pulled(w):
    w.starting({"waiting": {"reason": "ImagePullBackOff"}})


@scenario("container-failing", "OOMKilled, exit code 137")
def container_is_killed(w):
    w.starting({"terminated": {"reason": "OOMKilled", "exitCode": 137}})


@scenario("starting", "has been starting", "waiting")
def image_is_being_pulled(w):
    w.starting({"waiting": {"reason": "ContainerCreating"}})


@scenario("starting", "has been starting", "waiting")
def sandbox_came_at_the_second_try(w):
    pod = w.starting({"waiting": {"reason": "ContainerCreating"}})
    w.event(pod, "FailedCreatePodSandBox", "no address is free yet", minutes=1)
    w.event(pod, "Pulling", "Pulling image")


@scenario("start-stuck", "FailedMount")
def volume_never_mounts(w):
    w.event(w.starting({"waiting": {"reason": "ContainerCreating"}}, minutes=30), "FailedMount", "no secret")


@scenario("kubelet-refused", "Ask for one slice")
def two_slices(w):
    words = "Allocate failed: invalid request: maximum request size for shared resources is 1; found 2"
    w.running({}, gpus=2)["status"] = {
        "phase": "Failed",
        "reason": "UnexpectedAdmissionError",
        "message": words,
    }


@scenario("pod-evicted", "ephemeral-storage")
def pod_was_evicted(w):
    w.running()["status"] = {"phase": "Failed", "reason": "Evicted", "message": "low on ephemeral-storage"}


@scenario("pod-evicted", "team/work is gone")
def kai_deleted_the_pod(w):
    group = w.add(kinds.POD_GROUP, "pg-work", "team")
    w.event(group, "Evict", "Pod team/work was preempted by higher priority workload team/urgent")


@scenario("pod-failed", "DeadlineExceeded")
def pod_ran_out_of_time(w):
    w.running()["status"] = {"phase": "Failed", "reason": "DeadlineExceeded"}


@scenario("node-down", "NotReady")
def node_has_stopped(w):
    w.node("gpu-1", ready=False)
    w.running()


@scenario("container-failing", "work -c main`")
def container_that_will_not_restart_has_no_previous_log(w):
    w.starting({"terminated": {"reason": "Error", "exitCode": 1}})["status"]["phase"] = "Failed"


@scenario("container-failing", "work -c main --previous`")
def container_is_in_a_crash_loop(w):
    pod = w.starting({"waiting": {"reason": "CrashLoopBackOff"}})
    pod["status"]["containerStatuses"][0]["lastState"] = {"terminated": {"exitCode": 1}}


@scenario("container-failing", "kubectl describe pod")
def container_that_never_started_has_no_log(w):
    w.starting({"waiting": {"reason": "CreateContainerConfigError"}})


@scenario("pod-terminating", "is stopping", "waiting")
def pod_was_just_deleted(w):
    w.running()["metadata"]["deletionTimestamp"] = ago(0)


@scenario("pod-terminating", "after its grace period")
def deleted_pod_stays(w):
    w.running()["metadata"]["deletionTimestamp"] = ago(30)
