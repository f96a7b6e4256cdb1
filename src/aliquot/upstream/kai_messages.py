"""These are the messages and event reasons of KAI's that `aliquot why` reads.

A message only adds detail. If KAI rewords one, the diagnosis becomes broader and stays true.
"""

import re

# The scheduler's messages about nodes. Those that kube-scheduler also writes are in `kube_messages`.
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/scheduler/api/common_info/pod_errors.go
NODE_COUNT = re.compile(r"(\d+) node\(s\)")
BEFORE_EACH_REASON = re.compile(r"\d+ node(?:\(s\))? ")
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/scheduler/api/common_info/pod_errors.go
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/scheduler/k8s_internal/predicates/maxNodeResources.go
NO_NODE_FITS = re.compile(r"no nodes with enough|node\(s\)|node-pool")
NO_GPU_NODE = re.compile(r"No node in the \S+ node-pool has GPU")
LARGER_THAN_ANY_NODE = re.compile("topped at")
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/scheduler/actions/common/allocate.go
POD_GROUP_PREAMBLE = re.compile(r"^Resources were not found for pod \S+ due to: ")
GANG_DOES_NOT_FIT = re.compile("required for gang scheduling")
# Source: kai-scheduler/KAI-Scheduler@667f3f77 pkg/scheduler/plugins/gpusharingnodevalidation/gpusharingnodevalidation.go
NOT_READY_FOR_FRACTIONS = re.compile("not ready for fractional")

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/scheduler/plugins/topology/job_filtering.go
TOPOLOGY_MISSING = re.compile(r"Requested topology \S+ does not exist|does not contain a level")
TOPOLOGY_UNMET = re.compile(r"topology \S+, requirement|node-group")

# The scheduler's messages about queues. They give a queue's display name, and count in GPUs, cores and GB.
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/scheduler/cache/cluster_info/cluster_info.go
QUEUE_MISSING = re.compile(r"Queue '([^']*)' does not exist")
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/scheduler/api/unschedule_info.go
_NUMBER = r"\d+(?:\.\d+)?"
OVER_LIMIT = re.compile(
    r"(?:^|: |\. |: \d+ )(?P<queue>[^:.]+?) quota has reached the allowable limit of (?P<unit>GPUs|CPU|memory)"
    rf"[^.]*\. Limit is (?P<allowed>{_NUMBER}) \w+, currently (?P<used>{_NUMBER}) \w+ allocated and workload "
    rf"requested (?P<wanted>{_NUMBER})"
)
OVER_QUOTA = re.compile(
    rf"Workload requested (?P<wanted>{_NUMBER}) (?P<unit>GPUs|CPU|GB)[^,]*, but (?P<queue>.+?) quota is "
    rf"(?P<allowed>{_NUMBER}) \w+, while (?P<used>{_NUMBER})"
)
RESOURCE_OF_UNIT = {"GPUs": "gpu", "CPU": "cpu", "memory": "memory", "GB": "memory"}
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/scheduler/api/unschedule_info.go
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/scheduler/cache/cluster_info/cluster_info.go
ABOUT_A_QUEUE = re.compile("quota|does not exist")

# The events on a PodGroup.
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/scheduler/api/unschedule_info.go
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/scheduler/cache/status_updater/default_status_updater.go
EVICT, GANG_NOT_READY = "Evict", "NotReady"
EVICTED_POD = re.compile(r"(?:Pod|remaining pod:) (\S+)")
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/common/constants/constants.go
POD_GROUPER_WARNING = "PodGrouperWarning"

# The binder's messages, and what a reservation pod logs when it cannot see its GPU.
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/binder/controllers/bindrequest_controller.go
BOUND, BINDING_ERROR = "Bound", "BindingError"
BIND_NODE = re.compile(r"to node ([a-z0-9.-]+)")
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/binder/binding/resourcereservation/resource_reservation.go
SCALING_UP = re.compile("cluster is scaling up")
RESERVATION_FAILED = re.compile("reservation pod")
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/binder/binding/binder.go
RESERVING = re.compile("failed to reserve GPUs")
# Source: kai-scheduler/KAI-Scheduler@253c8275 pkg/binder/plugins/nvfractions/nv_fractions.go
NO_MEMORY_LABEL = re.compile("node does not include")
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/resourcereservation/discovery/discovery.go
NO_NVML = re.compile(r"NVML|libnvidia-ml", re.IGNORECASE)
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/apis/kai/v1/binder/binder.go
BINDER_CDI_ARGUMENT = re.compile(r'"cdiEnabled":\s*"(true|false)"')

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 pkg/admission/webhook/v1alpha2/gpusharing/gpu_sharing.go
SHARING_DISABLED = re.compile("GPU sharing is disabled")
