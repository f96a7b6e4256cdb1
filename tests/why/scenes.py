"""One way into each cause. A scene spoils a healthy world, and says what must then be named first."""

from pathlib import Path
from typing import NamedTuple

import yaml

from aliquot.kube import kinds
from aliquot.spec import Pool, PoolKind
from tests.why.world import GPU_TAINT, NO_GPUS, POOL, SERVICES, TOLERANT, World, condition

SCENES = {}
SHARED = {"nodeSelector": {POOL: "gpu-shared"}, **TOLERANT}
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


class Scene(NamedTuple):
    spoil: object
    id: str
    words: str
    """Part of what it says."""
    verdict: str
    in_files: str | None
    """What kubectl's output gives. None if it cannot tell."""

    def world(self):
        self.spoil(world := World())
        return world


def scene(id, words, verdict="cause", in_files=""):
    def register(spoil):
        SCENES[spoil.__name__] = Scene(spoil, id, words, verdict, id if in_files == "" else in_files)
        return spoil

    return register


# Delivery of the GPU


@scene("reservation-no-gpu", "binder.runtimeClassName", in_files="reservation-not-ready")
def reservation_pod_logs_that_nvml_is_missing(w):
    w.binding(RESERVING + "failed waiting for GPU reservation pod to allocate")
    w.reservation("a", CRASHING)
    w.log_texts["gpu-reservation-a"] = "starting\nunable to initialize NVML: ERROR_LIBRARY_NOT_FOUND\n"


@scene("reservation-no-gpu", "It has no runtime class")
def reservation_pod_crashes_where_runc_is_the_default(w):
    w.policy(
        cdi={"enabled": False}, toolkit={"env": [{"name": "CONTAINERD_SET_AS_DEFAULT", "value": "false"}]}
    )
    w.binding(None)
    w.reservation("a", CRASHING)


@scene("reservation-not-ready", "ImagePullBackOff")
def reservation_image_cannot_be_pulled(w):
    w.binding(None)
    waiting = {"name": "r", "state": {"waiting": {"reason": "ImagePullBackOff"}}}
    w.reservation("a", {"phase": "Pending", "containerStatuses": [waiting]})


@scene("reservation-pods-failed", "3 reservation pods on gpu-1")
def failed_reservation_pods_pile_up(w):
    w.binding(RESERVING + "failed to find annotation on reservation pod gpu-reservation-a")
    for name in "abc":
        w.reservation(name, {"phase": "Failed", "reason": "UnexpectedAdmissionError"})


@scene("reservation-pods-failed", "--field-selector=status.phase=Failed")
def failed_reservation_pods_between_two_tries(w):
    w.pending()
    w.reservation("a", {"phase": "Failed", "reason": "UnexpectedAdmissionError"})


@scene("scaling-pod-blocks", "others-stuck has waited 20 min")
def another_pods_scaling_pod_blocks_the_binder(w):
    w.binding(RESERVING + "cluster is scaling up, could not create reservation pod")
    w.pod({}, name="others-stuck", namespace="kai-scale-adjust", gpus=1)


@scene("bind-failed", "etcd is full")
def bind_fails_otherwise(w):
    w.binding("etcd is full")


@scene("binding", "gpu-1", "waiting")
def bind_has_just_begun(w):
    w.binding(None)


@scene("cdi-device-unresolvable", "CDI is off in KAI's binder")
def cdi_is_on_in_the_policy_and_off_in_the_binder(w):
    w.config(binder={"cdiEnabled": False})
    words = "failed to inject CDI devices: unresolvable CDI devices management.nvidia.com/gpu=GPU-1"
    w.starting({"terminated": {"reason": "StartError", "exitCode": 128, "message": words}})


@scene("cdi-bypassed", "no memory limit")
def binder_passes_a_bare_uuid_under_nv_fractions(w):
    w.running({"gpu-fraction": "0.5", "nvidia.com/container.main.gpus.devices": "GPU-1"})


@scene("runtime-handler-missing", "k3s")
def runtime_has_no_handler(w):
    pod = w.starting({"waiting": {"reason": "ContainerCreating"}})
    w.event(
        pod, "FailedCreatePodSandBox", 'failed to get sandbox runtime: no runtime for "nvidia" is configured'
    )


