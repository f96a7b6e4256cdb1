"""In these scenarios the binder, the reservation pod or the runtime fails to bring a GPU to its pod."""

from aliquot.kube import kinds
from tests.why.scenario import scenario
from tests.why.world import condition

RESERVING = "failed to reserve GPUs for pod <team/work> in gpu group <a>: "
CRASHING = {
    "phase": "Running",
    "containerStatuses": [
        {
            "name": "resource-reservation",
            "state": {"waiting": {"reason": "CrashLoopBackOff"}},
            "lastState": {"terminated": {"exitCode": 1}},
        }
    ],
}


@scenario("reservation-no-gpu", next_step="binder.runtimeClassName", in_files="reservation-not-ready")
def reservation_pod_logs_that_nvml_is_missing(w):
    w.binding(RESERVING + "failed waiting for GPU reservation pod to allocate")
    w.reservation("a", CRASHING)
    w.log_texts["gpu-reservation-a"] = "starting\nunable to initialize NVML: ERROR_LIBRARY_NOT_FOUND\n"


@scenario("reservation-no-gpu", wording="It has no runtime class")
def reservation_pod_crashes_where_runc_is_the_default(w):
    w.policy(
        cdi={"enabled": False}, toolkit={"env": [{"name": "CONTAINERD_SET_AS_DEFAULT", "value": "false"}]}
    )
    w.binding(None)
    w.reservation("a", CRASHING)


@scenario("reservation-not-ready", details="ImagePullBackOff")
def reservation_image_cannot_be_pulled(w):
    w.binding(None)
    waiting = {"name": "r", "state": {"waiting": {"reason": "ImagePullBackOff"}}}
    w.reservation("a", {"phase": "Pending", "containerStatuses": [waiting]})


@scenario("reservation-pods-failed", message=("3", "gpu-1"))
def failed_reservation_pods_pile_up(w):
    w.binding(RESERVING + "failed to find annotation on reservation pod gpu-reservation-a")
    for name in "abc":
        w.reservation(name, {"phase": "Failed", "reason": "UnexpectedAdmissionError"})


@scenario("reservation-pods-failed", next_step="--field-selector=status.phase=Failed")
def failed_reservation_pods_between_two_tries(w):
    w.pending()
    w.reservation("a", {"phase": "Failed", "reason": "UnexpectedAdmissionError"})


@scenario("scaling-pod-blocks", details=("others-stuck", "20 min"))
def another_pods_scaling_pod_blocks_the_binder(w):
    w.binding(RESERVING + "cluster is scaling up, could not create reservation pod")
    w.pod({}, name="others-stuck", namespace="kai-scale-adjust", gpus=1)


@scenario("bind-failed", details="etcd is full")
def bind_fails_otherwise(w):
    w.binding("etcd is full")


@scenario("binding", "waiting", message="gpu-1")
def bind_has_just_begun(w):
    w.binding(None)


@scenario("cdi-device-unresolvable", wording="CDI is off in KAI's binder")
def cdi_is_on_in_the_policy_and_off_in_the_binder(w):
    w.config(binder={"cdiEnabled": False})
    words = "failed to inject CDI devices: unresolvable CDI devices management.nvidia.com/gpu=GPU-1"
    w.starting({"terminated": {"reason": "StartError", "exitCode": 128, "message": words}})


@scenario("cdi-bypassed", message="NvFractions", details="GPU-1")
def binder_passes_a_bare_uuid_under_nv_fractions(w):
    w.running({"gpu-fraction": "0.5", "nvidia.com/container.main.gpus.devices": "GPU-1"})


@scenario("runtime-handler-missing", next_step="k3s")
def runtime_has_no_handler(w):
    pod = w.starting({"waiting": {"reason": "ContainerCreating"}})
    w.event(
        pod, "FailedCreatePodSandBox", 'failed to get sandbox runtime: no runtime for "nvidia" is configured'
    )


@scenario("runtime-class-needed", next_step="spec.runtimeClassName: nvidia")
def whole_gpu_without_a_class_where_runc_is_the_default(w):
    w.policy(
        cdi={"enabled": False}, toolkit={"env": [{"name": "NVIDIA_RUNTIME_SET_AS_DEFAULT", "value": "false"}]}
    )
    w.running({}, gpus=1)


@scenario("runtime-class-needed", next_step="gpuFractionRuntimeClassName")
def fraction_without_a_class_under_cdi(w):
    w.running({"gpu-fraction": "0.5", "runai/shared-gpu-configmap": "work-abc-shared-gpu"})


