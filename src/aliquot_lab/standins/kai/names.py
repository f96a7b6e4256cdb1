"""The names that KAI's services share."""

V17, V18, V19 = (0, 17), (0, 18), (0, 19)

DISABLED, NON_MEMORY_ENFORCED = "Disabled", "NonMemoryEnforced"
HAMI_CORE, NV_FRACTIONS = "HamiCore", "NvFractions"
MODES = (DISABLED, NON_MEMORY_ENFORCED, HAMI_CORE, NV_FRACTIONS)

CONFIG_NAME = "kai-config"
SCHEDULER_NAME = "kai-scheduler"
RESERVATION = "kai-resource-reservation"
MANAGED_BY = {"app.kubernetes.io/managed-by": "kai-operator"}

FRACTION = "gpu-fraction"
MEMORY = "gpu-memory"
DEVICE_COUNT = "gpu-fraction-num-devices"
CONTAINER_NAME = "gpu-fraction-container-name"
FRACTION_LIMIT, MEMORY_LIMIT = "gpu-fraction.limit", "gpu-memory.limit"
"""These two are read from v0.19."""

# From v0.18: PREFIX + container + "." + suffix.
NV_PREFIX, KAI_PREFIX = "nvidia.com/container.", "kai.scheduler/container."
REQUEST, LIMIT = "gpu-memory.request", "gpu-memory.limit"
COMPUTE_MODE, DEVICES = "gpu-compute.mode", "gpus.devices"
PORTION_LIMIT = "gpu-memory.portion.limit"
TIME_SLICING, SM_SHARING = "time-slicing", "sm-sharing"

POD_GROUP_NAME = "pod-group-name"
GPU_GROUP = "runai-gpu-group"
SHARED_CONFIG_MAP = "runai/shared-gpu-configmap"
RESERVED_GPU = "run.ai/reserve_for_gpu_index"
RECEIVED_TYPE = "received-resource-type"
GPU_MEMORY_LABEL = "nvidia.com/gpu.memory"