@scene("runtime-class-needed", "spec.runtimeClassName: nvidia")
def whole_gpu_without_a_class_where_runc_is_the_default(w):
    w.policy(
        cdi={"enabled": False}, toolkit={"env": [{"name": "NVIDIA_RUNTIME_SET_AS_DEFAULT", "value": "false"}]}
    )
    w.running({}, gpus=1)


@scene("runtime-class-needed", "gpuFractionRuntimeClassName")
def fraction_without_a_class_under_cdi(w):
    w.running({"gpu-fraction": "0.5", "runai/shared-gpu-configmap": "work-abc-shared-gpu"})


@scene("gpu-memory-label-missing", "100 MiB")
def memory_request_meets_no_label(w):
    del w.node("gpu-1")["metadata"]["labels"]["nvidia.com/gpu.memory"]
    w.pending({"gpu-memory": "4096"})


@scene("gpu-memory-label-missing", "cannot size")
def bind_meets_no_label(w):
    w.binding("node does not include the label nvidia.com/gpu.memory")


@scene("gpu-memory-label-missing", "HamiCore")
def hami_pod_on_a_node_without_the_label(w):
    del w.node("gpu-1")["metadata"]["labels"]["nvidia.com/gpu.memory"]
    w.running()["spec"]["containers"][0]["env"] = [{"name": "CUDA_DEVICE_MEMORY_LIMIT"}]


# Queues


@scene("queue-limit-zero", "spec.resources.gpu.limit of optics")
def limit_is_left_out(w):
    for item in yaml.safe_load_all(Path(__file__).with_name("unset-limits.yaml").read_text()):
        w.add(kinds.QUEUE, item["metadata"]["name"], spec=item["spec"])
    w.pending({"gpu-memory": "4096"}, queue="optics")


@scene("queue-limit-zero", "spec.resources.memory.limit of science")
def parent_has_no_memory_block(w):
    del w.queue("science")["spec"]["resources"]["memory"]
    w.pending(resources={"memory": "1Gi"})


@scene("queue-limit", "to at least 2.25 GPUs")
def own_limit_is_reached(w):
    w.queue("vision", "science", limit=2, used="1750m")
    w.pending()


@scene("parent-queue-limit", "Queue science, which is above the pod's own,")
def child_is_larger_than_its_parent(w):
    w.queue("science", limit=1, used=1)
    w.queue("vision", "science", limit=8)
    w.pending()


@scene("queue-quota", "Deployment's pods by default")
def deployment_in_a_queue_with_no_quota(w):
    w.pending(queue=None, owner=w.workload(), group={"priorityClassName": "inference"})


@scene("queue-not-leaf", "such as vision")
def queue_has_children(w):
    w.pending(queue="science")


@scene("queue-missing", "Did you mean vision?")
def queue_does_not_exist(w):
    w.pending(queue="visoin", said="QueueDoesNotExist: Queue 'visoin' does not exist.")


@scene("queue-parent-missing", "names the parent science")
def parent_was_deleted(w):
    w.remove(kinds.QUEUE, "science")
    w.pending(said="QueueDoesNotExist: Queue 'vision' does not exist.")


@scene("queue-cycle", "vision < science < vision")
def queues_are_each_others_parents(w):
    w.queue("science", "vision")
    w.pending()


@scene("queue-label-ignored", "kai.scheduler/queue=vision", "ok")
def queue_is_named_in_an_annotation(w):
    w.running({"gpu-fraction": "0.5", "kai.scheduler/queue": "vision"}, queue=None)


# KAI itself


@scene("kai-config-missing", "--no-hooks")
def hooks_never_ran(w):
    w.remove(kinds.KAI_CONFIG)
    w.remove(kinds.DEPLOYMENT, *SERVICES[1:])
    w.pod()


@scene("kai-not-installed", "site.yml", in_files=None)
def there_is_no_kai(w):
    w.remove(kinds.KAI_CONFIG)
    w.remove(kinds.DEPLOYMENT)
    w.pod()


