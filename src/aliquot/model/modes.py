"""Defines the GPU sharing modes."""

from enum import StrEnum


class Mode(StrEnum):
    """A GPU sharing mode, under KAI Scheduler's name for it."""

    # Source: kai-scheduler/KAI-Scheduler@066a7b65 docs/gpu-sharing/README.md
    NON_MEMORY_ENFORCED = "NonMemoryEnforced"
    HAMI_CORE = "HamiCore"
    NV_FRACTIONS = "NvFractions"
    DISABLED = "Disabled"

    @property
    def enforcer(self) -> str | None:
        """Return the component that caps GPU memory in this mode, if any does."""
        return {Mode.HAMI_CORE: "hami_isolator", Mode.NV_FRACTIONS: "gpu_fractioning"}.get(self)
