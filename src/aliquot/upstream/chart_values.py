"""Facts about the values of upstream's charts: keys that nothing reads, defaults, and where images come from."""

from aliquot.model.spec import GPU_FRACTIONING, GPU_OPERATOR, HAMI_ISOLATOR, KAI_SCHEDULER
from aliquot.upstream.catalog import UPSTREAM
from aliquot.upstream.object_names import NFD

# Guides still give these keys, which no template reads. Each has its advice.
# Source: NVIDIA/gpu-operator@v26.7.0 deployments/gpu-operator/values.yaml
# Source: kai-scheduler/KAI-Scheduler@v0.17.0 deployments/kai-scheduler/values.yaml
# Source: kai-scheduler/gpu-fractioning@75e001b4 operator/charts/values.yaml
# Source: Project-HAMi/KAI-resource-isolator@09c0bb90 chart/kai-resource-isolator/values.yaml
DEAD_KEYS = {
    GPU_OPERATOR: {
        "operator.defaultRuntime": "The operator detects the runtime.",
        "driver.useOpenKernelModules": "Use driver.kernelModuleType.",
        "cdi.default": "cdi.enabled alone decides.",
    },
    GPU_FRACTIONING: {
        "mpsDaemon": "No release reads it; see mpsd.",
        "fractioningAgent.nriSocketPath": "No release lets the chart set the NRI socket.",
        "fractioningAgent.failOpen": "No release lets the chart set it.",
        "gpuOperator.minimumVersion": "No release reads it.",
    },
    HAMI_ISOLATOR: {
        "paths.hostInstallBase": "Use paths.containerVgpuMount.",
        "webhook.gpuShareResources": "The webhook looks only at KAI's annotations.",
    },
    KAI_SCHEDULER: {
        "binder.resourceReservation.runtimeClassName": "Use binder.runtimeClassName.",
        "admission.cdi": "Use binder.cdiEnabled.",
        "admission.gpuPodRuntimeClassName": "Use admission.gpuFractionRuntimeClassName.",
        "scheduler.gpuSharing": "aliquot_sharing_mode sets the mode.",
    },
}

# Source: NVIDIA/gpu-operator@v26.7.0 deployments/gpu-operator/values.yaml
NFD_WORKER_TOLERATION = {
    "key": "node-role.kubernetes.io/control-plane",
    "operator": "Equal",
    "value": "",
    "effect": "NoSchedule",
}
OPERAND_REPOSITORIES = {
    "nvcr.io/nvidia": ("operator", "validator", "nodeStatusExporter", "driver", "devicePlugin", "gfd"),
    "nvcr.io/nvidia/k8s": ("toolkit", "dcgmExporter"),
    "nvcr.io/nvidia/cloud-native": ("driver.manager", "migManager", "dcgm", "gds", "gdrcopy"),
}
"""The chart has no global registry, so each operand names its own repository."""
VM_OPERAND_REPOSITORIES = {
    "nvcr.io/nvidia": ("sandboxDevicePlugin",),
    "nvcr.io/nvidia/cloud-native": (
        "ccManager",
        "kataSandboxDevicePlugin",
        "vfioManager",
        "vfioManager.driverManager",
        "vgpuDeviceManager",
        "vgpuManager.driverManager",
    ),
}

# Source: NVIDIA/nvidia-container-toolkit@v1.20.0 cmd/nvidia-ctk-installer/main.go
NRI_NAMESPACES_VARIABLE = "NRI_MANAGEMENT_CDI_DEVICE_NAMESPACES"

# Source: NVIDIA/gpu-operator@v26.7.0 deployments/gpu-operator/charts/node-feature-discovery/values.yaml
NFD_IMAGE = f"registry.k8s.io/nfd/{NFD}"

# Source: kai-scheduler/gpu-fractioning@23ad945b operator/charts/tests/fips_test.yaml
FRACTIONING_REGISTRY = UPSTREAM[GPU_FRACTIONING].chart
FRACTIONING_IMAGES = ("operator", "fractiond", "metricsd", "mpsd")

# Source: kai-scheduler/KAI-Scheduler@v0.17.0 README.md
KAI_REGISTRY = "ghcr.io/kai-scheduler/kai-scheduler"

# Sections of the ClusterPolicy, and the systems for which a driver's tag has only the major version.
# Source: NVIDIA/gpu-operator@v26.7.0 api/nvidia/v1/clusterpolicy_types.go controllers/state_manager.go
OPERANDS_BUILT_PER_OS = ("driver", "gds", "gdrcopy")
VM_OPERANDS = (
    "ccManager",
    "kataManager",
    "kataSandboxDevicePlugin",
    "sandboxDevicePlugin",
    "vfioManager",
    "vgpuDeviceManager",
    "vgpuManager",
)
OS_TAGGED_BY_MAJOR_VERSION = ("rhel", "rocky", "ol")