@scene("scheduler-down", "kai-scheduler-default has 0 of 1")
def scheduler_is_down(w):
    w.service("kai-scheduler-default", available=0)
    w.grouped()


@scene("pod-grouper-down", "deployment/pod-grouper")
def pod_grouper_is_down(w):
    w.service("pod-grouper", available=0)
    w.pod()


@scene("binder-down", "not put on gpu-1")
def binder_is_down(w):
    w.service("binder", available=0)
    w.binding(None)


@scene("pod-not-grouped", "pod-group-name")
def pod_grouper_passes_the_pod_over(w):
    w.pod()


@scene("scheduling-gated", "example.dev/hold")
def pod_is_gated(w):
    w.grouped(schedulingGates=[{"name": "example.dev/hold"}])


@scene("namespace-skipped", "kube-system")
def fraction_in_kube_system(w):
    w.pending(namespace="kube-system")
    w.target = "kube-system/work"


@scene("sharing-disabled", "aliquot_sharing_mode")
def sharing_was_turned_off_after_admission(w):
    w.config(admission={"gpuSharing": False})
    w.pending()


@scene("gang-incomplete", "needs 3 pods", in_files=None)
def gang_is_short_of_pods(w):
    w.grouped(group={"minMember": 3})


@scene("gang-does-not-fit", "all together")
def gang_is_too_large(w):
    w.pending(
        {},
        gpus=1,
        said="PodSchedulingErrors: Resources were found for 2 pods while 4 are required for gang scheduling.",
    )


# Nodes


@scene("taint-not-tolerated", "{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}")
def no_toleration(w):
    w.node("gpu-1", taints=[GPU_TAINT])
    w.pending()


@scene("no-matching-node", f"The values of {POOL} in use: gpu-shared")
def selector_has_a_wrong_value(w):
    w.node("gpu-1", labels={POOL: "gpu-shared"})
    w.pending(nodeSelector={POOL: "gpu-share"})


