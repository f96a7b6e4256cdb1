"""Lists the links of each enforcer's chain, and every known way in which one breaks, with its fix."""

from enum import Enum, StrEnum

from aliquot.cluster.causes import commands as run
from aliquot.cluster.causes.commands import RepairCommand
from aliquot.upstream.cap_chain import DEPLOY_CLIENT_LABEL, DISABLE_HOOKS_VARIABLE
from aliquot.upstream.pod_keys import TOOLKIT_ACCEPTS_VARIABLE
from aliquot.upstream.thresholds import DRIVER_NV_FRACTIONS, OPERANDS_NV_FRACTIONS

_TOOLKIT, _PLUGIN = OPERANDS_NV_FRACTIONS["toolkit"], OPERANDS_NV_FRACTIONS["devicePlugin"]
_DRIVER = DRIVER_NV_FRACTIONS.partition(".")[0]


class ChainLink(StrEnum):
    """One step on the way from a pod's request to a refused allocation. Reports store these values."""

    # NvFractions
    ANNOTATION = "annotation"
    FRACTIOND = "fractiond"
    VARIABLES = "variables"
    DEVICE = "device"
    CDI_HOOK = "cdi-hook"
    TOOLKIT = "toolkit"
    DRIVER = "driver"
    # HamiCore
    WEBHOOK = "webhook"
    LIBRARY = "library"
    PRELOAD = "preload"
    LIMIT_VALUE = "limit-value"
    # Either enforcer, once the limit has reached it
    APPLIED_LIMIT = "applied-limit"
    UNDECIDED = "undecided"
    """The CDI hook, the toolkit or the driver. What could be seen does not tell them apart."""
    ENFORCEMENT = "enforcement"
    ACCOUNTING = "accounting"
    REPORTED_TOTAL = "reported-total"
    RECLAIM = "reclaim"

    @property
    def breaks_whole_cap(self) -> bool:
        """Return whether no fraction that starts on the node has its limit, which every check of memory then shows."""
        return self not in (ChainLink.ACCOUNTING, ChainLink.REPORTED_TOTAL, ChainLink.RECLAIM)


