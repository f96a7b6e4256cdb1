"""These are the files, labels and objects through which an enforcer's limit reaches a container on a node."""

import re

from aliquot.upstream.node_labels import DEPLOY_PREFIX
from aliquot.upstream.object_names import OPERAND_DAEMON_SETS

TOOLKIT_DAEMON_SET, DEVICE_PLUGIN_DAEMON_SET = (name for _, name in OPERAND_DAEMON_SETS[1:])
"""Their pods have the label `app` with the same name."""

# Source: NVIDIA/nvidia-container-toolkit@5ab636a2 internal/discover/hooks.go
MEMORY_HOOK = "apply-cuda-memory-limits"
# Source: NVIDIA/k8s-device-plugin@v0.20.0 cmd/nvidia-device-plugin/main.go
DISABLE_HOOKS_VARIABLE, ALL_HOOKS = "CDI_DISABLE_HOOKS", "all"
"""The device plugin leaves the hooks that this variable lists out of its CDI spec."""
# Source: NVIDIA/k8s-device-plugin@v0.20.0 internal/cdi/cdi.go
CDI_SPEC_FILE = "/run/cdi/k8s.device-plugin.nvidia.com-gpu.json"
"""The device plugin writes it when it starts, under /var/run, which is a link to /run."""

# Source: NVIDIA/gpu-operator@v26.7.0 deployments/gpu-operator/values.yaml
TOOLKIT_INSTALL_FOLDER = "/usr/local/nvidia"
# Source: NVIDIA/nvidia-container-toolkit@v1.20.0 cmd/nvidia-ctk/main.go
TOOLKIT_PROGRAM = "nvidia-ctk"

# Source: NVIDIA/nvidia-container-toolkit@v1.20.0 cmd/nvidia-cdi-hook/disable-device-node-modification/disable-device-node-modification.go
DRIVER_PARAMETERS_FILE = "/proc/driver/nvidia/params"
"""A container sees the host's file, or the toolkit's copy of it, in which one other line is changed."""
# Source: https://docs.nvidia.com/deploy/mps/mpsv3-memory-partitioning.html
ACCOUNTING_KEY, ACCOUNTING_OFF = "RmMemacctMode", "0"
ACCOUNTING_MODE = re.compile(rf"{ACCOUNTING_KEY}[=:\s]+(\d+)")

# Source: NVIDIA/gpu-operator@v26.7.0 controllers/state_manager.go
DEPLOY_CLIENT_LABEL = f"{DEPLOY_PREFIX}client"
"""The fractioning daemons run only on nodes where this is true."""

# Source: Project-HAMi/KAI-resource-isolator@bed303c8 chart/kai-resource-isolator/templates/daemonset.yaml
LIBSYNC_COMPONENT = "kai-libsync"
LIBSYNC_HOST_ROOT = "/host-root"
"""libsync sees the node's files here. It copies the library and the preload file once, when it starts."""
# Source: Project-HAMi/KAI-resource-isolator@12c07c7c chart/kai-resource-isolator/values.yaml
LIBRARY_FOLDER = "/usr/local/vgpu"
# Source: Project-HAMi/KAI-resource-isolator@01469bcf chart/kai-resource-isolator/templates/_helpers.tpl
ISOLATOR_CONFIGURATION = "kai-resource-isolator-mutating"
# Source: jet/kube-webhook-certgen@00311ac4 pkg/k8s/k8s.go
ISOLATOR_CA_KEY = "ca"
"""The key of the CA's certificate in the Secret that the isolator's Helm hook creates."""
