"""These are the reasons and messages of Kubernetes, its runtimes and Cluster Autoscaler that aliquot reads."""

import re

# The messages of kube-scheduler. KAI runs the same plugins, and repeats theirs.
# Source: kubernetes/kubernetes@v1.29.0 pkg/scheduler/framework/types.go
NODE_COUNT = re.compile(r"0/(\d+) nodes")
NO_NODE_FITS = re.compile("nodes are available")
# Source: kubernetes/kubernetes@v1.29.0 pkg/scheduler/framework/plugins/nodeaffinity/node_affinity.go
AFFINITY_MISMATCH = re.compile("didn't match Pod's node affinity")
# Source: kubernetes/kubernetes@v1.29.0 pkg/scheduler/framework/plugins/nodeunschedulable/node_unschedulable.go
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/scheduler/scheduler_util/scheduler_utils.go
CORDONED = re.compile("unschedulable")
# Source: kubernetes/kubernetes@v1.29.0 pkg/scheduler/framework/plugins/tainttoleration/taint_toleration.go
UNTOLERATED_TAINT = re.compile("untolerated taint")
# Source: kubernetes/kubernetes@v1.29.0 pkg/scheduler/framework/plugins/volumebinding/volume_binding.go
VOLUME_CLAIM = re.compile("[Vv]olume ?[Cc]laim")
# Source: kubernetes/kubernetes@v1.29.0 pkg/scheduler/framework/plugins/defaultpreemption/default_preemption.go
BEFORE_PREEMPTION_REASONS = "preemption:"

# The reasons of events.
# Source: kubernetes/kubernetes@v1.29.0 pkg/kubelet/events/event.go pkg/controller/controller_utils.go
# Source: kubernetes/kubernetes@v1.29.0 pkg/scheduler/schedule_one.go
# Source: kubernetes/api@v0.34.3 core/v1/types.go
UNSCHEDULABLE = "Unschedulable"
ROUTINE_EVENTS = ("Scheduled", "Pulled", "Created", "Started", "Killing", UNSCHEDULABLE)
FAILED_CREATE, FAILED_SANDBOX, PULLING = "FailedCreate", "FailedCreatePodSandBox", "Pulling"
POD_CREATED, POD_DELETED = "SuccessfulCreate", "SuccessfulDelete"
# A StatefulSet reports its volume claims with the same reason as its pods.
# Source: kubernetes/kubernetes@v1.35.4 pkg/controller/statefulset/stateful_pod_control.go
ABOUT_A_CLAIM = re.compile(" Claim ")
# Source: kubernetes/api@v0.34.3 core/v1/types.go
WARNING_EVENT = "Warning"
# Source: kubernetes/kubernetes@v1.35.4 pkg/kubelet/events/event.go pkg/kubelet/kubelet_pods.go
VOLUME_FAILURES = ("FailedMount", "FailedAttachVolume", "FailedMapVolume")
CLAIM_NOT_PREPARED, PROBE_FAILED = "FailedPrepareDynamicResources", "Unhealthy"
NO_PULL_SECRET = "FailedToRetrieveImagePullSecret"
# Source: kubernetes/kubernetes@v1.35.4 pkg/controller/resourceclaim/controller.go
CLAIM_NOT_CREATED = "FailedResourceClaimCreation"
# The same reason announces that an eviction is cancelled.
# Source: kubernetes/kubernetes@v1.35.4 pkg/controller/tainteviction/taint_eviction.go
TAINT_EVICTION, EVICTION_CANCELLED = "TaintManagerEviction", re.compile("Cancelling deletion")

# The reasons and conditions in the status of a pod or a container.
# Source: kubernetes/kubernetes@v1.29.0 pkg/kubelet/eviction/helpers.go pkg/kubelet/events/event.go
EVICTED = "Evicted"
EVICTION_REASONS = (EVICTED, "Preempting")
# Source: kubernetes/kubernetes@0080b770 pkg/kubelet/lifecycle/predicate.go
KUBELET_REFUSAL = re.compile("UnexpectedAdmissionError$|OutOf")
# Source: kubernetes/api@v0.34.3 core/v1/types.go
SANDBOX_READY = "PodReadyToStartContainers"
# Source: kubernetes/kubernetes@v1.29.0 pkg/kubelet/kubelet_pods.go
CONTAINER_CREATING = "ContainerCreating"
# Source: kubernetes/kubernetes@v1.29.0 pkg/kubelet/images/types.go
PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
# Source: kubernetes/kubernetes@v1.29.0 pkg/kubelet/kuberuntime/kuberuntime_container.go pkg/kubelet/container/sync_result.go
CRASH_LOOP = "CrashLoopBackOff"
START_FAILURE = re.compile("Create|Run|CrashLoop")

