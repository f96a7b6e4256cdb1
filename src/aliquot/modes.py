"""The GPU sharing modes, under KAI Scheduler's names for them."""

from enum import StrEnum


class Mode(StrEnum):
    # Source: kai-scheduler/KAI-Scheduler@39165828 docs/gpu-sharing/nv-fraction/README.md
    # Source: kai-scheduler/api@804b7b91 kai/v1/binder/binder.go
    NON_MEMORY_ENFORCED = "NonMemoryEnforced"
    HAMI_CORE = "HamiCore"
    NV_FRACTIONS = "NvFractions"
    DISABLED = "Disabled"

    @property
    def enforcer(self) -> str | None:
        """The component that caps GPU memory in this mode."""
        return {Mode.HAMI_CORE: "hami_isolator", Mode.NV_FRACTIONS: "gpu_fractioning"}.get(self)