@scenario("gpu-memory-label-missing", message="100 MiB")
def memory_request_meets_no_label(w):
    del w.node("gpu-1")["metadata"]["labels"]["nvidia.com/gpu.memory"]
    w.pending({"gpu-memory": "4096"})


@scenario("gpu-memory-label-missing", message=("gpu-1", "nvidia.com/gpu.memory"), wording="cannot size")
def bind_meets_no_label(w):
    w.binding("node does not include the label nvidia.com/gpu.memory")


@scenario("gpu-memory-label-missing", message="HamiCore")
def hami_pod_on_a_node_without_the_label(w):
    del w.node("gpu-1")["metadata"]["labels"]["nvidia.com/gpu.memory"]
    w.running()["spec"]["containers"][0]["env"] = [{"name": "CUDA_DEVICE_MEMORY_LIMIT"}]


@scenario("cdi-bypassed", objects="api-2")
def one_replica_of_three_got_a_bare_uuid(w):
    owner = w.workload()
    for number, devices in enumerate(("nvidia.com/gpu=GPU-0", "nvidia.com/gpu=GPU-1", "GPU-2")):
        request = {"gpu-fraction": "0.5", "nvidia.com/container.main.gpus.devices": devices}
        w.running(request, name=f"api-{number}", owner=owner)


NO_EXECUTE = {"key": "example.dev/reserved", "effect": "NoExecute"}
WITH_CONFIG_MAPS = {"runai/shared-gpu-configmap": "work-abc-shared-gpu"}


@scenario(
    "reservation-evicted", message=("example.dev/reserved:NoExecute", "gpu-1", "v0.16.8"), next_step="v0.17.0"
)
def old_kai_gives_the_reservation_pod_no_tolerations(w):
    w.service("kai-operator", version="v0.16.8")
    w.node("gpu-1", taints=[NO_EXECUTE])
    w.binding(None)
    w.add(kinds.POD, "work", "team", spec={"tolerations": [NO_EXECUTE]})


@scenario("reservation-evicted", message="gpu-1")
def old_kai_is_about_to_choose_a_node_with_such_a_taint(w):
    w.service("kai-operator", version="v0.16.8")
    w.node("gpu-1", taints=[NO_EXECUTE])
    w.grouped(tolerations=[NO_EXECUTE])


@scenario("reservation-evicted", details="TaintManagerEviction", next_step="tolerationSeconds")
def reservation_pod_inherits_a_toleration_that_runs_out(w):
    w.node("gpu-1", taints=[NO_EXECUTE])
    w.binding(RESERVING + "failed waiting for GPU reservation pod to allocate: kai-resource-reservation/gone")
    gone = {"kind": "Pod", "metadata": {"name": "gone", "namespace": "kai-resource-reservation"}}
    w.event(gone, "TaintManagerEviction", "Marking for deletion Pod kai-resource-reservation/gone")


@scenario("reservation-refused", message="kai-resource-reservation", details="PodSecurity")
def policy_refuses_the_reservation_pod(w):
    w.binding(RESERVING + 'pods "gpu-reservation-a" is forbidden: violates PodSecurity "restricted:latest"')


@scenario("config-map-quota", message="team/tight", next_step="count/configmaps")
def namespace_may_have_no_config_map(w):
    w.binding(None)
    w.add(kinds.POD, "work", "team", metadata={"annotations": WITH_CONFIG_MAPS})
    w.add(kinds.RESOURCE_QUOTA, "tight", "team", status={"hard": {"count/configmaps": "0"}})


@scenario("bind-failed", details="etcd is full")
def binder_claims_success_after_a_second_failure(w):
    w.binding(None)
    pod = w.add(kinds.POD, "work", "team", status={"conditions": [condition("PodBound", True, "Bound")]})
    w.event(pod, "BindingError", "Failed to bind pod team/work to node gpu-1: etcd is full", minutes=4)


@scenario("bind-failed", details=("v0.18.2", "v0.18.7"))
def binder_of_this_version_has_a_known_bug(w):
    w.service("kai-operator", version="v0.18.2")
    w.binding("Internal Error: runtime error: index out of range")


def behind(w, helper, labels=None, **annotations):
    pod = w.running({"gpu-memory": "6000", **annotations}, labels=labels)
    pod["spec"]["containers"].insert(0, {"name": helper})


@scenario("share-in-wrong-container", message=("wait", "main"), next_step="gpu-fraction-container-name: main")
def workflow_engines_helper_comes_first(w):
    behind(w, "wait", {"workflows.argoproj.io/workflow": "nightly"})


@scenario("share-in-wrong-container", "ok", message=("exporter", "main"))
def default_container_is_not_the_first(w):
    behind(w, "exporter", **{"kubectl.kubernetes.io/default-container": "main"})
