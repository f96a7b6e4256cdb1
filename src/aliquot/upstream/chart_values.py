"""Facts about the values of upstream's charts: keys that nothing reads, defaults, and where images come from."""

import re

from aliquot.model.spec import GPU_FRACTIONING, GPU_OPERATOR, HAMI_ISOLATOR, KAI_SCHEDULER
from aliquot.upstream.catalog import UPSTREAM
from aliquot.upstream.object_names import DEFAULT_PARENT_QUEUE, DEFAULT_QUEUE, FRACTIONING_NAME, NFD
from aliquot.util.trees import Tree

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
        "global.resourceReservation.runtimeClassName": "Use binder.runtimeClassName.",
        FRACTIONING_NAME: "That subchart stays off. Use aliquot_gpu_fractioning_values.",
        "admission.cdi": "Use binder.cdiEnabled.",
        "admission.gpuPodRuntimeClassName": "Use admission.gpuFractionRuntimeClassName.",
        "scheduler.gpuSharing": "aliquot_sharing_mode sets the mode.",
    },
}
IMAGES_OF_THE_CHARTS_VERSION = {
    GPU_OPERATOR: re.compile(r"(operator|validator|nodeStatusExporter)\.version"),
    GPU_FRACTIONING: re.compile(r"images\.\w+\.tag"),
    HAMI_ISOLATOR: re.compile(r"image\.tag"),
    KAI_SCHEDULER: re.compile(r"global\.tag|\w+\.(image|resourceReservationImage|scalingPodImage)\.tag"),
}
"""These keys set the tag of an image that otherwise has the version of its chart."""
IMAGE_VERSION_KEYS = {
    GPU_OPERATOR: re.compile(
        rf"(toolkit|devicePlugin|gfd|dcgm|dcgmExporter|migManager|driver\.manager)\.version|{NFD}\.image\.tag"
    ),
    HAMI_ISOLATOR: re.compile(r"tls\.patch\.image(New)?\.tag"),
}
"""These set the version of another program, which the chart otherwise chooses."""
DEFAULT_QUEUE_VALUES = {
    DEFAULT_PARENT_QUEUE: "defaultQueue.parentResources",
    DEFAULT_QUEUE: "defaultQueue.childResources",
}
"""KAI's chart makes each default queue from this key. What is not set there is a quota of 0, and no limit."""

# The device plugin's configuration file. A key that holds None has no keys below it that aliquot judges.
# Source: NVIDIA/k8s-device-plugin@v0.20.0 api/config/v1/config.go api/config/v1/flags.go api/config/v1/sharing.go
# Source: NVIDIA/k8s-device-plugin@v0.20.0 api/config/v1/replicas.go api/config/v1/imex.go
_REPLICATED: Tree = {
    "renameByDefault": None,
    "failRequestsGreaterThanOne": None,
    "resources": dict.fromkeys(["name", "rename", "devices", "replicas"]),
}
PLUGIN_CONFIG: Tree = {
    "version": None,
    "flags": {
        **dict.fromkeys(["migStrategy", "failOnInitError", "mpsRoot", "nvidiaDriverRoot", "nvidiaDevRoot"]),
        **dict.fromkeys(["gdrcopyEnabled", "gdsEnabled", "mofedEnabled", "useNodeFeatureAPI"]),
        "deviceDiscoveryStrategy": None,
        "plugin": {
            **dict.fromkeys(
                ["passDeviceSpecs", "deviceListStrategy", "deviceIDStrategy", "cdiAnnotationPrefix"]
            ),
            **dict.fromkeys(["nvidiaCTKPath", "containerDriverRoot", "sharedDevicesAllocationPolicy"]),
        },
        "gfd": dict.fromkeys(["oneshot", "noTimestamp", "sleepInterval", "outputFile", "machineTypeFile"]),
    },
    "resources": None,
    "sharing": {"timeSlicing": _REPLICATED, "mps": _REPLICATED},
    "imex": dict.fromkeys(["channelIDs", "required"]),
}
PLUGIN_CONFIG_VERSION = "v1"
PLUGIN_SHARING_KINDS = ("sharing.timeSlicing", "sharing.mps")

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
