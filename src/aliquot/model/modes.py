"""The GPU sharing modes, under KAI Scheduler's names for them."""

from enum import StrEnum


class Mode(StrEnum):
    # Source: kai-scheduler/KAI-Scheduler@066a7b65 docs/gpu-sharing/README.md
    NON_MEMORY_ENFORCED = "NonMemoryEnforced"
    HAMI_CORE = "HamiCore"
    NV_FRACTIONS = "NvFractions"
    DISABLED = "Disabled"

    @property
    def enforcer(self) -> str | None:
        """The component that caps GPU memory in this mode."""
        return {Mode.HAMI_CORE: "hami_isolator", Mode.NV_FRACTIONS: "gpu_fractioning"}.get(self)
