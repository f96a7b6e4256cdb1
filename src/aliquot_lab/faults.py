"""Named ways to break a running lab.

A fault is a mark on a node's host. The part of the simulation that it breaks looks for the mark, so the
symptoms follow from the mechanism. These act on containers that start after the injection.
"""

MEMORY_HOOK_SKIPPED = "memory-hook-skipped"
HAMI_LIBRARY_MISSING = "hami-library-missing"
LIMIT_ONLY_REPORTED = "limit-only-reported"

FAULTS = {
    MEMORY_HOOK_SKIPPED: "NvFractions: the toolkit's hook sets no limit, though its variables are there",
    HAMI_LIBRARY_MISSING: "HamiCore: libvgpu.so is gone from the node, so the loader carries on without it",
    LIMIT_ONLY_REPORTED: "NvFractions, HamiCore: CUDA reports the limit as the total; nothing enforces it",
}
