"""Lists what each sharing mode guarantees. Checks read this table, and never hard-code a mode's behaviour."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from aliquot.model.modes import Mode
from aliquot.upstream.exporters import FRACTIONING_EXPORTER, ISOLATOR_EXPORTER, Exporter
from aliquot.upstream.thresholds import ISOLATORS_WITH_ACCOUNTING_GAPS
from aliquot.util import versions

CONTEXT_ALLOWANCE_MIB = 1024
"""How much of a share may go to the CUDA context. About 420 MiB is reported for an A100."""
OVERSHOOT_MIB = 1024
"""How far past its limit a probe tries to go."""
ROUNDING_MIB = 100
"""How far any limit may be from the request. KAI before v0.18 counts a card in hundreds of MiB."""


class EnforcementGap(StrEnum):
    """A claim that an enforcer may not keep, by upstream's own account or by its source."""

    MANAGED_MEMORY = "managed memory"
    CLEARED_ENVIRONMENT = "a cleared environment"
    ENDED_WORKER = "a process that outlives another"
    FROM_POOL = "allocations from a named pool"
    POOL_CACHE = "memory that a pool keeps"
    FURTHER_CONTEXTS = "further contexts"
    ORPHANED_WORKER = "memory that a forked worker keeps"
    METRICS = "metrics"
    SM_SHARING_FAULTS = "kernel faults under sm-sharing"


@dataclass(frozen=True)
class ModeGuarantees:
    """What a sharing mode guarantees, and its known limits."""

    admits_fractions: bool = True
    caps_memory: bool = False
    lends_memory: bool = False
    """A limit may lie above the request, and what is borrowed so is taken back for a neighbour."""
    gaps: Mapping[EnforcementGap, str] = field(default_factory=dict)
    """The known limits, each with its cause."""
    exporter: Exporter | None = None
    limit_tolerance: float = 0.0
    """How far the limit may be from the requested share, as a part of the card."""
    pod_security: str = "restricted"
    """The strictest Pod Security level under which fraction pods run."""
    suspect: str = "the GPU Operator's pods"
    """Where to look when a pod does not get what the mode guarantees."""
    gap_versions: Mapping[EnforcementGap, tuple[str, ...]] = field(default_factory=dict)
    """For a known limit that upstream has since fixed: the enforcer's releases that have it."""

    def has_gap(self, gap: EnforcementGap, enforcer_versions: Iterable[str]) -> bool:
        """Return whether the gap is a known limit of this mode, in any of these releases of its enforcer."""
        if gap not in self.gap_versions:
            return gap in self.gaps
        affected = set(map(versions.parse, self.gap_versions[gap]))
        return any(versions.parse(version) in affected for version in enforcer_versions)

    def tolerance_mib(self, card_mib: int) -> int:
        """Return how far a pod's limit may be from its request on a card of this size."""
        return int(card_mib * self.limit_tolerance) + ROUNDING_MIB

    def limit_mib(self, card_mib: int, requested_mib: int, reported_mib: int) -> int:
        """Return the limit to hold a pod to: CUDA's reported total if within tolerance, and else the request."""
        return (
            reported_mib
            if abs(reported_mib - requested_mib) <= self.tolerance_mib(card_mib)
            else requested_mib
        )


def usable_mib(limit_mib: int, processes: int = 1) -> int:
    """Return the least that a container must be able to allocate under a limit. Each process has a context."""
    return max(limit_mib - processes * CONTEXT_ALLOWANCE_MIB, limit_mib // (2 * processes))


GUARANTEES = {
    Mode.DISABLED: ModeGuarantees(admits_fractions=False),
    Mode.NON_MEMORY_ENFORCED: ModeGuarantees(),
    # KAI rounds the portion to two decimals and has given 0.49 for a half. The isolator adds hostPaths.
    Mode.HAMI_CORE: ModeGuarantees(
        caps_memory=True,
        gaps={
            EnforcementGap.CLEARED_ENVIRONMENT: "HAMi-core takes the limit from the first CUDA process's environment",
            EnforcementGap.ENDED_WORKER: "HAMi-core stops counting a process when it drops one that has ended",
            EnforcementGap.FROM_POOL: "HAMi-core does not count cuMemAllocFromPoolAsync",
            EnforcementGap.POOL_CACHE: "HAMi-core does not count the freed memory that a pool keeps",
            EnforcementGap.FURTHER_CONTEXTS: "HAMi-core counts only a process's primary context",
            EnforcementGap.ORPHANED_WORKER: "HAMi-core forgets an ended process whose forked worker keeps its memory",
            EnforcementGap.METRICS: "the isolator's monitor misses pods that do not run as root",
        },
        gap_versions=dict.fromkeys(
            (EnforcementGap.ENDED_WORKER, EnforcementGap.FROM_POOL), ISOLATORS_WITH_ACCOUNTING_GAPS
        ),
        exporter=ISOLATOR_EXPORTER,
        limit_tolerance=0.01,
        pod_security="privileged",
        suspect="the isolator's webhook, and libvgpu.so",
    ),
    Mode.NV_FRACTIONS: ModeGuarantees(
        caps_memory=True,
        lends_memory=True,
        gaps={
            EnforcementGap.MANAGED_MEMORY: "the driver's limit does not cover managed memory",
            EnforcementGap.SM_SHARING_FAULTS: "the pods that use sm-sharing on a GPU share its faults",
        },
        exporter=FRACTIONING_EXPORTER,
        suspect="fractiond and the container toolkit's version",
    ),
}

EVERY_MODE = frozenset(GUARANTEES)
SHARING = frozenset(mode for mode, each in GUARANTEES.items() if each.admits_fractions)
NOT_SHARING = EVERY_MODE - SHARING
CAPPING = frozenset(mode for mode, each in GUARANTEES.items() if each.caps_memory)
LENDING = frozenset(mode for mode, each in GUARANTEES.items() if each.lends_memory)
METERED = frozenset(mode for mode, each in GUARANTEES.items() if each.exporter)