class KnownCause(Enum):
    """A way in which one link breaks. An earlier one explains a later one. Ids are stored, so they never change."""

    ANNOTATION_UNUSABLE = (
        ChainLink.ANNOTATION,
        "the pod's annotations give fractiond no usable limit",
        "Run site.yml, which puts KAI's binder back in NvFractions. If its plan shows no change, look for a webhook "
        "that edits the annotations of pods.",
    )
    BARE_UUID = (
        ChainLink.ANNOTATION,
        "KAI's binder does not name the GPU as a CDI device",
        "Take binder.cdiEnabled and cdi.enabled out of your own Helm values, and run site.yml, which turns both on. "
        "If its plan shows no change, KAI's Config was edited: patch it.",
        run.TURN_ON_BINDER_CDI,
    )
    FRACTIOND_GONE = (
        ChainLink.FRACTIOND,
        "fractiond has left the node, which still counts as ready",
        "Cordon {node} first, since KAI goes on placing fractions there. Then undo the change of its labels or taints "
        "that drove the DaemonSet away.",
        run.CORDON,
        run.DESCRIBE_NODE,
    )
    FRACTIOND_NEVER_RAN = (
        ChainLink.FRACTIOND,
        "fractiond's DaemonSet does not reach the node",
        f"Give {{node}} the label {DEPLOY_CLIENT_LABEL}=true, unless its driver is being upgraded. If it has a taint "
        "of its own, declare that in aliquot_pools and run site.yml.",
        run.DESCRIBE_DAEMONS,
    )
    FRACTIOND_NOT_READY = (
        ChainLink.FRACTIOND,
        "fractiond is not ready",
        "Read fractiond's log. It stays unready until it has joined the runtime, so NRI must be on in the "
        "configuration of containerd or CRI-O on {node}.",
        run.READ_FRACTIOND_LOG,
    )
    ANNOTATION_PREFIX = (
        ChainLink.FRACTIOND,
        "fractiond does not look for the annotations that KAI writes",
        "Remove fractioningAgent.annotationPrefix from the GpuFractioningConfig. That restarts every fractiond.",
        run.SHOW_FRACTIONING_CONFIG,
    )
    VARIABLES_MISSING = (
        ChainLink.VARIABLES,
        "fractiond is Ready, but containers start without its variables",
        "Restart fractiond on {node}. When it reconnects, it stops the fractions that it missed, and one that may "
        "not restart stays dead, so warn their teams first.",
        run.RESTART_FRACTIOND,
    )
    VARIABLES_WRONG = (
        ChainLink.VARIABLES,
        "the container's memory variables differ from its annotations",
        "Compare them with what fractiond logs for the pod. If it set the right ones, remove the other NRI plugin "
        "or runtime wrapper on {node} that overwrites them.",
        run.READ_FRACTIOND_LOG,
    )
    NO_DEVICE = (
        ChainLink.DEVICE,
        "the runtime gives the container no GPU",
        "A hardened toolkit ignores the variable by which a fraction gets its GPU. Turn "
        f"{TOOLKIT_ACCEPTS_VARIABLE} back on, in toolkit.env or in the toolkit's configuration on {{node}}. If it is "
        "on, restart the toolkit's installer there, which sets the runtime up again and restarts it.",
        run.RESTART_TOOLKIT,
    )
    OLD_DEVICE_PLUGIN = (
        ChainLink.CDI_HOOK,
        "the device plugin is too old to put the memory hook in its CDI spec",
        f"Take devicePlugin.version out of aliquot_gpu_operator_values, or raise it to {_PLUGIN}, and run site.yml.",
    )
    HOOK_DISABLED = (
        ChainLink.CDI_HOOK,
        "the device plugin is told to leave the memory hook out of its CDI spec",
        f"Take {DISABLE_HOOKS_VARIABLE} out of devicePlugin.env in aliquot_gpu_operator_values, or have it name only "
        "other hooks, and run site.yml.",
    )
    HOOK_MISSING = (
        ChainLink.CDI_HOOK,
        "the node's CDI spec has no memory hook",
        "Restart the device plugin on {node}, which writes the spec again. If the hook is still missing, look for "
        "a program on the node that rewrites the file.",
        run.RESTART_DEVICE_PLUGIN,
        run.LOOK_FOR_HOOK,
    )
    OLD_TOOLKIT = (
        ChainLink.TOOLKIT,
        "the GPU Operator installs a toolkit that is too old for the memory hook",
        f"Set toolkit.version to {_TOOLKIT} or later in aliquot_gpu_operator_values. site.yml then replaces the "
        "installer, which restarts the container runtime on every GPU node.",
    )
    OLD_HOST_TOOLKIT = (
        ChainLink.TOOLKIT,
        "the toolkit on the host is too old for the memory hook",
        f"Put toolkit {_TOOLKIT} or later on {{node}}: upgrade the package in the node's image or, where the GPU "
        "Operator installs it, restart the installer, which also restarts the runtime.",
        run.RESTART_TOOLKIT,
        run.SHOW_TOOLKIT_VERSION,
    )
    OLD_DRIVER = (
        ChainLink.DRIVER,
        "the driver is too old to keep a limit",
        f"Move {{node}} to driver {_DRIVER} or later, through aliquot_driver_version or a newer node image.",
    )
    MIG = (
        ChainLink.DRIVER,
        "the driver keeps no limit on MIG devices",
        "Turn MIG off on {node}, which ends its GPU pods, or move the node to an exclusive pool.",
    )
    ACCOUNTING_OFF = (
        ChainLink.DRIVER,
        "the driver was loaded with its memory accounting off",
        "Remove RmMemacctMode=0 from NVreg_RegistryDwords: in the ConfigMap that driver.kernelModuleConfig names, or "
        "in the node's modprobe.d. Then drain and reboot {node}, since the driver reads it only as it loads.",
        run.FIND_ACCOUNTING_OPTION,
    )

    WEBHOOK_DOWN = (
        ChainLink.WEBHOOK,
        "the isolator's webhook has no ready replica, and fails open",
        "Bring the webhook back. site.yml restores its replicas, and says why a pod of it cannot start.",
        run.DESCRIBE_WEBHOOK,
    )
    WEBHOOK_WITHOUT_CA = (
        ChainLink.WEBHOOK,
        "the isolator's webhook has no CA bundle, so the API server cannot call it",
        "Copy the CA from the webhook's Secret into its configuration, as the chart's Helm hook does. Under GitOps, "
        "keep the sync from emptying caBundle again.",
        run.RESTORE_CA_BUNDLE,
    )
    WEBHOOK_NOT_CALLED = (
        ChainLink.WEBHOOK,
        "the isolator's webhook is not registered for the pod",
        "Remove the label by which its selector leaves the pod out, or run site.yml, which restores the configuration.",
        run.SHOW_WEBHOOK_CONFIGURATION,
    )
    WEBHOOK_SILENT = (
        ChainLink.WEBHOOK,
        "the isolator's webhook left the pod as it was",
        "Read the log of the webhook, which must be running. TLS errors there mean a stale CA bundle. Without any, see "
        "that firewalls and network policies let the API server reach the webhook's pods.",
        run.READ_WEBHOOK_LOG,
        run.SHOW_WEBHOOK_CONFIGURATION,
    )
    LIBSYNC_NOT_RUNNING = (
        ChainLink.LIBRARY,
        "libsync, which copies HAMi's library, does not run on the node",
        "Let libsync's DaemonSet reach {node}: correct librarySync.nodeSelector and its tolerations, and run "
        "site.yml. Its events say why a pod is refused.",
        run.DESCRIBE_DAEMONS,
    )
    LIBRARY_MISSING = (
        ChainLink.LIBRARY,
        "HAMi's library is gone from the node",
        "Restart libsync on {node}, which copies libvgpu.so only when it starts.",
        run.RESTART_LIBSYNC,
    )
    LIBRARY_NOT_LOADED = (
        ChainLink.LIBRARY,
        "HAMi's library is on the node, but the loader cannot use it",
        "Restart libsync on {node}, which replaces a damaged copy. If the loader still refuses it, its line in the "
        "probe's log says why, such as an SELinux label or an aliquot_probe_image without glibc.",
        run.RESTART_LIBSYNC,
    )
    PRELOAD_IS_DIRECTORY = (
        ChainLink.PRELOAD,
        "the node's preload file is a directory",
        "Remove the directory, which the kubelet makes for a fraction that starts before libsync has run. Then "
        "restart libsync on {node}. A restart alone would copy the file into the directory.",
        run.REMOVE_PRELOAD_DIRECTORY,
        run.RESTART_LIBSYNC,
    )
    PRELOAD_WRONG = (
        ChainLink.PRELOAD,
        "the node's preload file does not name HAMi's library",
        "Run site.yml, which restores the isolator's ConfigMap of that file, and have libsync on {node} copy it again.",
        run.RESTART_LIBSYNC,
    )
    MEMORY_LABEL_MISSING = (
        ChainLink.LIMIT_VALUE,
        "KAI has no memory label to work the limit out from",
        "Restart gpu-feature-discovery on {node}, which writes the label.",
    )
    LIMIT_MISSING = (
        ChainLink.LIMIT_VALUE,
        "KAI gives the container no limit for HAMi's library",
        "Run site.yml, which puts KAI back in HamiCore, with the binder's plugin hamicore.",
    )
    LIMIT_WRONG = (
        ChainLink.LIMIT_VALUE,
        "the limit that HAMi's library is given is not the pod's share",
        "Remove the webhook, or the line of aliquot_probe_image, that sets a CUDA_DEVICE_MEMORY_LIMIT of its own.",
    )

    LIMIT_SWAPPED = (
        ChainLink.APPLIED_LIMIT,
        "a container got its neighbour's limit",
        "Run fractions on {node} under plain runc. This has been seen under Sysbox.",
        run.CORDON,
    )
    LIMIT_IS_REQUEST = (
        ChainLink.APPLIED_LIMIT,
        "the request was applied as the limit",
        "Tell the teams that pods on {node} cannot burst, and raise the requests of those that need to. Compare "
        "its toolkit with that of a node where memory.burst passes.",
        run.SHOW_TOOLKIT_VERSION,
    )
    LIMIT_LARGER = (
        ChainLink.APPLIED_LIMIT,
        "the limit that was applied is larger than the one asked for",
        "Cordon {node}, since its cards can be overfilled. Look there for a second program that sets GPU memory "
        "limits, and replace the node if there is none.",
        run.CORDON,
    )
    LIMIT_SMALLER = (
        ChainLink.APPLIED_LIMIT,
        "the limit that was applied is smaller than the one asked for",
        "Look on {node} for a lower limit from elsewhere: one on a parent cgroup, which `nvidia-smi memory-limits "
        "--get` shows, or a second enforcer that a change of mode left behind.",
    )
    HOOK_TOOLKIT_OR_DRIVER = (
        ChainLink.UNDECIDED,
        "the limit is lost in the CDI hook, the toolkit or the driver",
        "Only the host shows which: look there, or add {node} to the inventory's group gpu_nodes and run the suite. "
        "If the CDI spec has no memory hook, restart the device plugin. If nvidia-ctk is older than "
        f"{_TOOLKIT}, upgrade it. If both are sound, the driver is left: reboot or replace the node.",
        run.LOOK_FOR_HOOK,
        run.SHOW_TOOLKIT_VERSION,
    )
    LIMIT_NOT_APPLIED = (
        ChainLink.ENFORCEMENT,
        "every link that can be seen is whole, yet CUDA knows of no limit",
        "Replace {node}. If its successor fails too, send this report to the enforcer's maintainers.",
        run.CORDON,
    )
    LIMIT_NOT_ENFORCED = (
        ChainLink.ENFORCEMENT,
        "CUDA reports the limit, and allocates past it",
        "No setting explains this. Cordon {node}, and go back to the last driver and enforcer that passed.",
        run.CORDON,
    )

    VMM_UNCOUNTED = (
        ChainLink.ACCOUNTING,
        "the limit misses memory from cuMemCreate",
        "Go back to pins that pass. Until then, have tenants turn off PyTorch's expandable_segments.",
    )
    POOLS_UNCOUNTED = (
        ChainLink.ACCOUNTING,
        "the limit misses stream-ordered pools",
        "Go back to pins that pass. Until then, have tenants use their framework's own allocator, not cudaMallocAsync.",
    )
    MANAGED_UNCOUNTED = (
        ChainLink.ACCOUNTING,
        "the limit misses managed memory",
        "Go back to pins that pass. Until then, give whole GPUs to tenants that call cudaMallocManaged.",
    )
    KEPT_MEMORY_UNCOUNTED = (
        ChainLink.ACCOUNTING,
        "the limit misses memory that is held without a live allocation",
        "Go back to pins that pass. Until then, leave part of each card unbooked for further contexts, pools' "
        "caches and forked workers.",
    )
    PROCESSES_COUNTED_APART = (
        ChainLink.ACCOUNTING,
        "each process of a container has the whole limit to itself",
        "Under HamiCore, stop whatever deletes the accounting files on {node}, such as a cleaner of /tmp. Until "
        "then, keep each fraction to one CUDA process.",
    )
    LOST_WITH_WORKER = (
        ChainLink.ACCOUNTING,
        "a process loses its limit when another ends",
        "Go back to pins that pass. Until then, have tenants restart the whole container when a worker ends.",
    )
    LOST_ON_EXEC = (
        ChainLink.ACCOUNTING,
        "a process loses its limit when it calls exec",
        "Go back to pins that pass. Until then, have launchers start their program as a child, not with exec.",
    )
    LOST_ON_RESTART = (
        ChainLink.ACCOUNTING,
        "a restarted container has no limit",
        "Delete each fraction on {node} whose container has restarted, as a new pod gets its limit. Compare the "
        "node's container runtime with that of one that passes.",
    )
    LOST_WITH_ENVIRONMENT = (
        ChainLink.ACCOUNTING,
        "a process with a cleared environment has no limit",
        "Go back to pins that pass. Until then, have tenants keep the environment: no `env -i`, and `sudo -E`.",
    )
    FIRST_DEVICE_ONLY = (
        ChainLink.ACCOUNTING,
        "the limit holds on only one of a container's GPUs",
        "Go back to pins that pass. Until then, keep pods with gpu-fraction-num-devices off {node}.",
    )
    SM_SHARING_UNCOUNTED = (
        ChainLink.ACCOUNTING,
        "the limit misses pods that use sm-sharing",
        "Stop the pods that use sm-sharing, set aliquot_sm_sharing to false, and run site.yml.",
    )
    FREED_MEMORY_CHARGED = (
        ChainLink.ACCOUNTING,
        "memory that was freed still counts against the limit",
        "Go back to pins that pass. Until then, restart long-lived fractions on {node} before they run short.",
    )
    TOTAL_NOT_LIMIT = (
        ChainLink.REPORTED_TOTAL,
        "CUDA reports the whole card to a fraction",
        "If memory.past-share passes on {node}, the cap holds: have tenants give their frameworks a size in MiB, "
        "not a part of the total.",
    )
    NO_RECLAIM = (
        ChainLink.RECLAIM,
        "memory that a neighbour has borrowed is not taken back",
        "Restart mpsd on {node}, which evicts borrowers. That may end the node's sm-sharing pods. Until then, keep "
        "limits equal to requests.",
        run.RESTART_MPSD,
    )

    def __init__(self, link: ChainLink, title: str, fix: str, *commands: RepairCommand) -> None:
        self.link, self.title, self.fix, self.commands = link, title, fix, commands
        self.id = self.name.lower().replace("_", "-")


CAUSES = {cause.id: cause for cause in KnownCause}
