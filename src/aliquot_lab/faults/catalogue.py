"""Lists every fault that a lab can inject, with a description of each."""

from enum import Enum, auto


class Scope(Enum):
    """Whether a fault breaks single nodes or the whole cluster."""

    NODE = auto()
    """Breaks one GPU node, or all of them."""
    CLUSTER = auto()


NODE, CLUSTER = Scope.NODE, Scope.CLUSTER


# fmt: off
class Fault(Enum):
    """A named way to break a lab."""

    # The cap under NvFractions
    MEMORY_HOOK_SKIPPED = NODE, "NvFractions: the node's CDI spec has lost the memory hook, so no limit is set"
    MEMORY_HOOK_DISABLED = CLUSTER, "NvFractions: the device plugin is told to leave out the memory hook"
    OLD_TOOLKIT_ON_HOST = NODE, "NvFractions: the host's toolkit has no memory hook, whatever the ClusterPolicy says"
    OLD_OPERAND = CLUSTER, "NvFractions: the ClusterPolicy names a device plugin whose CDI spec has no memory hook"
    KAI_MISSED_CDI = CLUSTER, "CDI is on in the ClusterPolicy and off in KAI's binder, which writes bare UUIDs"
    MEMORY_ACCOUNTING_OFF = NODE, "NvFractions: the driver is loaded with RmMemacctMode=0, and keeps no limit"
    SYSBOX_SWAPS_LIMITS = NODE, "NvFractions: as under Sysbox, a container gets its neighbour's limit"
    BURST_DENIED = NODE, "NvFractions: the hook sets the hard limit to the request, so no pod can burst"
    WORKER_END_LIFTS_CAP = NODE, "NvFractions: when a process ends, those that started after it lose their limit"
    EXEC_LIFTS_CAP = NODE, "NvFractions: a process loses its limit when it calls exec"
    RESTART_LIFTS_CAP = NODE, "NvFractions: only a container's first run gets a limit"
    HELD_MEMORY_UNCOUNTED = NODE, "NvFractions: the limit misses further contexts, a pool's cache and a fork's memory"
    MPSD_HUNG = NODE, "NvFractions: mpsd is Ready but hangs, so a pod that borrows memory is never evicted"
    FRACTIOND_HUNG = NODE, "NvFractions: fractiond is Ready but hangs, so NRI creates containers without it"
    WRONG_CRI_SOCKET = CLUSTER, "NvFractions: fractiond misses new containers, and has no socket to stop them"
    FRACTIONING_NO_TARGET_NODES = NODE, "NvFractions: the daemons' selector never matched the node; the config is Ready"
    FRACTIONING_DAEMONS_GONE = NODE, "NvFractions: the daemons have left the node, whose condition stays True"
    FRACTIONING_CONTROLLER_DOWN = CLUSTER, "NvFractions: the operator is scaled to 0, so every condition is stale"
    RETROACTIVE_ENFORCEMENT_OFF = CLUSTER, "NvFractions: the live config lets containers that fractiond missed run on"
    FAIL_OPEN_ON = CLUSTER, "NvFractions: the live config lets a container whose request is unreadable start"
    METRICS_EMPTY = NODE, "The enforcer's exporter started before the driver, and is Ready with no data"

    # The cap under HamiCore
    HAMI_LIBRARY_MISSING = NODE, "HamiCore: libvgpu.so is gone from the node, so the loader carries on without it"
    HAMI_LIBRARY_DAMAGED = NODE, "HamiCore: the node's libvgpu.so is empty, as after a copy onto a full disk"
    PRELOAD_IS_DIRECTORY = NODE, "HamiCore: a pod came before libsync, so the kubelet made ld.so.preload a directory"
    LIBSYNC_NOT_RUN = NODE, "HamiCore: libsync has never run on the node"
    ISOLATOR_WEBHOOK_DOWN = CLUSTER, "HamiCore: the isolator's webhook is scaled to 0, and fails open"
    ISOLATOR_CA_MISSING = CLUSTER, "HamiCore: the CA bundle of the isolator's webhook was never patched in"
    NAMESPACE_OPTED_OUT = CLUSTER, "HamiCore: the namespace team has the isolator's opt-out label"
    WEBHOOK_SELECTOR_SKIPS_NAMESPACE = CLUSTER, "HamiCore: the isolator's namespaceSelector leaves out team"
    WEBHOOK_CONDITION_SKIPS_NAMESPACE = CLUSTER, "HamiCore: a matchCondition of the isolator leaves out team"
    MANAGED_MEMORY_UNCAPPED = NODE, "HamiCore: the library does not count memory from cuMemAllocManaged"

    # The cap under either
    LIMIT_ONLY_REPORTED = NODE, "CUDA reports the limit as the total, and nothing enforces it"
    LIMIT_HIDDEN = NODE, "The limit holds, and CUDA reports the whole card"
    CAP_DOUBLED = NODE, "The cap is twice what was asked for"
    CAP_HALVED = NODE, "The cap is half of what was asked for"
    UNCAPPED_ON_FULL_CARD = NODE, "There is no cap, and a process outside Kubernetes holds half of each card"
    BUSY_NODE_UNCAPPED = NODE, "There is no cap, and a tenant has booked 75% of each card"
    FULL_NODE_UNCAPPED = NODE, "There is no cap, and a tenant has booked 99% of each card, so no probe fits"
    ACCOUNTING_FILE_REMOVED = NODE, "A container's processes are counted apart, so each gets the whole limit"
    LIMIT_IN_ENVIRONMENT = NODE, "A process with a cleared environment has no limit"
    SECOND_DEVICE_UNCAPPED = NODE, "The limit holds on a container's first device alone"
    VMM_UNCAPPED = NODE, "The limit does not count memory from cuMemCreate"
    POOL_UNCAPPED = NODE, "The limit does not count memory from stream-ordered pools"
    FREED_MEMORY_LEAKS = NODE, "Memory that is freed still counts against the limit"

    # Devices and neighbours
    RUNTIME_IGNORES_VISIBLE_DEVICES = NODE, "A hardened toolkit ignores NVIDIA_VISIBLE_DEVICES: a fraction has no GPU"
    RUNTIME_INJECTS_NO_GPU = NODE, "The runtime gives no container a GPU, not even one that the kubelet allocated"
    FRACTION_SEES_ALL_GPUS = NODE, "A fraction gets every GPU of its node"
    GPUS_IN_EVERY_CONTAINER = NODE, "A container that asked for no GPU gets them all"
    HALVES_ON_DIFFERENT_GPUS = NODE, "A fraction that is booked beside another gets a different GPU of the node"
    WHOLE_GPU_ALREADY_SHARED = NODE, "The kubelet forgets reservation pods, and hands their GPUs to whole-GPU pods"
    FOREIGN_PROCESS_ON_CARD = NODE, "A process outside Kubernetes holds half of each card"
    NEIGHBOUR_CORRUPTED = NODE, "A refused allocation changes a byte in every other process on the card"
    KILL_SPREADS = NODE, "Killing one process destroys every CUDA context on its card"
    KERNEL_FAULT_SPREADS = NODE, "A fault in one kernel destroys every CUDA context on its card"
    MEMORY_NOT_CLEARED = NODE, "Fresh memory holds what its last owner wrote"
    PROBE_CRASHES = NODE, "A process's first large allocation kills it"
    PROBE_HANGS = NODE, "A process's first large allocation never returns"
    PROBE_SILENT = NODE, "A process that uses CUDA prints nothing"

    # Nodes
    MEMORY_LABEL_MISSING = NODE, "GFD writes no nvidia.com/gpu.memory label"
    TIME_SLICING_ON = NODE, "The device plugin offers each GPU four times, whatever the node's pool"
    TIME_SLICING_UNSELECTED = NODE, "The node has lost the label that selects its time-slicing profile"
    MIG_ON = NODE, "Each GPU is split into seven MIG devices, on which the driver keeps no limit"

    # Pools
    POOL_TAINT_MISSING = NODE, "The node has lost the taints that it joined with"
    POOL_LABEL_MISSING = NODE, "The node has lost the labels that it joined with, and so its pool"
    TOLERATIONS_INJECTED = CLUSTER, "An admission policy makes every bare pod tolerate every taint"
    SELECTORS_DROPPED = CLUSTER, "An admission policy takes the node selector off every bare pod"
    POOL_POLICY_UNBOUND = CLUSTER, "The binding of each admission policy only audits"

    # KAI's installation
    KAI_CONFIG_MISSING = CLUSTER, "KAI's hooks never ran: the release is healthy, and there is no Config"
    KAI_VERSION_DRIFTED = CLUSTER, "KAI's pod grouper runs another patch release than the installed one"
    KAI_RELEASE_CANDIDATE = CLUSTER, "KAI's pod grouper runs a release candidate of the installed version"
    KAI_MODE_DRIFTED = CLUSTER, "KAI's Config says NonMemoryEnforced, or Disabled if that was installed"
    SCHEDULER_DOWN = CLUSTER, "KAI's scheduler is in a crash loop"
    POD_GROUPER_DOWN = CLUSTER, "KAI's pod grouper is in a crash loop"
    ADMISSION_DOWN = CLUSTER, "KAI's admission service is in a crash loop, and fails closed"
    POD_WEBHOOKS_MISSING = CLUSTER, "KAI's admission runs, and its webhooks are not registered"
    QUEUES_EDITED = CLUSTER, "Every queue has lost its GPU limit, which KAI reads as 0"
    FAILED_RESERVATION_PODS = CLUSTER, "Three Failed reservation pods have piled up on each GPU node"

    # KAI's behaviour
    SCHEDULER_OVERBOOKS = CLUSTER, "The scheduler books fractions on a shared GPU that has no room for them"
    COMPUTE_MODE_IGNORED = CLUSTER, "The scheduler mixes time-slicing and sm-sharing on one GPU"
    PROPORTION_PLUGIN_OFF = CLUSTER, "KAI's SchedulingShard disables the plugin that applies queue limits and quotas"
    RECLAIM_OFF = CLUSTER, "KAI's SchedulingShard disables the reclaim action"
    GANG_IGNORED = CLUSTER, "The pod grouper ignores kai.scheduler/batch-min-member"
    OWNERS_UNREADABLE = CLUSTER, "The pod grouper may not read owners, so only bare pods get a PodGroup"
    CONTAINER_NAME_IGNORED = CLUSTER, "Admission drops the container's name, so the first one gets the share"
    ONE_DEVICE_DELIVERED = CLUSTER, "The binder passes on only the first of a pod's GPUs"
    RESERVATIONS_LEAK = CLUSTER, "The binder never deletes a reservation pod"
    SCHEDULER_NAME_FORCED = CLUSTER, "An admission policy hands every bare pod to KAI"

    # Tenants
    TENANT_OPTED_OUT = CLUSTER, "HamiCore: a tenant runs with the isolator's opt-out annotation"
    TENANT_PREDATES_ISOLATOR = CLUSTER, "HamiCore: a tenant was admitted before the isolator was there"
    TENANT_CONTAINER_KEYS_ONLY = CLUSTER, "HamiCore: a tenant asks through nvidia.com/container.* alone"
    TENANT_FAILS_OPEN = CLUSTER, "NvFractions: failOpen is on, and a tenant's request is a bare number of bytes"
    TENANTS_OVERBOOKED = CLUSTER, "Two tenants of 0.75 were booked on one GPU"
    TENANT_FRACTION_ON_SLICES = CLUSTER, "A tenant's fraction runs on a time-sliced node"
    TENANT_SLICE_BY_ACCIDENT = CLUSTER, "A tenant asked for a GPU with no selector, and got a slice of one"
    TENANT_OVER_LIMIT = CLUSTER, "A half started while its node had no cap, and holds 130% of its share"
    TENANT_SIDECAR_SEES_GPUS = CLUSTER, "A fraction's second container sets NVIDIA_VISIBLE_DEVICES=all"
    TENANT_PROXY_TAKES_SHARE = CLUSTER, "A mesh's proxy came first and took the share; the CUDA image has every GPU"
    TENANT_PROXY_SPLITS_CAP = CLUSTER, "HamiCore: a mesh's proxy got the limit, and the CUDA image the library"
    TENANT_INIT_CONTAINER_UNCAPPED = CLUSTER, "HamiCore: a fraction on a running init container has opted out"
    TENANT_NATIVE_SIDECAR_UNCAPPED = CLUSTER, "HamiCore: a fraction on a native sidecar has opted out"
    TENANT_LABELLED_AS_PROBE = CLUSTER, "HamiCore: a tenant that has opted out carries the suite's label"
    TENANT_ON_NODE_WITHOUT_ENFORCER = NODE, "A fraction runs where no enforcer does, as in an exclusive pool"

    # What a healthy cluster may have
    CARDS_BOOKED = NODE, "A tenant has booked 70 to 80% of each card, so no GPU is idle"
    MESH_INJECTS_FIRST = CLUSTER, "A service mesh puts its proxy first in every pod outside the GPU stack"
    MESH_INJECTS_AFTER_ISOLATOR = CLUSTER, "A mesh's proxy is added between the isolator's webhook and KAI's"
    NO_PODS_IN_DEFAULT = CLUSTER, "A quota allows no pod in the namespace default"

    def __init__(self, scope: Scope, description: str) -> None:
        self.scope, self.description = scope, description

    def __str__(self) -> str:
        return self.name.lower().replace("_", "-")
# fmt: on


FAULTS = {str(fault): fault.description for fault in Fault}