@scene("no-matching-node", "No GPU node matches")
def affinity_picks_only_cpu_nodes(w):
    term = {"matchExpressions": [{"key": "nvidia.com/gpu.present", "operator": "DoesNotExist"}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    w.pending(affinity={"nodeAffinity": required})


@scene("no-gpu-node", "Add a GPU node")
def cluster_has_no_gpu(w):
    w.remove(kinds.NODE, "gpu-1")
    w.pending()


@scene("nodes-unavailable", "driver upgrade (upgrade-failed)")
def node_is_cordoned(w):
    w.node("gpu-1", labels={"nvidia.com/gpu-driver-upgrade-state": "upgrade-failed"}, unschedulable=True)
    w.pending()


@scene("gpus-not-offered", "device plugin")
def device_plugin_is_not_running(w):
    w.node("gpu-1")["status"]["allocatable"]["nvidia.com/gpu"] = "0"
    w.pending()


@scene("gpus-not-offered", "Did you mean nvidia.com/gpu?")
def resource_is_misspelt(w):
    w.pending({}, resources={"nvidia.com/gpus": "1"})


@scene("node-takes-no-fractions", "Ready is absent")
def fractioning_never_reached_the_node(w):
    w.config(**{"global": {"gpuSharingMode": "NvFractions"}})
    w.pending()


@scene("request-too-large", "KAI counts 40,900 MiB")
def v017_rounds_the_card_down(w):
    w.pending({"gpu-memory": "40960"})


@scene("gpus-full", "at most 12,270 MiB left")
def free_memory_is_in_pieces(w):
    for card in "ab":
        w.running({"gpu-fraction": "0.7"}, name=card, namespace="others", card=card)
    w.pending({"gpu-memory": "20000"})


@scene("node-full", "less than 4 cores")
def gpu_node_has_no_cpu_left(w):
    w.running({}, name="hog", namespace="others", resources={"cpu": "14"})
    w.pending(resources={"cpu": "4"})


@scene("no-node-fits", "anti-affinity")
def scheduler_has_a_reason_that_is_not_modelled(w):
    w.pending(
        said="no nodes with enough resources were found: 1 node(s) didn't match pod anti-affinity rules."
    )


# Pools


@scene("time-slicing-unselected", "nvidia.com/device-plugin.config=quarters")
def no_node_selects_the_profile(w):
    w.profile()
    w.fill()
    w.pending({}, gpus=1, said=NO_GPUS)


@scene("time-slicing-unselected", "declared with 4 slices")
def node_of_a_sliced_pool_is_whole(w):
    w.pools = [Pool("sliced", PoolKind.TIME_SLICED, {POOL: "sliced"}, replicas=4)]
    w.node("gpu-1", labels={POOL: "sliced"})
    w.fill()
    w.pending({}, gpus=1, said=NO_GPUS)


@scene("double-sharing", "already shares its GPUs")
def fraction_on_a_sliced_node(w):
    w.node("gpu-1", slices=4)
    w.running()


@scene("double-sharing", "MIG")
def fraction_on_a_mig_node(w):
    w.node("gpu-1", labels={"nvidia.com/mig.config": "all-1g.5gb"})
    w.running()


@scene("slice-not-whole-gpu", "also admit gpu-1, with whole GPUs")
def pools_share_a_taint_and_the_pod_got_a_slice(w):
    w.node("gpu-1", taints=[GPU_TAINT])
    w.node("gpu-2", slices=4, taints=[GPU_TAINT])
    w.running({}, gpus=1, node="gpu-2", **TOLERANT)


@scene("slice-not-whole-gpu", "may get a slice", "ok")
def pools_share_a_taint_and_the_pod_was_lucky(w):
    w.node("gpu-2", slices=4)
    w.running({}, gpus=1)


@scene("slice-count-unknown", "4 slices", in_files="node-coming")
def karpenter_has_no_overlay(w):
    w.profile()
    w.node_pool(labels={"nvidia.com/device-plugin.config": "quarters"})
    w.claim(condition("Launched", True))
    w.pending({}, gpus=1, said=NO_GPUS, **SHARED)


@scene("slice-count-unknown", "No NodeOverlay")
def overlay_is_for_another_pool(w):
    karpenter_has_no_overlay(w)
    requirements = [{"key": POOL, "operator": "In", "values": ["elsewhere"]}]
    w.add(kinds.NODE_OVERLAY, "o", spec={"requirements": requirements, "capacity": {"nvidia.com/gpu": "4"}})


@scene("node-coming", "not yet Registered", "waiting")
def overlay_is_right(w):
    karpenter_has_no_overlay(w)
    requirements = [
        {"key": POOL, "operator": "In", "values": ["gpu-shared"]},
        {"key": "karpenter.k8s.aws/instance-gpu-count", "operator": "In", "values": ["1"]},
    ]
    w.add(kinds.NODE_OVERLAY, "o", spec={"requirements": requirements, "capacity": {"nvidia.com/gpu": "4"}})


# Autoscaling


def empty_pool(w, *, adjuster=True, minutes=20):
    w.remove(kinds.NODE, "gpu-1")
    w.config(nodeScaleAdjuster={"service": {"enabled": adjuster}})
    w.node_pool()
    return w.pending(minutes=minutes, **SHARED)


@scene("no-scale-adjuster", "global.clusterAutoscaling")
def nothing_asks_for_a_node(w):
    empty_pool(w, adjuster=False)


@scene("no-scale-adjuster", "pool shared could start one")
def nothing_asks_another_autoscaler(w):
    empty_pool(w, adjuster=False)
    w.remove(kinds.NODE_POOL)
    w.pools = [Pool("shared", PoolKind.FRACTIONAL, {POOL: "gpu-shared"}, autoscaled=True)]


@scene("node-expected", "can start one", "waiting", in_files=None)
def pod_was_just_created(w):
    empty_pool(w, minutes=0)


@scene("node-coming", "Nominated", "waiting")
def scaling_pod_is_nominated(w):
    empty_pool(w, minutes=4)
    scaling = w.pod({}, name="team-work", namespace="kai-scale-adjust", gpus=1, minutes=3)
    w.event(scaling, "Nominated", "Pod should schedule on: nodeclaim/gpu-shared-x7k2p")


@scene("node-coming", "no allocatable nvidia.com/gpu so far", "waiting")
def node_is_installing_its_driver(w):
    empty_pool(w, minutes=6)
    labels = {POOL: "gpu-shared", "karpenter.sh/nodepool": "gpu-shared", "nvidia.com/gpu.present": "true"}
    w.node("new", gpus=0, labels=labels, minutes=3)


@scene("node-coming", "others may have failed to join", "unknown")
def claims_come_and_go_for_hours(w):
    empty_pool(w, minutes=300)
    w.claim(condition("Launched", True))


@scene("node-stuck", "ResourceNotRegistered")
def node_never_gets_its_device_plugin(w):
    empty_pool(w, minutes=50)
    done = [condition(step, True) for step in ("Launched", "Registered")]
    w.claim(*done, condition("Initialized", "Unknown", "ResourceNotRegistered"), minutes=40)


@scene("node-launch-failed", "VcpuLimitExceeded")
def cloud_quota_is_used_up(w):
    empty_pool(w)
    w.claim(condition("Launched", "Unknown", "LaunchFailed", "creating instance, VcpuLimitExceeded"))


@scene("node-launch-failed", "insufficient capacity")
def failed_claim_is_already_deleted(w):
    empty_pool(w)
    w.event(w.claim(), "InsufficientCapacityError", "creating instance, insufficient capacity")
    w.remove(kinds.NODE_CLAIM)


@scene("node-pool-limit", "a limit of 8")
def node_pool_is_at_its_limit(w):
    empty_pool(w)
    w.node_pool(spec={"limits": {"nvidia.com/gpu": 8}}, status={"resources": {"nvidia.com/gpu": "8"}})


@scene("autoscaler-idle", "no node is being started", in_files=None)
def autoscaler_does_nothing(w):
    empty_pool(w)


@scene("taint-not-tolerated", "NodePool gpu-shared has the taint")
def pod_does_not_tolerate_the_empty_pool(w):
    empty_pool(w)["spec"]["tolerations"] = []


@scene("no-matching-node", "NodePool gpu-shared cannot start such a node")
def selector_needs_a_label_that_comes_after_boot(w):
    empty_pool(w)["spec"]["nodeSelector"]["nvidia.com/gpu.product"] = "NVIDIA-L4"


# Near misses


@scene("wrong-scheduler", "It really asks for no GPU")
def scheduler_name_is_left_out(w):
    w.running(schedulerName="default-scheduler")


@scene("wrong-scheduler", "names the scheduler kai.")
def scheduler_name_is_cut_short(w):
    w.pod({}, gpus=1, schedulerName="kai")


@scene("request-misspelt", "Rename gpu_fraction to gpu-fraction")
def key_has_an_underscore(w):
    w.running({"gpu_fraction": "0.5"})


@scene("request-misspelt", "Rename kai.scheduler/gpu-memory to gpu-memory")
def key_has_a_prefix(w):
    w.running({"kai.scheduler/gpu-memory": "4096"})


@scene("request-misspelt", "to nvidia.com/container.main.gpu-memory.limit")
def limit_key_is_misspelt(w):
    w.running({"gpu-memory": "4096", "nvidia.com/containers.main.gpu-memory.limit": "8Gi"})


@scene("request-misplaced", "the pod's labels")
def request_is_a_label(w):
    w.running({}, labels={"gpu-fraction": "0.5"})


@scene("request-misplaced", "spec.template.metadata.annotations")
def request_is_on_the_deployment(w):
    w.running({}, owner=w.workload(request={}, annotations={"gpu-fraction": "0.5"}))


@scene("request-unit", "4 GiB is 4096")
def gibibytes_for_mebibytes(w):
    w.running({"gpu-memory": "4"})


@scene("request-unit", "4096 bytes")
def quantity_without_a_unit(w):
    w.service("kai-operator", version="v0.18.9")
    w.running({"nvidia.com/container.main.gpu-memory.request": "4096"})


@scene("request-unsupported", "came with v0.18")
def key_is_newer_than_kai(w):
    w.running({"nvidia.com/container.main.gpu-memory.request": "4Gi"})


@scene("request-invalid", "'4Gi', and must be a whole number of MiB")
def memory_has_a_unit(w):
    w.pod({"gpu-memory": "4Gi"})


@scene("request-ignored", "no GPU is booked")
def annotation_was_added_to_a_running_pod(w):
    w.running({})["metadata"]["annotations"]["gpu-fraction"] = "0.5"


# After placement


@scene("image-pull-failed", "imagePullSecrets")
def image_cannot_be_pulled(w):
    w.starting({"waiting": {"reason": "ImagePullBackOff"}})


@scene("container-failing", "OOMKilled, exit code 137")
def container_is_killed(w):
    w.starting({"terminated": {"reason": "OOMKilled", "exitCode": 137}})


@scene("starting", "has been starting", "waiting")
def image_is_being_pulled(w):
    w.starting({"waiting": {"reason": "ContainerCreating"}})


@scene("start-stuck", "FailedMount")
def volume_never_mounts(w):
    w.event(w.starting({"waiting": {"reason": "ContainerCreating"}}, minutes=30), "FailedMount", "no secret")


@scene("kubelet-refused", "Ask for one slice")
def two_slices(w):
    words = "Allocate failed: request for 'nvidia.com/gpu: 2' too large"
    w.running({}, gpus=2)["status"] = {
        "phase": "Failed",
        "reason": "UnexpectedAdmissionError",
        "message": words,
    }


@scene("pod-evicted", "ephemeral-storage")
def pod_was_evicted(w):
    w.running()["status"] = {"phase": "Failed", "reason": "Evicted", "message": "low on ephemeral-storage"}


@scene("pod-evicted", "team/work is gone")
def kai_deleted_the_pod(w):
    group = w.add(kinds.POD_GROUP, "pg-work", "team")
    w.event(group, "Evict", "Pod team/work was preempted by higher priority workload team/urgent")


@scene("pod-failed", "DeadlineExceeded")
def pod_ran_out_of_time(w):
    w.running()["status"] = {"phase": "Failed", "reason": "DeadlineExceeded"}


@scene("node-down", "NotReady")
def node_has_stopped(w):
    w.node("gpu-1", ready=False)
    w.running()


# Workloads without pods


@scene("runtime-class-missing", "NRI plugin")
def nri_plugin_deleted_the_class(w):
    w.policy(cdi={"nriPluginEnabled": True})
    w.workload(refusal='pod rejected: RuntimeClass "nvidia" not found')


@scene("runtime-class-missing", "no GPU Operator", in_files=None)
def class_is_missing_and_the_events_have_expired(w):
    w.remove(kinds.CLUSTER_POLICY)
    w.remove(kinds.RUNTIME_CLASS)
    w.workload(kinds.STATEFUL_SET, runtimeClassName="nvidia")


@scene("sharing-disabled", "sharing is off")
def admission_says_that_sharing_is_off(w):
    w.workload(
        refusal='admission webhook "admission.kai-scheduler.svc" denied the request: GPU sharing is disabled'
    )


@scene("request-invalid", "not found for fraction request")
def admission_refuses_the_container_name(w):
    w.workload(
        kinds.JOB,
        refusal='admission webhook "admission.kai.svc" denied the request: x not found for fraction request',
    )


@scene("webhook-down", "connection refused")
def admission_is_down(w):
    w.workload(refusal='failed calling webhook "admission.kai-scheduler.svc": connection refused')


@scene("pod-security", "privileged")
def namespace_forbids_host_paths(w):
    w.workload(refusal='violates PodSecurity "baseline:latest": hostPath volumes')


@scene("resource-quota", "apart from KAI's queues")
def resource_quota_is_spent(w):
    w.workload(refusal="exceeded quota: gpus")


@scene("pod-refused", "serviceaccount")
def service_account_is_missing(w):
    w.workload(refusal='serviceaccount "api" not found')


@scene("job-failed", "BackoffLimitExceeded")
def job_has_given_up(w):
    w.workload(kinds.JOB)["status"] = {"conditions": [condition("Failed", True, "BackoffLimitExceeded")]}
