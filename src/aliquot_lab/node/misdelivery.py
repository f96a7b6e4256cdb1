"""Applies the faults of a node's runtime and CUDA library to a container's GPUs."""

from aliquot_lab.cuda import runtime
from aliquot_lab.faults import Fault
from aliquot_lab.kube.objects import dig
from aliquot_lab.node.host import Creation, Grant, Host

IN_LIBRARY: dict[Fault, runtime.Fault] = {
    Fault.LIMIT_ONLY_REPORTED: "unenforced",
    Fault.LIMIT_HIDDEN: "limit-hidden",
    Fault.ACCOUNTING_FILE_REMOVED: "per-process",
    Fault.SECOND_DEVICE_UNCAPPED: "first-device-only",
    Fault.LIMIT_IN_ENVIRONMENT: "limit-in-environment",
    Fault.VMM_UNCAPPED: "vmm-uncapped",
    Fault.POOL_UNCAPPED: "pool-uncapped",
    Fault.MANAGED_MEMORY_UNCAPPED: "managed-uncapped",
    Fault.WORKER_END_LIFTS_CAP: "survivor-uncapped",
    Fault.EXEC_LIFTS_CAP: "exec-uncapped",
    Fault.HELD_MEMORY_UNCOUNTED: "held-uncounted",
    Fault.FREED_MEMORY_LEAKS: "leak",
    Fault.MEMORY_NOT_CLEARED: "dirty",
    Fault.NEIGHBOUR_CORRUPTED: "corrupt",
    Fault.KILL_SPREADS: "kill-spreads",
    Fault.KERNEL_FAULT_SPREADS: "fault-spreads",
    Fault.PROBE_HANGS: "hang",
    Fault.PROBE_CRASHES: "crash",
    Fault.PROBE_SILENT: "mute",
}


def distort(host: Host, creation: Creation, granted: Grant) -> None:
    """Change a sound grant as the host's faults would. Privileged daemons reach the GPUs by themselves."""
    if not host.faults or dig(creation.spec, "securityContext", "privileged"):
        return
    granted.fault = next((IN_LIBRARY[fault] for fault in host.faults if fault in IN_LIBRARY), None)
    if Fault.RUNTIME_INJECTS_NO_GPU in host.faults:
        granted.uuids = []
    elif not granted.uuids and Fault.GPUS_IN_EVERY_CONTAINER in host.faults:
        granted.uuids = list(host.gpus)
    elif granted.is_fraction:
        _distort_fraction(host, granted)
        if Fault.RESTART_LIFTS_CAP in host.faults and creation.is_restart:
            granted.limit_mib = None


def _distort_fraction(host: Host, granted: Grant) -> None:
    neighbours = [
        other.gpus
        for other in host.containers
        if other.gpus.is_fraction and other.gpus.uuids == granted.uuids
    ]
    if Fault.HALVES_ON_DIFFERENT_GPUS in host.faults and neighbours:
        granted.uuids = [host.gpus[(host.gpus.index(uuid) + 1) % len(host.gpus)] for uuid in granted.uuids]
    if Fault.FRACTION_SEES_ALL_GPUS in host.faults:
        granted.uuids = list(dict.fromkeys([*granted.uuids, *host.gpus]))
    if granted.limit_mib is None:
        return
    if Fault.SYSBOX_SWAPS_LIMITS in host.faults and neighbours:
        granted.request_mib, granted.limit_mib = neighbours[-1].request_mib, neighbours[-1].limit_mib
    elif Fault.BURST_DENIED in host.faults:
        granted.limit_mib = granted.request_mib or granted.limit_mib
    elif Fault.CAP_DOUBLED in host.faults:
        granted.request_mib, granted.limit_mib = None, granted.limit_mib * 2
    elif Fault.CAP_HALVED in host.faults:
        granted.limit_mib //= 2
    elif Fault.UNCAPPED_ON_FULL_CARD in host.faults:
        granted.limit_mib = None
