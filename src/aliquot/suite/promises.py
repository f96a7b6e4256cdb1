"""What each sharing mode promises. Checks ask this table and never name a mode's behaviour themselves."""

from dataclasses import dataclass

from aliquot.modes import Mode

CONTEXT_ALLOWANCE_MIB = 1024
"""How much of a share may go to the CUDA context. About 420 MiB is reported for an A100."""
OVERSHOOT_MIB = 1024
"""How far past its limit a probe tries to go."""


@dataclass(frozen=True)
class Promise:
    admits_fractions: bool = True
    caps_memory: bool = False
    limit_tolerance: float = 0.0
    """How far the limit may be from the requested share, as a part of the card."""
    pod_security: str = "restricted"
    """The strictest Pod Security level under which fraction pods run."""
    suspect: str = "the GPU Operator's pods"
    """Where to look when a pod does not get what the mode promises."""

    def limit_mib(self, card_mib: int, fraction: float, reported_mib: int) -> int:
        """The limit to hold a pod to: CUDA's total if the mode may give that, else the share."""
        share_mib = int(card_mib * fraction)
        return (
            reported_mib
            if abs(reported_mib - share_mib) <= card_mib * self.limit_tolerance + 1
            else share_mib
        )


PROMISES = {
    Mode.DISABLED: Promise(admits_fractions=False),
    Mode.NON_MEMORY_ENFORCED: Promise(),
    # KAI rounds the portion to two decimals and has given 0.49 for a half. The isolator adds hostPaths.
    Mode.HAMI_CORE: Promise(
        caps_memory=True,
        limit_tolerance=0.01,
        pod_security="privileged",
        suspect="the isolator's webhook, and libvgpu.so",
    ),
    Mode.NV_FRACTIONS: Promise(caps_memory=True, suspect="fractiond and the container toolkit's version"),
}

EVERY_MODE = frozenset(PROMISES)
SHARING = frozenset(mode for mode, promise in PROMISES.items() if promise.admits_fractions)
NOT_SHARING = EVERY_MODE - SHARING
