"""In these scenarios the pod has a node, and does not start or does not last."""

from aliquot.kube import kinds
from tests.why.scenario import scenario
from tests.why.world import ago


@scenario("image-pull-failed", next_step="imagePullSecrets")
def image_cannot_be_pulled(w):
    w.starting({"waiting": {"reason": "ImagePullBackOff"}})


@scenario("container-failing", details=("OOMKilled", "137"))
def container_is_killed(w):
    w.starting({"terminated": {"reason": "OOMKilled", "exitCode": 137}})


@scenario("starting", "waiting", message=("gpu-1", "60 s"))
def image_is_being_pulled(w):
    w.starting({"waiting": {"reason": "ContainerCreating"}})


@scenario("starting", "waiting", message=("gpu-1", "60 s"))
def sandbox_came_at_the_second_try(w):
    pod = w.starting({"waiting": {"reason": "ContainerCreating"}})
    w.event(pod, "FailedCreatePodSandBox", "no address is free yet", minutes=1)
    w.event(pod, "Pulling", "Pulling image")


@scenario("start-stuck", details="FailedMount")
def volume_never_mounts(w):
    w.event(w.starting({"waiting": {"reason": "ContainerCreating"}}, minutes=30), "FailedMount", "no secret")


@scenario("kubelet-refused", wording="Ask for one slice")
def two_slices(w):
    words = "Allocate failed: invalid request: maximum request size for shared resources is 1; found 2"
    w.running({}, gpus=2)["status"] = {
        "phase": "Failed",
        "reason": "UnexpectedAdmissionError",
        "message": words,
    }


@scenario("pod-evicted", details="ephemeral-storage")
def pod_was_evicted(w):
    w.running()["status"] = {"phase": "Failed", "reason": "Evicted", "message": "low on ephemeral-storage"}


@scenario("pod-evicted", details=("Evict", "team/urgent"))
def kai_deleted_the_pod(w):
    group = w.add(kinds.POD_GROUP, "pg-work", "team")
    w.event(group, "Evict", "Pod team/work was preempted by higher priority workload team/urgent")


@scenario("pod-failed", details="DeadlineExceeded")
def pod_ran_out_of_time(w):
    w.running()["status"] = {"phase": "Failed", "reason": "DeadlineExceeded"}


@scenario("node-down", message="NotReady")
def node_has_stopped(w):
    w.node("gpu-1", ready=False)
    w.running()


@scenario("container-failing", next_step="`kubectl logs -n team work -c main`")
def container_that_will_not_restart_has_no_previous_log(w):
    w.starting({"terminated": {"reason": "Error", "exitCode": 1}})["status"]["phase"] = "Failed"


@scenario("container-failing", next_step="`kubectl logs -n team work -c main --previous`")
def container_is_in_a_crash_loop(w):
    pod = w.starting({"waiting": {"reason": "CrashLoopBackOff"}})
    pod["status"]["containerStatuses"][0]["lastState"] = {"terminated": {"exitCode": 1}}


@scenario("container-failing", next_step="kubectl describe pod")
def container_that_never_started_has_no_log(w):
    w.starting({"waiting": {"reason": "CreateContainerConfigError"}})


@scenario("pod-terminating", "waiting")
def pod_was_just_deleted(w):
    w.running()["metadata"]["deletionTimestamp"] = ago(0)


@scenario("pod-terminating", message=("gpu-1", "30 min"))
def deleted_pod_stays(w):
    w.running()["metadata"]["deletionTimestamp"] = ago(30)


CREATING = {"waiting": {"reason": "ContainerCreating"}}


@scenario("volume-source-missing", message=("Secret", "team/hub-login"))
def secret_is_missing(w):
    words = 'MountVolume.SetUp failed for volume "login" : secret "hub-login" not found'
    w.event(w.starting(CREATING, minutes=0), "FailedMount", words)


@scenario("starting", "unknown", details="NetworkNotReady")
def kubelet_has_just_complained(w):
    w.event(w.starting(CREATING), "NetworkNotReady", "cni plugin not initialized", type="Warning")


@scenario("start-stuck", details="NetworkNotReady")
def kubelet_goes_on_complaining(w):
    w.event(w.starting(CREATING, minutes=3), "NetworkNotReady", "cni plugin not initialized", type="Warning")


@scenario("starting", "unknown")
def kubelet_has_done_nothing_for_minutes(w):
    w.starting(CREATING, minutes=6)


@scenario("starting", "waiting")
def large_image_is_still_being_pulled(w):
    w.event(w.starting(CREATING, minutes=6), "Pulling", "Pulling image", minutes=6)


@scenario("starting", "waiting", message="main")
def model_is_being_loaded(w):
    w.event(w.starting({"running": {}}, minutes=6), "Unhealthy", "Startup probe failed", type="Warning")


@scenario("container-failing", next_step="--previous")
def container_runs_between_two_crashes(w):
    status = w.starting({"running": {}})["status"]["containerStatuses"][0]
    status["lastState"] = {"terminated": {"exitCode": 1, "finishedAt": ago(1)}}


@scenario("kubelet-refused", next_step="Cordon")
def card_has_fallen_off_the_bus(w):
    words = "Allocate failed due to nvml: GPU is lost"
    w.running({}, gpus=1)["status"] = {
        "phase": "Failed",
        "reason": "UnexpectedAdmissionError",
        "message": words,
    }


def restarted(pod, times, *, minutes=1, lasted=2, reason="Error"):
    """Make a Ready pod's container one that last failed some minutes ago."""
    ended = {"reason": reason, "exitCode": 1, "startedAt": ago(minutes + lasted), "finishedAt": ago(minutes)}
    status = {"name": "main", "ready": True, "restartCount": times, "lastState": {"terminated": ended}}
    pod["status"]["containerStatuses"] = [status | {"state": {"running": {}}}]
    return pod


@scenario("container-restarting", message="14 restarts", next_step="--previous")
def container_is_ready_between_two_crashes(w):
    restarted(w.running(), 14)


@scenario("container-restarting", next_step="resources.limits.memory")
def container_is_ready_until_the_kernel_kills_it_again(w):
    restarted(w.running(), 5, reason="OOMKilled")


@scenario("container-restarting", "ok")
def container_has_just_failed_after_a_long_run(w):
    restarted(w.running(), 5, lasted=600)