# The messages of admission plugins, the device plugin and the container runtimes.
# Source: kubernetes/pod-security-admission@v0.34.3 admission/admission.go
POD_SECURITY_VIOLATION = re.compile("violates PodSecurity")
# Source: kubernetes/apiserver@v0.34.3 pkg/admission/plugin/resourcequota/controller.go
RESOURCE_QUOTA = re.compile("(exceeded|failed) quota")
EXCEEDED_QUOTA = re.compile("exceeded quota")
# Source: NVIDIA/k8s-device-plugin@v0.20.0 internal/rm/rm.go
MORE_THAN_ONE_SLICE = re.compile("maximum request size for shared resources")
# Source: kubernetes/kubernetes@v1.35.4 pkg/kubelet/cm/devicemanager/manager.go
NO_HEALTHY_DEVICES = re.compile("no healthy devices present")
# Source: NVIDIA/k8s-device-plugin@v0.20.0 vendor/github.com/NVIDIA/go-nvml/pkg/nvml/return.go
GPU_IS_LOST = re.compile("GPU.IS.LOST", re.IGNORECASE)
# Source: containerd/containerd@v2.1.4 vendor/tags.cncf.io/container-device-interface/pkg/cdi/cache.go
UNRESOLVABLE_CDI_DEVICE = re.compile("unresolvable CDI device")
# Source: containerd/containerd@v2.1.4 internal/cri/config/config.go
# Source: cri-o/cri-o@f954a17e internal/oci/oci.go
NO_RUNTIME_HANDLER = re.compile(r"no runtime for \S+ is configured|failed to find runtime handler")
# Source: golang/go@11d83d11 src/os/exec/lp_unix.go
EXECUTABLE_NOT_FOUND = "executable file not found"

# KAI names its pod webhooks after their Service, and the API server names the webhook that refuses.
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/operator/operands/admission/resources.go
# Source: kubernetes/apiserver@v0.34.3 pkg/admission/plugin/webhook/errors/statuserror.go
KAI_POD_WEBHOOK = r'webhook "admission\.[a-z0-9-]+\.svc"'

# Source: kubernetes/kubernetes@04791b49 plugin/pkg/admission/runtimeclass/admission.go
MISSING_RUNTIME_CLASS = re.compile(r'RuntimeClass "([^"]+)" not found')

# A pod that names a missing RuntimeClass or ServiceAccount gets the same status as one that a policy refuses.
# Source: kubernetes/apimachinery@v0.34.3 pkg/api/errors/errors.go
MISSING_OBJECT = re.compile(r'"[^"]+" not found')
MISSING_VOLUME_SOURCE = re.compile(r'(?P<kind>secret|configmap)s? "(?P<name>[^"]+)" not found')
FORBIDDEN = re.compile(" is forbidden: ")

# The API server validates a pod after its webhooks have changed it, so these blame the stack and not a policy.
# Source: kubernetes/apimachinery@v0.34.1 pkg/api/errors/errors.go
INVALID = " is invalid: "
# Source: kubernetes/kubernetes@v1.34.1 plugin/pkg/admission/runtimeclass/admission.go
AGAINST_RUNTIME_CLASS = ("pod rejected: ", "conflict: runtimeClass")

# Source: kubernetes/apiserver@v0.34.3 pkg/admission/plugin/webhook/mutating/dispatcher.go
WEBHOOK_CALL_FAILED = ": failed to call webhook"

# The events of Cluster Autoscaler.
# Source: kubernetes/autoscaler@cluster-autoscaler-1.36.1 cluster-autoscaler/processors/status/eventing_scale_up_processor.go
TRIGGERED_SCALE_UP, NOT_TRIGGER_SCALE_UP = "TriggeredScaleUp", "NotTriggerScaleUp"
# Source: kubernetes/autoscaler@cluster-autoscaler-1.36.1 cluster-autoscaler/core/scaleup/orchestrator/skippedreasons.go
GROUP_AT_MAXIMUM = re.compile("max node group size reached")
# Unconfirmed: GKE's own build of that autoscaler is reported to write it, and its source is not public.
FAILED_SCALE_UP = "FailedScaleUp"

# The reason of a container that the kernel has killed for lack of memory.
# Source: containerd/containerd@196b610d internal/cri/server/helpers.go
OOM_KILLED = "OOMKilled"
