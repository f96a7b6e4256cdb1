"""What each sharing mode promises. Checks ask this table and never name a mode's behaviour themselves."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from aliquot.modes import Mode

CONTEXT_ALLOWANCE_MIB = 1024
"""How much of a share may go to the CUDA context. About 420 MiB is reported for an A100."""
OVERSHOOT_MIB = 1024
"""How far past its limit a probe tries to go."""
ROUNDING_MIB = 100
"""How far any limit may be from the request. KAI before v0.18 counts a card in hundreds of MiB."""


class Gap(StrEnum):
    """A claim that an enforcer, by upstream's own account, may not keep."""

    MANAGED_MEMORY = "managed memory"
    CLEARED_ENVIRONMENT = "a cleared environment"
    METRICS = "metrics"
    SM_SHARING_FAULTS = "kernel faults under sm-sharing"


@dataclass(frozen=True)
class Exporter:
    """The pod on each node that serves the per-fraction metrics."""

    component: str
    port: int
    switch: str
    """The Helm value that turns it on."""
    on_by_default: bool


@dataclass(frozen=True)
class Promise:
    admits_fractions: bool = True
    caps_memory: bool = False
    lends_memory: bool = False
    """A limit may lie above the request, and what is borrowed so is taken back for a neighbour."""
    gaps: Mapping[Gap, str] = field(default_factory=dict)
    """The known limits, each with its cause."""
    exporter: Exporter | None = None
    limit_tolerance: float = 0.0
    """How far the limit may be from the requested share, as a part of the card."""
    pod_security: str = "restricted"
    """The strictest Pod Security level under which fraction pods run."""
    suspect: str = "the GPU Operator's pods"
    """Where to look when a pod does not get what the mode promises."""

    def tolerance_mib(self, card_mib: int) -> int:
        return int(card_mib * self.limit_tolerance) + ROUNDING_MIB

    def limit_mib(self, card_mib: int, asked_mib: int, reported_mib: int) -> int:
        """The limit to hold a pod to: CUDA's total if the mode may give that, else what the pod asked for."""
        return reported_mib if abs(reported_mib - asked_mib) <= self.tolerance_mib(card_mib) else asked_mib


def usable_mib(limit_mib: int, processes: int = 1) -> int:
    """The least that a container must be able to allocate under a limit. Each process has a context."""
    return max(limit_mib - processes * CONTEXT_ALLOWANCE_MIB, limit_mib // (2 * processes))


PROMISES = {
    Mode.DISABLED: Promise(admits_fractions=False),
    Mode.NON_MEMORY_ENFORCED: Promise(),
    # KAI rounds the portion to two decimals and has given 0.49 for a half. The isolator adds hostPaths.
    Mode.HAMI_CORE: Promise(
        caps_memory=True,
        gaps={
            Gap.CLEARED_ENVIRONMENT: "HAMi-core takes the limit from the first CUDA process's environment",
            Gap.METRICS: "the isolator's monitor misses pods that do not run as root",
        },
        exporter=Exporter("kai-vgpu-monitor", 9394, "monitor.enabled", on_by_default=False),
        limit_tolerance=0.01,
        pod_security="privileged",
        suspect="the isolator's webhook, and libvgpu.so",
    ),
    Mode.NV_FRACTIONS: Promise(
        caps_memory=True,
        lends_memory=True,
        gaps={
            Gap.MANAGED_MEMORY: "the driver's limit does not cover managed memory",
            Gap.SM_SHARING_FAULTS: "the pods that use sm-sharing on a GPU share its faults",
        },
        exporter=Exporter("fractiond", 2112, "metricsAgent.enabled", on_by_default=True),
        suspect="fractiond and the container toolkit's version",
    ),
}

EVERY_MODE = frozenset(PROMISES)
SHARING = frozenset(mode for mode, promise in PROMISES.items() if promise.admits_fractions)
NOT_SHARING = EVERY_MODE - SHARING
LENDING = frozenset(mode for mode, promise in PROMISES.items() if promise.lends_memory)
METERED = frozenset(mode for mode, promise in PROMISES.items() if promise.exporter)
